"""One random graph through Vela and the NPU model, beside its reference result."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from armsdk.lower.compile.vela import VelaSettings, run_vela
from armsdk.npu import NotModelledError, StreamError, run_stream
from armsdk.program.plan import Array
from armsdk.program.stream import Stream
from armsdk.reference.tosa import run_tosa
from armsdk.spec.npu import Family, MemoryMode, Npu
from armsdk.tosa import Graph, write_graph
from testkit import random_graphs, random_tflite

FAMILIES = (*random_graphs.FAMILIES, *random_tflite.FAMILIES)

_SYSTEMS = {
    Family.U55: "Ethos_U55_High_End_Embedded",
    Family.U65: "Ethos_U65_High_End",
    Family.U85: "Ethos_U85_SYS_DRAM_Mid",
}
_SMALL_CACHE = 64 * 1024  # So that Dedicated_Sram has to spill.


@dataclass(frozen=True)
class Mismatch:
    """A sample on which the stream did not give the reference's bytes."""

    npu: Npu
    graph: Graph | None  # None for a TFLite model.
    stream: Stream
    inputs: Sequence[Array]
    expected: Sequence[Array]
    outputs: Sequence[bytes] = ()
    error: StreamError | NotModelledError | None = None

    @property
    def output(self) -> Array:
        """The first output, in the reference's type and shape."""
        return np.frombuffer(self.outputs[0], self.expected[0].dtype).reshape(
            self.expected[0].shape
        )

    def __str__(self) -> str:
        if self.error:
            return str(self.error)
        actual, expected = b"".join(self.outputs), b"".join(map(np.ndarray.tobytes, self.expected))
        if len(actual) != len(expected):
            return f"{len(actual)} bytes of output instead of {len(expected)}"
        return f"{sum(map(int.__ne__, actual, expected))} of {len(actual)} bytes differ"


def settings_for(npu: Npu, mode: MemoryMode = MemoryMode.SHARED_SRAM) -> VelaSettings:
    cache = _SMALL_CACHE if mode is MemoryMode.DEDICATED_SRAM else None
    return VelaSettings(npu, mode, _SYSTEMS[npu.family], arena_cache_size=cache)


def random_settings(family: str, seed: int) -> VelaSettings:
    """Seeds take the NPUs in turn, and draw a memory mode and a goal."""
    u85_only = family in random_graphs.U85_ONLY
    npus = [npu for npu in Npu if npu.family is Family.U85 or not u85_only]
    npu = npus[seed % len(npus)]
    rng = np.random.default_rng([seed, zlib.crc32(family.encode())])
    modes = [mode for mode in MemoryMode if mode.works_on(npu)]
    settings = settings_for(npu, modes[rng.integers(len(modes))])
    return replace(settings, optimise="Size") if rng.integers(3) == 0 else settings


def run_trial(family: str, seed: int) -> list[Mismatch]:
    """Gives nothing if every sample is exact. Raises VelaError if there is no stream to run."""
    settings = random_settings(family, seed)
    if family in random_tflite.FAMILIES:
        model = random_tflite.random_model(family, seed)
        return compare(model.model, settings, model.samples)
    random = random_graphs.random_graph(family, seed, settings.npu.family)
    return compare(random.graph, settings, random.samples)


def compare(
    source: Graph | bytes, settings: VelaSettings, samples: Sequence[Sequence[Array]]
) -> list[Mismatch]:
    """Compile a TOSA graph or a TFLite model, and run each sample on both sides."""
    if isinstance(source, Graph):
        graph, data, run_reference = source, write_graph(source), run_tosa
    else:
        graph, data, run_reference = None, source, random_tflite.run_litert
    stream = run_vela(data, settings).stream
    mismatches = []
    for inputs in samples:
        expected = run_reference(data, inputs)
        mismatch = Mismatch(settings.npu, graph, stream, inputs, expected)
        try:
            outputs = run_stream(stream, [array.tobytes() for array in inputs])
        except (StreamError, NotModelledError) as error:
            mismatches.append(replace(mismatch, error=error))
            continue
        if outputs != [array.tobytes() for array in expected]:
            mismatches.append(replace(mismatch, outputs=outputs))
    return mismatches
