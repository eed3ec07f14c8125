"""A change to anything that a model file read must make its recorded dependencies stale."""

import importlib
import sys

import numpy as np
import pytest
import torch

from armsdk.model.load import load_model

MODEL = """
import torch
model = torch.nn.Linear(1, 1, bias=False).eval()
model.weight.data.fill_(float(weight))
inputs = (torch.ones(1, 1),)
"""


def save_program(value):
    layer = torch.nn.Linear(1, 1)
    layer.weight.data.fill_(value)
    torch.export.save(torch.export.export(layer, (torch.ones(1, 1),)), "weights.pt2")


def write(name, text):
    return lambda folder, value: (folder / name).write_text(text.format(value))


SOURCES = {
    "import": ("from helper import weight", write("helper.py", "weight = {}")),
    "nested import": ("from outer import weight", write("helper.py", "weight = {}")),
    "text": ("weight = open('w.txt').read()", write("w.txt", "{}")),
    "numpy": ("import numpy\nweight = numpy.load('w.npy')", lambda _, v: np.save("w.npy", v)),
    "torch": (
        "import torch\nweight = torch.load('w.pt')",
        lambda _, v: torch.save(torch.tensor(v), "w.pt"),
    ),
    "native reader": (
        "import torch\nweight = torch.export.load('weights.pt2').state_dict['weight'].item()",
        lambda _, v: save_program(v),
    ),
    "listing": (
        "import glob\nweight = len(glob.glob('*.sample'))",
        lambda folder, v: (folder / f"{v}.sample").touch(),
    ),
    "pathlib": (
        "import pathlib\nweight = pathlib.Path('w' + '.txt').read_text()",
        write("w.txt", "{}"),
    ),
    "folder": (
        "import pathlib\nweight = len([x for x in pathlib.Path().iterdir() if x.suffix == '.s'])",
        lambda folder, v: (folder / f"{v}.s").touch(),
    ),
    "presence": (
        "import pathlib\nweight = 1 + pathlib.Path('2.flag').exists()",
        lambda folder, v: (folder / f"{v}.flag").touch(),
    ),
}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "outer.py").write_text("from helper import weight")
    return tmp_path


def load(folder):
    model = load_model(folder / "model.py")
    return model.dependencies, model.run_float([model.example])[0][0].item()


@pytest.mark.parametrize("source", SOURCES)
def test_a_change_to_what_the_file_read_is_seen(source, folder):
    reading, store = SOURCES[source]
    (folder / "model.py").write_text(reading + MODEL)
    store(folder, 1)
    dependencies, weight = load(folder)
    assert weight == 1
    assert dependencies.still_hold()
    store(folder, 2)
    assert not dependencies.still_hold()
    assert load(folder)[1] == 2


@pytest.mark.parametrize("source", ["import", "text", "numpy", "torch"])
def test_a_file_that_is_replaced_during_loading_is_not_taken_as_loaded(source, folder, monkeypatch):
    reading, store = SOURCES[source]
    (folder / "model.py").write_text(reading + MODEL)
    store(folder, 1)
    export = torch.export.export
    monkeypatch.setattr(torch.export, "export", lambda *a: (store(folder, 22), export(*a))[1])
    dependencies, weight = load(folder)
    assert weight == 1
    assert not dependencies.still_hold()


def test_a_change_to_a_variable_is_seen_and_its_value_is_not_stored(folder, monkeypatch):
    (folder / "model.py").write_text("import os\nweight = os.getenv('WEIGHT', 1)" + MODEL)
    monkeypatch.setenv("WEIGHT", "12345.5")
    dependencies, _ = load(folder)
    assert dependencies.still_hold()
    assert "12345.5" not in repr(dependencies)
    monkeypatch.delenv("WEIGHT")
    assert not dependencies.still_hold()


def test_unrelated_files_do_not_matter(folder):
    (folder / "helper.py").write_text("weight = 1")
    (folder / "model.py").write_text("from helper import weight" + MODEL)
    dependencies, _ = load(folder)
    (folder / "report.json").touch()
    assert dependencies.still_hold()
    assert {path.name for path in dependencies.files} == {"helper.py", "model.py"}


@pytest.mark.parametrize(
    "reading",
    [
        "import sqlite3\nweight = 1",
        "import os\nweight = os.system('true')",
        "import io\nweight = len(io.FileIO('outer.py').read())",
        "import numpy\nweight = len(numpy.fromfile('outer.py', 'B'))",
        "from os import listdir\nweight = len(*map(listdir, '.'))",
        "import torch\nweight = torch.from_file('outer.py', size=1, dtype=torch.uint8)",
    ],
)
def test_a_file_that_may_read_unseen_is_never_taken_as_unchanged(reading, folder):
    (folder / "model.py").write_text(reading + MODEL)
    assert not load(folder)[0].still_hold()


def test_half_of_a_package_that_was_loaded_before_is_left_loaded(folder, monkeypatch):
    """As torch's own submodules must be, wherever it is installed."""
    (folder / "loaded").mkdir()
    (folder / "loaded" / "__init__.py").touch()
    (folder / "loaded" / "part.py").write_text("weight = 1")
    (folder / "model.py").write_text("from loaded.part import weight" + MODEL)
    monkeypatch.syspath_prepend(folder)
    importlib.import_module("loaded")
    dependencies, _ = load(folder)
    assert sys.modules.pop("loaded").part is sys.modules.pop("loaded.part")
    assert not dependencies.still_hold()  # Nobody saw its __init__.py being read.


def test_a_file_among_installed_packages_is_never_taken_as_unchanged(folder, monkeypatch):
    monkeypatch.setattr("armsdk.model.watch._library_folders", lambda: (f"{folder}/",))
    (folder / "w.txt").write_text("1")
    (folder / "model.py").write_text("weight = open('w.txt').read()" + MODEL)
    assert not load(folder)[0].still_hold()
