import pytest

from tests.cmake.helpers import check_example


@pytest.mark.parametrize(
    "board", ["corstone-300", pytest.param("corstone-320", marks=pytest.mark.slow)]
)
def test_the_example_prints_right_answers(armsdk_command, tmp_path, board):
    check_example(armsdk_command, tmp_path / "build dir", board)
