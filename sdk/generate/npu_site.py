"""Where a board has its NPU and the memories that it reaches, as the generated C states it."""

from dataclasses import dataclass

from msgspec.structs import replace

from armsdk.boards import Board, StandIn
from armsdk.boards.board import Memory
from armsdk.generate.npu_settings import CYCLES_PER_POLL, Setting, npu_settings
from armsdk.spec.npu import Family
from armsdk.support.digest import digest


@dataclass(frozen=True)
class NpuSite:
    board: Board
    name: str = "npu_site"
    linkage: str = "static "

    @property
    def settings(self) -> list[Setting]:
        return npu_settings(self.board)

    @property
    def polls_per_ms(self) -> int:
        return 1 + self.board.cpu.clock_hz // (1000 * CYCLES_PER_POLL)

    @property
    def aliases(self) -> dict[str, Memory]:
        return {name: m for name, m in self.board.memory.items() if m.npu_start is not None}

    def is_writable(self, memory: Memory) -> bool:
        """The external port of an Ethos-U55 only reads."""
        is_u55 = self.board.npu.name.family is Family.U55
        return memory.writable and not (is_u55 and memory.npu_port == "external")


def site_of(board: Board) -> NpuSite:
    """A profile's is weak, so that the library that ships also links with the simulator's."""
    return (
        NpuSite(board, _public_name(board), "ARMSDK_WEAK ") if board.is_profile else NpuSite(board)
    )


def stand_in_sites(profile: Board, stand_in: StandIn) -> list[NpuSite]:
    choices = dict.fromkeys((profile.npu.name, *profile.npu.alternatives))
    return [
        NpuSite(stand_in.with_npu(npu), _public_name(profile.with_npu(npu)), "") for npu in choices
    ]


def _public_name(board: Board) -> str:
    npu = replace(board.npu, alternatives=(), memory_modes=(), vela_config=None, system_config=None)
    return f"armsdk_npu_{digest(repr(npu), repr(board.memory), board.cpu.clock_hz)[:12]}"
