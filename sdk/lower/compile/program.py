"""Compiles all delegates of a program: search, improve, verify, repair."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from armsdk.boards.board import Board
from armsdk.lower.compile.cases import calibration_cases, sample_count
from armsdk.lower.compile.delegate import DelegateCompiler
from armsdk.lower.compile.settings_search import Candidate, Search, require_fit
from armsdk.lower.compile.strip_search import in_strips, strips_note, use_strips
from armsdk.lower.compile.vela import CompiledGraph
from armsdk.memory import plan_memory
from armsdk.program.indices import index_warnings
from armsdk.program.interface import to_device
from armsdk.program.joint import Joint
from armsdk.program.lowered import Delegate, TradeOff
from armsdk.program.plan import Program, Sample
from armsdk.program.reader import read_program
from armsdk.program.splitting import split_methods
from armsdk.spec.options import LowerOptions

_MOST_FALLBACKS = 3


@dataclass(frozen=True)
class Compilation:
    pte: bytes
    delegates: tuple[Delegate, ...]
    trade_offs: tuple[TradeOff, ...] = ()
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Choice:
    compiled: tuple[CompiledGraph, ...]
    delegates: tuple[Delegate, ...]
    trade_offs: tuple[TradeOff, ...]
    notes: tuple[str, ...]


def compile_program(
    graphs: Sequence[bytes],
    package: Callable[[Sequence[CompiledGraph]], bytes],
    board: Board,
    options: LowerOptions,
    samples: Sequence[Sample],
    artifacts: Path,
    joint: Joint | None = None,
) -> Compilation:
    """Give the best .pte whose streams agree with their graphs.

    `package` serializes the program with a stream for each of `graphs`. `samples` are in the
    model's own form. A graph that fails is saved in `artifacts`.
    """
    if not graphs:
        pte = package([])
        require_fit([plan_memory(read_program(pte), board)], options.sram_budget)
        return Compilation(pte, ())
    choice = choose_streams(
        graphs,
        lambda streams: read_program(package(streams)),
        board,
        options,
        samples,
        artifacts,
        joint,
    )
    return Compilation(package(choice.compiled), choice.delegates, choice.trade_offs, choice.notes)


def choose_streams(
    graphs: Sequence[bytes],
    assemble: Callable[[Sequence[CompiledGraph]], Program],
    board: Board,
    options: LowerOptions,
    samples: Sequence[Sample],
    artifacts: Path,
    joint: Joint | None = None,
) -> Choice:
    """Do all but the packaging. `assemble` gives the program round a first set of streams."""
    distinct: dict[bytes, DelegateCompiler] = {}  # The steps of a recurrent layer are one graph.
    for index, graph in enumerate(graphs):
        if graph not in distinct:
            distinct[graph] = DelegateCompiler(graph, board, artifacts / f"delegate-{index}-fault")
    compilers = [distinct[graph] for graph in graphs]
    program = assemble([compiler.first for compiler in compilers])
    count = sample_count([compiler.original for compiler in compilers])
    device_samples = [
        tuple(to_device(port, array) for port, array in zip(program.inputs, sample, strict=True))
        for sample in samples[:: max(1, len(samples) // count)][:count]
    ]
    observed = calibration_cases(program, graphs, device_samples)
    last_calls = dict(zip(compilers, program.delegates, strict=True))
    for compiler, call in last_calls.items():
        compiler.set_cases(observed[call.index], count, call.guard)
    if joint:  # Memory is judged as the firmware will have it.
        program = split_methods(program, joint)

    def search(place: Board = board) -> Search:
        """This costs little while no variant changes, since each remembers its streams."""
        return Search(program, [compiler.variant for compiler in compilers], place, options)

    _improve(compilers, search, options)
    whole = search().run()
    if use_strips(program, compilers, board, options, whole[0]):
        board = board.with_memory_mode(whole[0].settings.memory_mode)
    final, candidates = _search_and_repair(compilers, partial(search, board), options)

    def agrees(candidate: Candidate) -> bool:
        return all(map(DelegateCompiler.agrees, compilers, candidate.compiled))

    best = candidates[0]
    fitting = [candidate for candidate in candidates if candidate.fits][: 1 + _MOST_FALLBACKS]
    chosen = next(filter(agrees, fitting), best)
    notes = list(index_warnings(program))
    if chosen is not best:
        notes.append(
            f"The best setting ({best.settings.memory_mode} {' '.join(best.settings.tuning_flags)})"
            " gave a command stream that failed verification, so the next that passed is used."
        )
    starts = (final.with_own_settings(best), *fitting)
    refined = min(map(final.with_resident_weights, starts), key=lambda candidate: candidate.rank)
    if refined.remark and refined.rank < chosen.rank and agrees(refined):
        chosen, candidates = refined, [refined, *candidates]

    delegates = tuple(map(cache(DelegateCompiler.describe), compilers, chosen.compiled))
    trade_offs = tuple(candidate.trade_off(candidate is chosen) for candidate in candidates)
    if any(compiler.strips for compiler in compilers):
        notes.append(strips_note(compilers, whole[0], chosen))
        trade_offs = (*map(in_strips, trade_offs), *(each.trade_off(False) for each in whole))
    return Choice(chosen.compiled, delegates, trade_offs, tuple(notes))


def _improve(
    compilers: Sequence[DelegateCompiler], search: Callable[[], Search], options: LowerOptions
) -> None:
    start = search().first_choice()
    objective = options.optimize if start.fits else "size"
    for compiler in dict.fromkeys(compilers):
        compiler.improve(start.settings, objective, options)
    # What is faster may no longer fit.
    while search().first_choice().rank > start.rank:
        if not sum(compiler.step_back() for compiler in set(compilers)):
            return


def _search_and_repair(
    compilers: Sequence[DelegateCompiler], search: Callable[[], Search], options: LowerOptions
) -> tuple[Search, list[Candidate]]:
    """A repair changes cycles and memory, so search again until the best needs no more."""
    while True:
        latest = search()
        candidates = latest.run()
        variants = [compiler.variant for compiler in compilers]
        if candidates[0].fits or any(compiler.strips for compiler in compilers):
            for compiler in dict.fromkeys(compilers):
                compiler.repair(candidates[0].settings)
        if variants == [compiler.variant for compiler in compilers]:
            require_fit([candidate.memory for candidate in candidates], options.sram_budget)
            return latest, candidates
