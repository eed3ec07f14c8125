"""Which models may share an executable with which board support."""

from itertools import permutations

import pytest

from armsdk.boards import load_board
from armsdk.boards.matching import check_match
from armsdk.errors import InputError
from armsdk.workflow.request import make_request


@pytest.mark.parametrize(
    ("support", "model"),
    permutations(["corstone-300", "corstone-320", "himax-wiseeye2", "alif-ensemble-e7"], 2),
)
def test_other_chips_are_refused(support, model):
    with pytest.raises(InputError, match=f"is for {model}, but the board support is for {support}"):
        check_match(load_board(support), {"m": load_board(model)})


def test_boards_of_one_design_match():
    assert check_match(load_board("mps3-an547"), {"m": load_board("corstone-300")}) is None


def test_zephyr_is_planned_with_the_memory_that_it_leaves():
    def sizes(**options):
        board = make_request("m.py", {"board": "renesas-ra8p1", **options}).board
        return board.external.size >> 10, board.sram.size >> 10

    assert (sizes(), sizes(runner="west")) == ((1024, 1872), (768, 1404))
