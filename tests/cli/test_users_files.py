"""No command loses a file of the user's, or the work of another run."""

import hashlib
import threading
from pathlib import Path

import numpy as np
import pytest

import armsdk
from armsdk.data.files import save_outputs
from armsdk.report.model import stopped_run_json
from armsdk.report.page import stopped_run_page
from armsdk.workflow.folder.workspace import open_workspace
from armsdk.workflow.request import make_request
from tests.helpers import ROOT, TINY, read_json

RELEASED_REPORT = ROOT / "tests/released/v1/report.json"


def snapshot():
    files = (p for p in Path().rglob("*") if p.is_file() and "armsdk-build" not in p.parts)
    return {path: hashlib.sha256(path.read_bytes()).digest() for path in files}


@pytest.fixture
def project(cli):
    Path("model.py").write_text(TINY.read_text())
    Path("base.toml").write_text('extends = "corstone-300"\n')
    Path("board.toml").write_text('extends = "base.toml"\n')
    Path("config.json").write_text('{"width": 8}')
    Path("index.html").write_text("<!DOCTYPE html><title>Our site</title>")
    Path("link.json").symlink_to("model.py")
    Path("net.pte").write_bytes(b"\x20\0\0\0ET12")
    Path("sizes.json").write_text('{"schema": 1, "hidden": 16}')
    Path("reviews.json").write_text('{"reviews": [{"verdict": "pass"}]}')
    Path("empty.json").write_text("{}")
    Path("marked.json").write_bytes(stopped_run_json(None).replace(b"{", b'{"ticket": 7,'))
    Path("notes.html").write_text("<!DOCTYPE html><title>armsdk: what we found</title>")
    Path("theirs.tosa").write_bytes(b"\x20\0\0\0TOSA")
    np.savez("keras.npz", output_0=np.ones(3))
    np.savez("weights.npz", w=np.ones(3))
    save_outputs(Path("data/golden.npz"), [(np.zeros((1, 3, 8, 10)),)])
    return snapshot()


@pytest.mark.parametrize(
    "command",
    [
        "deploy --json model.py",
        "deploy --html model.py",
        "deploy model.py --json link.json",
        "deploy model.py --board board.toml --json base.toml",
        "deploy model.py --json config.json",
        "deploy model.py --json sizes.json",
        "deploy model.py --json reviews.json",
        "deploy model.py --json empty.json",
        "deploy model.py --json marked.json",
        "deploy model.py --html notes.html",
        "deploy model.py --save-outputs keras.npz",
        "lower model.py -o net.pte",
        "lower model.py --tosa int -o theirs.tosa",
        "deploy model.py --html index.html",
        "deploy model.py --save-outputs weights.npz",
        "deploy model.py --json new --html new",
        "deploy model.py --expected data/golden.npz --save-outputs data/../data/golden.npz",
        "deploy model.py --inputs data --save-outputs data/golden.npz",
        "analyze --json model.py",
        "analyze model.py --html config.json",
        "lower -o model.py",
        "lower model.py --tosa int -o net.pte",
        "inspect net.pte --json net.pte",
        "inspect net.pte --json model.py",
        "boards --json board.toml",
        "doctor --json config.json",
        "simulate data/golden.npz --save-outputs weights.npz",
    ],
)
def test_an_output_that_would_lose_a_file_is_refused(command, cli, project):
    result = cli(*command.split())
    assert (result.status, "would be overwritten" in result.err) == (2, True)
    assert snapshot() == project


@pytest.mark.parametrize(
    ("flag", "name", "line"),
    [
        ("--save-outputs", "data/golden.npz", "import numpy; numpy.load('data/golden.npz')"),
        ("--json", "old.json", "open('old.json').close()"),
        ("--json", "old.json", "import json; json.load(open('old.json'))['ram_bytes']"),
    ],
)
def test_an_earlier_output_that_the_model_file_reads_is_kept(flag, name, line, cli, project):
    Path("old.json").write_bytes(RELEASED_REPORT.read_bytes())
    Path("model.py").write_text(TINY.read_text() + line)
    before = snapshot()
    result = cli("deploy", "model.py", flag, name)
    assert (result.status, "This run reads" in result.err) == (2, True)
    assert snapshot() == before


