"""armsdk works when installed outside the checkout, from a wheel and from a git URL."""

import os
import subprocess
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.cmake.helpers import check_example
from tests.helpers import ROOT, TINY

# The dependencies are those of the running environment, so nothing is downloaded.
OFFLINE = ["--no-deps", "--no-build-isolation", "--no-index", "--quiet"]


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture
def environment(tmp_path, monkeypatch):
    """A new virtual environment with a space in its path. Gives its bin folder."""
    folder = tmp_path / "new env"
    venv.create(folder, symlinks=True)
    (site_packages,) = folder.glob("lib/python*/site-packages")
    (site_packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    monkeypatch.chdir(tmp_path)
    return folder / "bin"


def install(environment, source):
    run(environment / "python", "-m", "pip", "install", "--ignore-installed", *OFFLINE, source)
    armsdk = environment / "armsdk"
    assert Path(run(armsdk, "cmake-dir").strip()).is_relative_to(environment.parent)
    return armsdk


def test_a_wheel_deploys_and_builds_the_firmware_example(environment, tmp_path):
    run(environment / "python", "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path, cwd=ROOT)
    armsdk = install(environment, next(tmp_path.glob("*.whl")))
    assert "\nPASS" in run(armsdk, "deploy", "--board", "corstone-320", "--html", "report.html")
    check_example(armsdk, tmp_path / "build dir")


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this is not a git checkout")
@pytest.mark.slow
def test_a_git_url_deploys(environment):
    armsdk = install(environment, f"git+{ROOT.as_uri()}")
    assert "\nPASS" in run(armsdk, "deploy", TINY, "--board", "corstone-300")
