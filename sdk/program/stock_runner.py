"""What ExecuTorch's own runner needs for a .pte, and cannot check by itself."""

from armsdk.program.plan import Program
from armsdk.spec.npu import Family
from armsdk.support.sizes import format_size

STOCK_FAST_SCRATCH = 384 << 10
# Those of our CPU kernels that ExecuTorch lacks. A test holds this to its wheel.
MISSING_KERNELS = frozenset(
    f"aten::{name}"
    for name in """
    __lshift__.Scalar_out __lshift__.Tensor_out __rshift__.Scalar_out __rshift__.Tensor_out
    _adaptive_avg_pool3d.out adaptive_max_pool2d.out adaptive_max_pool3d.out all.all_out
    all.dims_out all.out avg_pool3d.out baddbmm.out copysign.out cumprod.out erfc.out erfinv.out
    exp2.out eye.m_out eye.out floor_divide.Scalar_out fmax.out fmin.out hardsigmoid.out
    hardswish.out hypot.out masked_fill.Tensor_out max_pool3d_with_indices.out ones_like.out
    rsub.Tensor_out silu.out softplus.out sort.values sort.values_stable squeeze_copy.out
    std.correction_out std.out sum.out triu.out zeros_like.out
    """.split()  # noqa: SIM905
)


def stock_warnings(program: Program) -> tuple[str, ...]:
    found = filter(None, [_kernel_warning(program), _scratch_warning(program)])
    return tuple(f"{warning} armsdk's own firmware is not affected." for warning in found)


def _kernel_warning(program: Program) -> str | None:
    calls = (part for call in program.kernels for part in call.plain or [call])
    missing = sorted({f"{call.operator}.{call.overload}" for call in calls} & MISSING_KERNELS)
    if not missing:
        return None
    return f"ExecuTorch's runtime cannot load this .pte: it has no kernel for {', '.join(missing)}."


def _scratch_warning(program: Program) -> str | None:
    needed = max((call.stream.fast_scratch_size for call in program.delegates), default=0)
    needs = f"This .pte needs {format_size(needed)} ({needed} bytes) of fast scratch in SRAM."
    enough = max(-(-needed >> 10), STOCK_FAST_SCRATCH >> 10)
    rebuild = f"build it with --memory_mode=Dedicated_Sram_{enough}KB"
    if needed and program.npu and program.npu.family is not Family.U85:
        return f"{needs} For this NPU, ExecuTorch's stock runner has none unless you {rebuild}."
    if needed <= STOCK_FAST_SCRATCH:
        return None
    return (
        f"{needs} ExecuTorch's stock runner has 384 KiB ({STOCK_FAST_SCRATCH} bytes), and would "
        f"overrun it without an error. Either lower with --sram-budget 384KiB, or {rebuild}."
    )
