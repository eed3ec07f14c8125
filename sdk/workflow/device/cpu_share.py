"""Says when the CPU does more than the NPU, and which operator is most of that."""

import math
from collections import Counter

from armsdk.program.plan import KernelCall, Program
from armsdk.report.model import Report

# Rough instructions for each element or product, which only rank the operators.
_VECTORS, _SCALARS = 1, 8
_IN_VECTORS = ("armsdk::", "quantized_decomposed::", "aten::copy", "aten::cat", "aten::clone")


def cpu_share_note(report: Report, program: Program) -> str | None:
    instructions, cycles = report.cpu_instructions, report.npu_cycles_estimate
    if not instructions or not cycles or instructions <= cycles:
        return None
    work: Counter[str] = Counter()
    for call in program.kernels:
        is_quick = call.fast or call.operator.startswith(_IN_VECTORS)
        work[call.operator] += _terms(call) * (_VECTORS if is_quick else _SCALARS)
    cause = (
        f"Its largest operator is {max(work, key=work.__getitem__)}."
        if work
        else ("It has no operator, and only starts the NPU's jobs.")
    )
    return (
        f"The CPU takes more instructions ({instructions:,}) than the NPU takes cycles "
        f"({cycles:,}). {cause}"
    )


def _terms(call: KernelCall) -> int:
    """How many elements it reads, or products it sums."""
    name, tensors = call.operator.partition("::")[2], call.inputs
    results = max(tensor.count for tensor in call.outputs) if call.outputs else 0
    if name in ("mm", "bmm", "addmm", "matmul") and len(tensors) > 1:
        return results * math.prod(tensors[name == "addmm"].shape[-1:])
    if name == "convolution" and len(tensors) > 1:
        return results * math.prod(tensors[1].shape[1:])
    if name in ("embedding", "index_select", "index", "gather", "lookup"):
        return results
    return max([results, *(tensor.count for tensor in tensors)])
