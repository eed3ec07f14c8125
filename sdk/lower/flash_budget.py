"""Finds the finest weights with which a lowered model fits a size of flash."""

from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

import numpy as np
from msgspec.structs import replace

from armsdk.boards import Board
from armsdk.errors import InputError
from armsdk.lower.quantize import Quantized
from armsdk.lower.quantize.tune.coarsening import Coarse, Coarsener
from armsdk.memory.plan import NoRoomError, plan_memory
from armsdk.npu.timing import program_cycles
from armsdk.program.lowered import Lowered, SizePoint
from armsdk.program.reader import read_program
from armsdk.spec.npu import Family
from armsdk.support.sizes import format_size

_SPARE = 0.01  # Of the budget: where each attempt aims.
_CLOSE_ENOUGH = 0.035
_MOST_ATTEMPTS, _MOST_FITS, _HALVINGS = 5, 3, 12
_STEPS_TO_THE_LIMIT = 5
_SPARSITY_LOSS_DB, _SPARSITY_GAIN = 0.5, 0.95  # What 2:4 may cost, and the cycles it must reach.


class FlashFit:
    """Estimates guide the search, and only compiled sizes decide."""

    def __init__(
        self,
        quantized: Quantized,
        lower: Callable[[Quantized], Lowered],
        board: Board,
        least_db: float | None,
        progress: Callable[[str], None],
    ) -> None:
        assert quantized.coarsener
        assert quantized.coarser
        self._coarsener: Coarsener = quantized.coarsener
        self._coarser, self._lower = quantized.coarser, lower
        self._board, self._least_db, self._progress = board, least_db, progress
        self._tried = [self._coarsener.untouched]
        self._compiled: dict[int, int] = {}  # The real size, by place among those tried.
        self._rest = 0  # What the last real size had beyond the encoded weights.

    def within(self, budget: int, first_bytes: int) -> Lowered:
        self._note_size(self._tried[0], first_bytes)
        best: tuple[Coarse, Lowered] | None = None
        for attempt in range(_MOST_ATTEMPTS):
            aim = round(budget * (1 - _SPARE * 2 ** max(0, attempt - 1)))
            coarse = self._between_compiled(aim) or self._near(aim)
            if not self._is_usable(coarse) and not best:
                self._refuse(budget, coarse)
            size, lowered = self._compile(coarse)
            if lowered and size <= budget and self._is_usable(coarse):
                best = max(filter(None, [best, (coarse, lowered)]), key=lambda x: x[0].score.mean)
            elif coarse.level == self._coarsener.levels[1]:
                break
            if best and (attempt > 1 or size >= budget * (1 - _CLOSE_ENOUGH)) and size <= budget:
                break
        if not best:
            self._refuse(budget, coarse)
        return self._described(*self._with_sparsity(*best, budget), first_bytes)

    def _size(self, coarse: Coarse) -> int:
        return self._compiled.get(self._place(coarse), coarse.encoded_bytes + self._rest)

    def _place(self, coarse: Coarse) -> int:
        return next(i for i, other in enumerate(self._tried) if other is coarse)

    def _note_size(self, coarse: Coarse, size: int) -> None:
        self._compiled[self._place(coarse)], self._rest = size, size - coarse.encoded_bytes

    def _is_usable(self, coarse: Coarse) -> bool:
        """A model that misses the limit anyway is for the verdict, if it loses no more here."""
        if self._least_db is None:
            return True
        first = self._tried[0]
        is_accurate = coarse.score.worst >= min(self._least_db, first.score.worst - 1)
        return is_accurate and coarse.is_ruined <= first.is_ruined

    def _fit(self, level: float, sparse: frozenset[str] = frozenset()) -> Coarse:
        self._progress("Fitting coarser weights")
        self._tried.append(self._coarsener.at(level, sparse))
        return self._tried[-1]

    def _between_compiled(self, size: int) -> Coarse | None:
        """Real sizes on both sides are a better guide than the estimates that missed them."""
        levels = ((real, self._tried[place].level) for place, real in self._compiled.items())
        known = sorted((real, level) for real, level in levels if level is not None)
        if not known or not known[0][0] < size < known[-1][0]:
            return None
        sizes, at = zip(*known, strict=True)
        return self._fit(float(np.interp(size, sizes, at)))

    def _near(self, size: int) -> Coarse:
        """Rough sizes find the level, and each fit corrects them."""
        wanted, last = size - self._rest, self._tried[-1]
        for _ in range(_MOST_FITS):
            known = last.level is not None
            ratio = (
                last.encoded_bytes / self._coarsener.rough_bytes(last.level or 0) if known else 1
            )
            low, high = self._coarsener.levels
            for _ in range(_HALVINGS):
                middle = (low + high) / 2
                is_over = ratio * self._coarsener.rough_bytes(middle) > wanted
                low, high = (middle, high) if is_over else (low, middle)
            last = self._fit(high)
            if (
                abs(last.encoded_bytes - wanted) <= _SPARE / 2 * size
                or high == self._coarsener.levels[1]
            ):
                break
        return last

    def _compile(self, coarse: Coarse) -> tuple[int, Lowered | None]:
        try:
            lowered = self._lower(self._coarser(coarse))
        except NoRoomError as error:
            if error.flash_room is None:
                raise
            self._note_size(coarse, error.flash_bytes)
            return error.flash_bytes, None
        self._note_size(coarse, size := flash_bytes(lowered, self._board))
        return size, lowered

    def _refuse(self, budget: int, failed: Coarse) -> NoReturn:
        least, limit = failed, "the coarsest weights"
        if not self._is_usable(failed):
            least, limit = self._tried[0], f"{self._least_db:g} dB and no ruined part"
            low, high = self._coarsener.levels[0], failed.level or 0
            low = max(low, high - 4)  # That is 24 dB less noise.
            for _ in range(_STEPS_TO_THE_LIMIT):
                coarse = self._fit(middle := (low + high) / 2)
                least, low, high = (
                    (coarse, middle, high) if self._is_usable(coarse) else (least, low, middle)
                )
        size = self._compiled.get(self._place(least)) or self._compile(least)[0]
        size = max(budget + 1, round(size * (1 + 2 * _SPARE)))  # Each attempt aims a little lower.
        raise InputError(
            f"The weights and streams cannot fit {budget:,} bytes. With {limit}, the least is "
            f"{size:,} bytes ({format_size(size)}), at {least.score.worst:.1f} dB on calibration "
            "samples."
        )

    def _with_sparsity(
        self, coarse: Coarse, lowered: Lowered, budget: int
    ) -> tuple[Coarse, Lowered]:
        """An Ethos-U85 skips the products with two zeros in each four weights."""
        is_u85 = self._board.npu.name.family is Family.U85
        if (
            is_u85
            and coarse.level is not None
            and (layers := self._coarsener.nearly_sparse(coarse))
        ):
            sparse = self._fit(coarse.level, layers)
            if sparse.score.worst >= coarse.score.worst - _SPARSITY_LOSS_DB and self._is_usable(
                sparse
            ):
                with suppress(InputError):
                    size, other = self._compile(sparse)
                    if other and size <= budget:
                        ours, theirs = (self._cycles(x) for x in (other, lowered))
                        return (
                            (sparse, other)
                            if ours <= _SPARSITY_GAIN * theirs
                            else (coarse, lowered)
                        )
        return coarse, lowered

    def _cycles(self, lowered: Lowered) -> int:
        return program_cycles(read_program(lowered.pte), self._board) or 0

    def _described(self, chosen: Coarse, lowered: Lowered, first_bytes: int) -> Lowered:
        first, size = self._tried[0], self._size(chosen)
        # Two more show what another budget would give.
        for change in (-0.75, 0.75):
            self._fit((chosen.level or 0) + change)
        points = (
            SizePoint(
                flash_bytes=self._size(x),
                sqnr_db=x.score.worst,
                is_compiled=place in self._compiled,
                chosen=x is chosen,
            )
            for place, x in enumerate(self._tried)
        )
        note = (
            f"Coarser weights bring the flash from {format_size(first_bytes)} to "
            f"{format_size(size)}, and the accuracy from {first.score.worst:.1f} dB to "
            f"{chosen.score.worst:.1f} dB on held-out calibration samples."
        )
        if count := len(chosen.state.plan.sparse):
            note += f" {count} of the layers keep two of each four weights, which saves cycles."
        sizes = tuple(sorted(points, key=lambda point: point.flash_bytes))
        return replace(lowered, notes=(*lowered.notes, note), sizes=sizes)


def flash_bytes(lowered: Lowered, board: Board) -> int:
    return plan_memory(read_program(lowered.pte), board).flash_bytes
