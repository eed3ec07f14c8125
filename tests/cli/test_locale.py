"""Names with accents, in a locale that has none."""

import json
import os
import shutil
import subprocess
import sys

import pytest

ASCII = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}


@pytest.mark.slow
@pytest.mark.parametrize("setting", ['name = "été"', ""])
def test_an_accented_board_name(outside, tmp_path, setting):
    (tmp_path / "été.toml").write_text(f'extends = "corstone-300"\n{setting}', encoding="utf-8")
    shutil.copy(outside / "pte_add_u55_128" / "model.pte", tmp_path / "modèle.pte")
    command = ["deploy", "modèle.pte", "--board", "été.toml", "--json", "report.json"]
    run = subprocess.run(
        [sys.executable, "-m", "armsdk", *command],
        cwd=tmp_path,
        env=os.environ | ASCII,
        capture_output=True,
        encoding="utf-8",
    )
    assert run.returncode == 4, run.stderr
    assert "modèle.pte on été" in run.stdout
    report = json.loads((tmp_path / "report.json").read_bytes())
    assert report["build_dir"] == str(tmp_path / "armsdk-build" / "modèle-été")
