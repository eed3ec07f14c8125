import pytest

from tests.cmake.helpers import check_example


@pytest.mark.slow  # test_install.py builds and runs it from a wheel.
@pytest.mark.parametrize("board", ["corstone-300", "corstone-320"])
def test_the_example_prints_right_answers(armsdk_command, tmp_path, board):
    check_example(armsdk_command, tmp_path / "build dir", board)
