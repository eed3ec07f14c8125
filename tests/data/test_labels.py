import numpy as np
import pytest

from armsdk.data.labels import Labels, NotClassesError
from armsdk.errors import InputError
from tests.data.helpers import read


def indices(root, folders, count, **options):
    """The class of each folder, in the order in which they are given."""
    for index, name in enumerate(folders.split()):
        (root / name).mkdir(parents=True)
        np.save(root / name / "a.npy", np.float32([[index]]))
    data = read(root, (1, 1), **options)
    found = data.labels.indices(count)[0]
    return found[np.argsort([sample[0].item() for sample in data.samples])].tolist()


@pytest.mark.parametrize(
    ("folders", "count", "classes", "expected"),
    [
        ("dog cat", 2, None, [1, 0]),
        ("dog/a cat/b cat/c", 2, None, [1, 0, 0]),
        ("dog/train dog/test cat/train cat/test", 2, None, [1, 1, 0, 0]),
        ("train/a train/b val/b Test/a Test/c", 3, None, [0, 1, 1, 0, 2]),
        ("train bus car", 3, None, [2, 0, 1]),
        ("0 10 2", 11, None, [0, 10, 2]),
        ("1 2 10", 3, None, [0, 1, 2]),
        ("01 02 03", 3, None, [0, 1, 2]),
        ("01 02 03", 3, "01,02,03", [0, 1, 2]),
        ("02 01 00", 3, "02,01,00", [0, 1, 2]),
        ("1 2", 3, "1..3", [0, 1]),
        ("1 2", 3, "0..2", [1, 2]),
        ("0 2", 3, "no,maybe,yes", [0, 2]),
        ("cat dog", 3, "dog,bird,cat", [2, 0]),
        ("ann/up ann/down bob/up bob/down", 2, "up,down", [0, 1, 0, 1]),
    ],
)
def test_folders_name_classes(folders, count, classes, expected, tmp_path):
    options = {"classes": classes} if classes else {}
    assert indices(tmp_path, folders, count, **options) == expected


@pytest.mark.parametrize(
    ("folders", "count", "classes", "cause"),
    [
        ("1 2", 3, None, "has 3 classes, and the data has 2: 1, 2"),
        ("cat dog", 5, None, "has 5 classes, and the data has 2"),
        ("ann/up ann/down bob/up bob/down", 2, None, "ann, bob, or those inside them: down, up"),
        ("all/up all/down", 2, None, "or those inside them"),
        ("cat", 2, "dog,bird", "'cat' is not among the classes"),
        ("0 1", 3, "1..3", "'0' is not among the classes"),
    ],
)
def test_what_is_ambiguous_is_refused(folders, count, classes, cause, tmp_path):
    with pytest.raises(InputError, match=cause) as raised:
        indices(tmp_path, folders, count, **({"classes": classes} if classes else {}))
    assert not isinstance(raised.value, NotClassesError)
    assert read(tmp_path, (1, 1), ignore_labels=True).labels is None


def test_folders_of_splits_alone_are_no_labels(tmp_path):
    for name in ("train", "val", "test"):
        (tmp_path / name).mkdir()
        np.save(tmp_path / name / "a.npy", np.float32([[0]]))
    assert read(tmp_path, (1, 1)).labels is None


def test_numbers_from_python_are_indices_unless_the_classes_list_them():
    assert Labels([2, 1]).indices(5)[0].tolist() == [2, 1]
    assert Labels([0, 2], ["1", "10", "2"]).indices(3)[0].tolist() == [0, 2]
    assert Labels([-1, 1], ["-1", "1"]).indices(2)[0].tolist() == [0, 1]
    with pytest.raises(InputError, match="not plain"):
        Labels([-1, 0, 1]).indices(3)


def test_names_in_a_legacy_encoding_are_refused_only_if_their_order_depends_on_it():
    def legacy(*names):
        return Labels([name.encode("cp1252").decode(errors="surrogateescape") for name in names])

    assert legacy("échec", "marche", "repos").indices(3)[0].tolist() == [2, 0, 1]
    with pytest.raises(InputError, match="not UTF-8"):
        legacy("échec", "œuf").indices(2)
