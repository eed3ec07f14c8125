"""Whether a .pte also fits ExecuTorch's own runner, which cannot check that by itself."""

from collections.abc import Iterable

from armsdk.program.plan import Program
from armsdk.support.sizes import format_size

STOCK_FAST_SCRATCH = 384 << 10


def program_warning(program: Program) -> str | None:
    return scratch_warning(call.stream.fast_scratch_size for call in program.delegates)


def scratch_warning(fast_scratch_sizes: Iterable[int]) -> str | None:
    needed = max(fast_scratch_sizes, default=0)
    if needed <= STOCK_FAST_SCRATCH:
        return None
    return (
        f"This .pte needs {format_size(needed)} ({needed} bytes) of fast scratch in SRAM. "
        f"ExecuTorch's stock runner has 384 KiB ({STOCK_FAST_SCRATCH} bytes), and would overrun it "
        "without an error. To fit that runner, lower with --sram-budget 384KiB. "
        "armsdk's own firmware is not affected."
    )
