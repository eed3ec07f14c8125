"""A change to anything that a model file read shows in the model, and to a build tool."""

import importlib
import os
import sys

import numpy as np
import pytest
import torch

from armsdk.model import watch
from armsdk.workflow.sources import load_model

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
    "listdir": (
        "import os\nweight = len(os.listdir(os.path.join('runs', '2')))",
        lambda folder, v: (folder / "runs" / "2" / str(v)).touch(),
    ),
    "checkpoint in a folder that was empty": (
        "import glob\nweight = open(max(glob.glob('runs/*/best'))).read()",
        lambda folder, v: (folder / "runs" / str(v) / "best").write_text(str(v)),
    ),
    "newest": (
        "import os\nweight = max(os.scandir('ck'), key=os.path.getmtime).name",
        lambda folder, v: os.utime(folder / "ck" / str(v)),
    ),
    "optional import": (
        "try:\n    from runs.local import weight\nexcept ImportError:\n    weight = 1",
        lambda folder, v: v == 2 and (folder / "runs" / "local.py").write_text("weight = 2"),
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
    for name in "12":
        (tmp_path / "runs" / name).mkdir(parents=True)
        (tmp_path / "ck").mkdir(exist_ok=True)
        (tmp_path / "ck" / name).touch()
        os.utime(tmp_path / "ck" / name, (0, 0))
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
    for path in (folder, *folder.rglob("*")):
        os.utime(path, (0, 0))
    store(folder, 2)
    assert any(path.stat().st_mtime for path in dependencies.paths)
    assert load(folder)[1] == 2


def test_unrelated_files_do_not_matter(folder):
    watch._library_folders.cache_clear()  # As in a new process.
    (folder / "helper.py").write_text("weight = 1")
    (folder / "model.py").write_text("from helper import weight" + MODEL)
    dependencies, _ = load(folder)
    assert {path.name for path in dependencies.paths} == {"helper.py", "model.py"}


def test_half_of_a_package_that_was_loaded_before_is_left_loaded(folder, monkeypatch):
    """As torch's own submodules must be, wherever it is installed."""
    (folder / "loaded").mkdir()
    (folder / "loaded" / "__init__.py").touch()
    (folder / "loaded" / "part.py").write_text("weight = 1")
    (folder / "model.py").write_text("from loaded.part import weight" + MODEL)
    monkeypatch.syspath_prepend(folder)
    importlib.import_module("loaded")
    load(folder)
    assert sys.modules.pop("loaded").part is sys.modules.pop("loaded.part")
