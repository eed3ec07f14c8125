import functools
import random

import pytest

from armsdk.boards import load_board
from armsdk.deploy import channel
from tests.deploy.bench import build_adder
from tests.deploy.lab import HostDevice
from tests.sim.helpers import descendants


@pytest.fixture(scope="session")
def _host_device(tmp_path_factory):
    return HostDevice(tmp_path_factory.mktemp("host"))


@pytest.fixture
def device(_host_device, monkeypatch):
    """The runner on the host. Session numbers are seeded, as they change the frames' lengths."""
    monkeypatch.setattr(channel.secrets, "randbelow", random.Random(0).randrange)
    return _host_device


@pytest.fixture(autouse=True)
def _private_locks(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture(scope="session")
def adder_for(outside, tmp_path_factory):
    """Builds the adder once for each board and runner."""

    @functools.cache
    def build(name, runner=None):
        board = load_board(name).for_runner(runner) if runner else load_board(name)
        return build_adder(outside, board, tmp_path_factory.mktemp("adder"))

    return build


@pytest.fixture
def adder(adder_for):
    return adder_for("corstone-300")


@pytest.fixture(autouse=True)
def _no_process_is_left():
    before = descendants()
    yield
    assert descendants() <= before
