import os

import pytest

from armsdk.errors import InputError
from armsdk.generate.folder import RECORD_FILE, update_folder


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != RECORD_FILE)
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def test_only_changed_files_are_written(tmp_path):
    update_folder(tmp_path, {"same.c": b"1", "sub/changed.c": b"2", "gone.c": b"3"})
    os.utime(tmp_path / "same.c", (1, 1))
    wanted = {"same.c": b"1", "sub/changed.c": b"4", "new.c": b"5"}
    update_folder(tmp_path, wanted)
    assert contents(tmp_path) == wanted
    assert (tmp_path / "same.c").stat().st_mtime == 1


def test_a_deleted_file_comes_back(tmp_path):
    update_folder(tmp_path, {"a.c": b"1"})
    (tmp_path / "a.c").unlink()
    update_folder(tmp_path, {"a.c": b"1"})
    assert contents(tmp_path) == {"a.c": b"1"}


def test_a_file_of_the_user_is_never_replaced(tmp_path):
    (tmp_path / "CMakeLists.txt").write_bytes(b"mine")
    with pytest.raises(InputError, match=r"CMakeLists\.txt is in the way"):
        update_folder(tmp_path, {"a.c": b"1", "CMakeLists.txt": b"2"})
    assert contents(tmp_path) == {"CMakeLists.txt": b"mine"}


def test_every_edit_is_kept(tmp_path):
    update_folder(tmp_path, {"a.c": b"1"})
    for edit, files in (b"first", {"a.c": b"1"}), (b"second", {}):
        (tmp_path / "a.c").write_bytes(edit)
        update_folder(tmp_path, files)
    assert contents(tmp_path) == {"a.c.edited-1": b"first", "a.c.edited-2": b"second"}


@pytest.mark.parametrize("record", [b"", b"[1]", b'{"../mine.c": "0"}'])
def test_a_damaged_record_does_no_harm(tmp_path, record):
    (tmp_path / "mine.c").write_bytes(b"mine")
    update_folder(tmp_path / "out", {"a.c": b"1"})
    (tmp_path / "out" / RECORD_FILE).write_bytes(record)
    update_folder(tmp_path / "out", {"a.c": b"1"})
    assert contents(tmp_path) == {"mine.c": b"mine", "out/a.c": b"1"}


def test_a_folder_that_cannot_be_made_is_explained(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="Cannot write"):
        update_folder(tmp_path / "file" / "out", {"a.c": b"1"})
