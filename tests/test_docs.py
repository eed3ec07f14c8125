"""The manual's commands run, or parse where they need hardware, and its links lead somewhere."""

import importlib.util
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import click
import pytest

from armsdk.cli import armsdk
from tests.helpers import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NEEDS_A_PERSON_OR_HARDWARE = re.compile(r"--port|--runner fvp|--debug-port")
# These need files that the reader makes. The tests of the CMake package and of repairs run them.
NEEDS_THE_READERS_FILES = re.compile(r"build/app.elf|delegate-0-fault")


def blocks(page, language):
    return re.findall(rf"(?ms)^ *```{language}\n(.*?)^ *```", page.read_text(encoding="utf-8"))


def commands(page):
    for block in blocks(page, "sh"):
        for line in block.replace("\\\n", " ").splitlines():
            if words := shlex.split(line, comments=True):
                yield words


def write_python_files():
    """A Python block that starts with `# NAME.py` is a file that the commands use."""
    for page in PAGES:
        for block in blocks(page, "python"):
            if named := re.match(r"# (\w+\.py)\n", block):
                Path(named[1]).write_text(block, encoding="utf-8")


def run_script(name):
    try:
        runpy.run_path(name, run_name="__main__")
    except SystemExit as end:
        return end.code
    return 0


@pytest.mark.xdist_group("docs")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_run(page, cli, tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.getbasetemp() / "docs"  # Shared, so that builds are incremental.
    folder.mkdir(exist_ok=True)
    monkeypatch.chdir(folder)
    write_python_files()
    if not Path("examples").exists():
        Path("examples").symlink_to(ROOT / "examples")
    for words in commands(page):
        line = shlex.join(words)
        if words[0] == "armsdk":
            command = armsdk.commands[words[1]]
            command.make_context(words[1], words[2:], click.Context(armsdk))
            if not NEEDS_A_PERSON_OR_HARDWARE.search(line) and not NEEDS_THE_READERS_FILES.search(
                line
            ):
                result = cli(*words[1:])
                assert result.status == 0, (line, result.out, result.err)
        elif words[:2] == ["python", "-m"]:
            assert importlib.util.find_spec(words[2]), line
        elif words[0] == "python":
            assert run_script(words[1]) == 0, line
        elif words[0] == "pytest" and Path(words[1]).is_file():
            subprocess.run([sys.executable, "-m", *words], check=True)
        elif words[0] == "make":
            subprocess.run(["make", "--dry-run", "-C", ROOT, *words[1:]], check=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8"))
            slugs = [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
            assert anchor in slugs, (path, anchor)
