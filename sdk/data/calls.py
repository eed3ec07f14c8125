"""The data of a model with several methods: samples for each, and the order of the calls."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import zip_longest
from pathlib import Path

from armsdk.data.folders import visible_entries
from armsdk.data.items import Data, is_path
from armsdk.data.preparation import Preparation
from armsdk.data.sample_set import SampleSet
from armsdk.data.samples import DataSet, Intake
from armsdk.data.tensors import Role
from armsdk.errors import InputError
from armsdk.program.interface import TensorSpec
from armsdk.program.plan import MethodSample, Sample
from armsdk.support.spelling import unknown_name

Specs = Mapping[str, Sequence[TensorSpec]]  # By method.


def method_names(given: Iterable[object]) -> list[str]:
    return [name.strip() for names in given for name in str(names).split(",") if name.strip()]


def by_method(data: Data, names: Iterable[str]) -> dict[str, Data] | None:
    """None unless it is a dictionary, or a folder, with an entry for some of the methods."""
    if is_path(data) and Path(data).is_dir():
        paths = visible_entries(Path(data))
        stems = Counter(path.stem for path in paths)
        for name in (name for name in names if stems[name] > 1):
            raise InputError(f"{data} has several entries named {name}. Keep one.")
        data = {path.stem: path for path in paths}
    return dict(data) if isinstance(data, Mapping) and data.keys() & set(names) else None


def read_each(data: Data, specs: Specs, role: Role, preparation: Preparation) -> dict[str, DataSet]:
    parts = by_method(data, list(specs)) or {}
    if missing := [name for name in specs if name not in parts]:
        raise InputError(
            f"`{role}` has nothing for the method {missing[0]}. Give a dictionary, or a folder, "
            f"with an entry for each of {', '.join(specs)}, such as {missing[0]}.npy."
        )
    found = {}
    for name, own in specs.items():
        try:
            found[name] = Intake(own, False, preparation).read(parts[name], role)
        except InputError as error:
            raise InputError(f"Method {name}: {error}") from None
    return found


def in_order(sets: Mapping[str, DataSet], order: Sequence[str], role: Role) -> DataSet:
    """Each call takes its method's next sample, and the state is reset before `order` repeats.

    Without an order the methods take turns, and the state is never reset.
    """
    check_order(order, list(sets))
    counts = {name: len(data.samples) for name, data in sets.items()}
    recordings: list[list[tuple[str, int]]] = []
    if order:
        used: Counter[str] = Counter()
        while used.total() < sum(counts.values()):
            recordings.append([])
            for name in order:
                if used.total() == sum(counts.values()):
                    break
                if used[name] == counts[name]:
                    have = ", ".join(f"{count} for {key}" for key, count in counts.items())
                    need = ", ".join(f"{count} of {key}" for key, count in Counter(order).items())
                    raise InputError(
                        f"The samples of `{role}` ({have}) do not come out even with the order of "
                        f"calls, which has {need}."
                    )
                recordings[-1].append((name, used[name]))
                used[name] += 1
    else:
        turns = zip_longest(*([(name, at) for at in range(n)] for name, n in counts.items()))
        recordings.append([call for turn in turns for call in turn if call])

    def sample(call: tuple[str, int]) -> Sample:
        return MethodSample.of(call[0], sets[call[0]].samples[call[1]])

    notes = dict.fromkeys(note for data in sets.values() for note in data.notes)
    return DataSet(SampleSet.of(recordings).map(sample), notes=tuple(notes))


def check_order(order: Sequence[str], names: Sequence[str]) -> None:
    for name in order:
        if name not in names:
            raise unknown_name("method", name, names)
    for name in names if order else ():
        if name not in order:
            raise InputError(f"The order of calls leaves out {name}, which would go unchecked.")
