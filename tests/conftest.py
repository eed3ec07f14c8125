import gc
import os
import signal
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

# Workers already use every core.
os.environ.setdefault("OMP_NUM_THREADS", "1")

# As the armsdk command does: each full collection walks all of PyTorch's heap.
gc.set_threshold(50_000, 20, 100)

# A background job ignores Ctrl-C, and so would the programs that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

pytest_plugins = ["pytester"]


def _beside_the_project(name):
    folder = Path(__file__).resolve().parents[2] / "shared" / name
    if not folder.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{folder} is absent")
    return folder


@pytest.fixture(scope="session")
def outside():
    """Third-party streams, .pte and .tflite files."""
    return _beside_the_project("outside")


@pytest.fixture(scope="session")
def measured():
    """Published runs on Arm's FVP, and their streams."""
    return _beside_the_project("measured")


@pytest.fixture(scope="session")
def field():
    """Model files that people deploy."""
    return _beside_the_project("field")


@pytest.fixture(scope="session")
def trained():
    """Trained networks with real data."""
    return _beside_the_project("trained")


@pytest.fixture(scope="session", autouse=True)
def _shared_cache(tmp_path_factory, worker_id):
    """One cache for the whole run, so that each model is lowered once over all workers."""
    base = tmp_path_factory.getbasetemp()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(
            "ARMSDK_CACHE_DIR", str((base if worker_id == "master" else base.parent) / "cache")
        )
        yield


@pytest.fixture(scope="session")
def host(tmp_path_factory):
    """The kernels, compiled for this machine."""
    from tests.kernels.host import Host

    return Host(tmp_path_factory.mktemp("kernels"))


@pytest.fixture
def cli(capfd, tmp_path, monkeypatch):
    """Runs `armsdk ARGUMENTS` in this process and in an empty folder. Gives status, out and err."""
    from armsdk.cli import run_command

    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        capfd.readouterr()
        status = run_command(list(map(str, arguments)))
        out, err = capfd.readouterr()
        assert "Traceback" not in out + err
        assert "unexpected" not in err
        return SimpleNamespace(status=status, out=out, err=err)

    return run