@pytest.mark.parametrize(
    ("json", "html"),
    [
        (b"", b""),
        (stopped_run_json(None), stopped_run_page(None)),
        (RELEASED_REPORT.read_bytes(), b"\n"),
    ],
    ids=["empty", "unfinished", "released"],
)
def test_an_empty_file_or_an_earlier_report_is_replaced(json, html, cli):
    Path("report").write_bytes(json)
    Path("page").write_bytes(html)
    assert cli("deploy", "absent.py", "--json", "report", "--html", "page").status == 2
    assert "no model file" in read_json("report")["reasons"][0]
    assert "no model file" in Path("page").read_text()


@pytest.mark.parametrize(
    "command",
    ["boards --json out", "doctor --json out", "lower {} -o out", "lower {} --tosa fp -o out"],
)
def test_a_command_replaces_its_own_output(command, cli):
    assert [cli(*command.format(TINY).split()).status for _ in range(2)] == [0, 0]


@pytest.mark.parametrize(
    "arguments",
    [
        "--board loop.toml",
        "--board chain0.toml",
        "--board nested.toml",
        "--json loop.toml",
        "--inputs deep",
        "--inputs loop.toml",
        "--build-dir loop.toml/build",
        "--kernel k$(x).c",
    ],
)
def test_a_loop_or_absurd_nesting_gets_one_clear_line(arguments, cli):
    Path("loop.toml").symlink_to("loop.toml")
    for index in range(40):
        Path(f"chain{index}.toml").write_text(f'extends = "chain{index + 1}.toml"')
    Path("nested.toml").write_text("name = " + "[" * 5000 + "]" * 5000)
    Path("deep/" * 40).mkdir(parents=True)
    Path("k$(x).c").write_text("int unused;")
    result = cli("deploy", TINY, *arguments.split())
    assert (result.status, len(result.err.splitlines())) == (2, 1), result.err
    assert arguments.split()[1].partition("/")[0] in result.err


def test_a_build_directory_recovers_from_half_written_files(cli):
    assert cli("build", TINY, "--allow", "uncalibrated", "--build-dir", "b").status == 0
    ninja = Path("b/.objects/build.ninja")
    ninja.write_bytes(ninja.read_bytes()[:100] + b"\nbuild")
    assert cli("deploy", TINY, "--build-dir", "b").status == 0


def test_a_folder_that_is_refused_is_left_without_a_lock(cli):
    Path("CMakeLists.txt").write_text("mine")
    assert cli("build", TINY, "--build-dir", ".").status == 2
    assert [path.name for path in Path().iterdir()] == ["CMakeLists.txt"]


@pytest.mark.parametrize(
    ("first_is_build", "second_model", "outcome"),
    [(False, b"other", "built"), (True, b"same", "built"), (True, b"other", "its own --build-dir")],
)
def test_runs_that_share_a_folder_take_turns(first_is_build, second_model, outcome, tmp_path):
    events, is_waiting = [], threading.Event()

    def second():
        options = {"build_dir": tmp_path, "progress": lambda _: is_waiting.set()}
        try:
            with open_workspace(make_request(TINY, options), to_keep=True) as workspace:
                workspace.start_building(second_model)
                events.append("built")
        except armsdk.InputError as error:
            events.append(str(error))

    thread = threading.Thread(target=second)
    request = make_request(TINY, {"build_dir": tmp_path})
    with open_workspace(request, to_keep=first_is_build) as workspace:
        thread.start()
        assert is_waiting.wait(60)
        workspace.start_building(b"same")
        events.append("first")
    thread.join()
    assert (events[0], outcome in events[1]) == ("first", True)
    with open_workspace(request, to_keep=True) as workspace:  # A later run is free to.
        workspace.start_building(b"third")


@pytest.mark.parametrize(
    "line", ["torch.empty(1 << 60, dtype=torch.uint8)", "bytearray(1 << 60)", "import numpy"]
)
def test_running_out_of_memory_is_reported_as_that(line, cli, monkeypatch):
    def no_room(*arguments, **options):
        raise MemoryError

    np.save("x.npy", np.zeros((3, 8, 10)))
    monkeypatch.setattr(np, "load", no_room)
    Path("model.py").write_text(TINY.read_text() + line)
    result = cli("deploy", "model.py", "--inputs", "x.npy", "--json", "report.json")
    assert (result.status, len(result.err.splitlines())) == (3, 1)
    assert "ran out of memory" in result.err
    assert "ran out of memory" in read_json("report.json")["reasons"][0]
