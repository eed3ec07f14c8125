"""Datasets, loaders and recordings, as Python code gives them."""

import itertools

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, IterableDataset, TensorDataset

from armsdk.data import samples
from armsdk.data.example import possible_examples
from armsdk.data.items import rewindable
from armsdk.data.preparation import Preparation
from armsdk.errors import InputError
from tests.data.helpers import lengths, read, stacked

X = torch.arange(18.0).view(6, 3)
Y = torch.tensor([0, 1, 2, 2, 1, 0])


class Pairs:
    """Its index wraps round, so only its length ends it."""

    def __len__(self):
        return len(X)

    def __getitem__(self, index):
        return X[index % 6].numpy(), int(Y[index % 6])


class Stream(IterableDataset):
    def __iter__(self):
        return ({"pixel_values": x, "label": "abc"[y]} for x, y in zip(X, Y, strict=True))


LABELLED = {
    "Dataset": lambda: TensorDataset(X, Y),
    "own Dataset": Pairs,
    "IterableDataset": Stream,
    "DataLoader": lambda: DataLoader(Pairs(), batch_size=4),
    "DataLoader of dictionaries": lambda: DataLoader(Stream(), batch_size=4),
    "DataLoader without batches": lambda: DataLoader(Pairs(), batch_size=None),
    "generator": lambda: zip(X, Y, strict=True),
    "batches": lambda: list(DataLoader(Pairs(), batch_size=3)),
    "nested": lambda: [((x,), y) for x, y in zip(X, Y, strict=True)],
    "arrays": lambda: (X.numpy(), Y.numpy()),
}
UNLABELLED = {
    "Dataset": lambda: TensorDataset(X),
    "DataLoader": lambda: DataLoader(X, batch_size=4),
    "generator": lambda: iter(X),
    "other targets": lambda: DataLoader(TensorDataset(X, X), batch_size=2),
}


@pytest.mark.parametrize("batch", [1, 2])
@pytest.mark.parametrize("form", LABELLED)
def test_labelled_data_in_any_form_gives_its_samples_and_labels(form, batch):
    data = read(LABELLED[form](), (batch, 3))
    assert np.array_equal(stacked(data), X.view(-1, batch, 3))
    assert data.labels.indices(3)[0].tolist() == Y.tolist()


@pytest.mark.parametrize("form", UNLABELLED)
def test_data_without_classes_has_no_labels(form):
    data = read(UNLABELLED[form](), (1, 3))
    assert (stacked(data)[:, 0].tolist(), data.labels) == (X.tolist(), None)


@pytest.mark.parametrize("form", [*LABELLED.values(), *UNLABELLED.values()])
def test_a_module_finds_an_example_without_using_the_data_up(form):
    data = rewindable(form())
    shapes = [[tuple(x.shape) for x in xs] for xs in possible_examples(data, Preparation())]
    assert [(1, 3)] in shapes
    assert len(read(data, (1, 3)).samples) == len(X)


def test_a_model_with_two_inputs_takes_the_third_as_the_label():
    data = read(DataLoader(TensorDataset(X, -X, Y), batch_size=4), (1, 3), (1, 3))
    assert np.array_equal(stacked(data, 1)[:, 0], -X)
    assert data.labels.values == Y.tolist()


def test_a_loader_is_read_once_though_it_shuffles_and_reuses_its_buffer():
    def reusing():
        buffer = torch.zeros(1, 3)
        for x in DataLoader(X, shuffle=True):
            yield buffer.copy_(x)

    data = read(reusing(), (1, 3))
    assert np.array_equal(stacked(data), stacked(data))
    assert sorted(stacked(data)[:, 0].tolist()) == X.tolist()


def test_an_endless_iterable_is_refused(monkeypatch):
    monkeypatch.setattr(samples, "MAX_ITEMS", 10)
    with pytest.raises(InputError, match="more than 10 items"):
        read(itertools.cycle(X), (1, 3))


def in_files(folder):
    for index, part in enumerate(X.split([4, 2])):
        np.save(folder / f"{index}.npy", part)
    return folder


def in_archive(folder):
    np.savez(folder / "all.npz", *X.split([4, 2]))
    return folder / "all.npz"


RECORDINGS = {
    "array": (lambda _: X.view(2, 3, 1, 3), [3, 3]),
    "array without batch axis": (lambda _: X.view(3, 2, 3), [2, 2, 2]),
    "lists of samples": (lambda _: [[(x,) for x in part] for part in X.split([4, 2])], [4, 2]),
    "lists of tensors": (lambda _: [list(part) for part in X.split([1, 1, 4])], [1, 1, 4]),
    "generators": (lambda _: (iter(part) for part in X.split([4, 2])), [4, 2]),
    "Dataset": (lambda _: TensorDataset(X.view(2, 3, 3), Y[:2]), [3, 3]),
    "DataLoader": (lambda _: DataLoader(X.view(2, 3, 3), batch_size=1), [3, 3]),
    "folder": (in_files, [4, 2]),
    "list of files": (lambda folder: sorted(in_files(folder).iterdir()), [4, 2]),
    "archive": (in_archive, [4, 2]),
    "samples run on": (lambda _: [(x,) for x in X], [6]),
    "batches run on": (lambda _: list(X.split(3)), [6]),
}


@pytest.mark.parametrize("form", RECORDINGS)
def test_recordings_are_kept_apart(form, tmp_path):
    make, wanted = RECORDINGS[form]
    data = read(make(tmp_path), (1, 3), has_state=True)
    assert (lengths(data), stacked(data)[:, 0].tolist()) == (wanted, X.tolist())


def test_a_slice_keeps_its_recordings_and_the_digest_sees_them():
    apart = read(X.view(2, 3, 3), (1, 3), has_state=True).samples
    assert [len(part) for part in apart[2:5].map(len).sequences] == [1, 2]
    assert apart.digest != read(X, (1, 3), has_state=True).samples.digest
