"""What users wrote or stored with an earlier release must keep working."""

import shutil
from pathlib import Path

import msgspec

import armsdk
from tests.helpers import TINY, read_json
from tests.released.surface import public_names

HERE = Path(__file__).parent


def test_no_public_name_is_lost_and_none_is_added_by_accident():
    stored, current = set((HERE / "surface.txt").read_text().splitlines()), public_names()
    assert not stored - current, "Users' programs may rely on these"
    assert not current - stored, "If these are meant to be public, add them to surface.txt"


def test_a_board_file_and_a_build_directory_of_format_1_still_serve(cli):
    shutil.copytree(HERE / "v1" / "build-directory", ".", dirs_exist_ok=True)
    board = HERE / "v1" / "board.toml"
    result = cli("deploy", TINY, "--board", board, "--build-dir", ".", "--json", "report.json")
    assert result.status == 0
    assert read_json("report.json")["board"] == read_json("armsdk-build.json")["board"] == "stored"
    assert not list(Path().glob("*.edited-*"))


def test_a_report_of_schema_1_fits_the_report_type_whole():
    stored = read_json(HERE / "v1" / "report.json")
    report = msgspec.convert(stored, armsdk.Report)
    assert contains(msgspec.json.decode(report.to_json()), stored)


def contains(new, old):
    if isinstance(old, dict):
        return all(key in new and contains(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(contains, new, old))
    return new == old


def test_a_packed_model_of_format_1_still_loads_and_gives_its_results(cli):
    assert cli("deploy", HERE / "v1" / "model.pack").status == 0


def test_a_file_with_two_methods_still_opens_with_both(cli):
    assert cli("inspect", HERE / "v1" / "methods.pte", "--json", "facts.json").status == 0
    facts = read_json("facts.json")
    assert [port["name"] for port in facts["inputs"]] == ["enroll.input_0", "match.input_0"]
    assert facts["has_state"]
