"""The stock ExecuTorch Arm backend with default settings, to measure beside.

Delegates are executed by the TOSA reference model on the graph that the backend
hands to Vela; operators left on the CPU are executed by PyTorch. Cycles are the timing
model's estimates and Vela's, for the delegates alone, and no measurements on hardware.
"""

import contextlib
import copy
import csv
import math
import os
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import tosa_reference_model
from ethosu.vela import vela
from executorch.backends.arm.ethosu import EthosUCompileSpec, EthosUPartitioner
from executorch.backends.arm.quantizer import (
    EthosUQuantizer,
    get_symmetric_a16w8_quantization_config,
    get_symmetric_quantization_config,
)
from executorch.backends.arm.tosa.backend import TOSABackend
from executorch.exir import (
    EdgeCompileConfig,
    EdgeProgramManager,
    ExecutorchBackendConfig,
    to_edge_transform_and_lower,
)
from executorch.exir.lowered_backend_module import LoweredBackendModule, get_lowered_submodules
from torch import Tensor
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e
from tosa.Op import Op
from tosa.TosaGraph import TosaGraph

from armsdk.boards import load_board
from armsdk.npu.timing import program_cycles
from armsdk.program.reader import read_program
from testkit.models import CASES, Case

MEMORY_MODES = {"ethos-u55-128": "Shared_Sram", "ethos-u85-256": "Sram_Only"}  # Its defaults.
TARGETS = tuple(MEMORY_MODES)
PRECISIONS = {
    "int8": get_symmetric_quantization_config,
    "a16w8": get_symmetric_a16w8_quantization_config,
}
TOSA_OP_NAMES = {code: name for name, code in vars(Op).items() if name.isupper()}
MAX_SQNR_DB = 200.0

Record = dict[str, Any]


def sqnr_db(expected: Sequence[Tensor], actual: Sequence[Tensor]) -> float:
    """Signal to quantization noise ratio, pooled over all samples."""
    signal = torch.stack(list(expected)).double()
    noise = (signal - torch.stack(list(actual)).double()).square().sum().item()
    if noise == 0:
        return MAX_SQNR_DB
    return round(10 * math.log10(signal.square().sum().item() / noise), 2)


def min_max_rounding(samples: Sequence[Tensor], precision: str) -> Callable[[Tensor], Tensor]:
    """Round to the grid that spans ``samples``: affine int8 or symmetric int16."""
    low, high = (bound.item() for bound in torch.stack(list(samples)).aminmax())
    low, high = min(low, 0.0), max(high, 0.0)
    if precision == "int8":
        scale = (high - low) / 255
        grid = (scale, -128 - round(low / scale), -128, 127)
    else:
        grid = (max(-low, high) / 32767, 0, -32767, 32767)
    return lambda x: torch.fake_quantize_per_tensor_affine(x, *grid)


def ceiling_db(case: Case, precision: str, clip: bool = True) -> float:
    """SQNR when only input and output are quantized, on min/max ranges.

    With ``clip`` the ranges come from the calibration inputs alone, as they do for
    any real quantizer. At 16 bits a few evaluation values outside these ranges can
    outweigh all rounding noise, so a lowering with spare range may score higher.
    """
    seen = [x for (x,) in case.calibration + ([] if clip else case.evaluation)]
    round_input = min_max_rounding(seen, precision)
    round_output = min_max_rounding([case.module(x) for x in seen], precision)
    return sqnr_db(
        [case.module(x) for (x,) in case.evaluation],
        [round_output(case.module(round_input(x))) for (x,) in case.evaluation],
    )


def tosa_files(
    delegates: Sequence[LoweredBackendModule], spec: EthosUCompileSpec, artifacts: Path
) -> dict[LoweredBackendModule, Path]:
    """Give the TOSA graph of each delegate as a file in ``artifacts``."""
    if len(delegates) == 1:
        return {delegates[0]: artifacts / "out.tosa"}  # Vela's own input.
    # The names of the dumped files do not identify their delegates, and dumps can
    # overwrite each other, so each delegate is lowered to TOSA once more.
    tosa_spec = TOSABackend.filter_tosa_compile_specs(spec).dump_intermediate_artifacts_to(None)
    files = {delegate: artifacts / f"delegate{i}.tosa" for i, delegate in enumerate(delegates)}
    for delegate, path in files.items():
        program = copy.deepcopy(delegate.original_module)
        path.write_bytes(TOSABackend.preprocess(program, tosa_spec._to_list()).processed_bytes)
    return files


class ReferenceInterpreter(torch.fx.Interpreter):
    """Runs a lowered program, with the TOSA reference model in place of the NPU."""

    def __init__(self, edge: EdgeProgramManager, spec: EthosUCompileSpec, artifacts: Path) -> None:
        super().__init__(edge.exported_program().module(check_guards=False))
        delegates = [delegate for _, delegate, _ in get_lowered_submodules(self.module)]
        self.tosa_files = tosa_files(delegates, spec, artifacts)

    def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
        if target is not torch.ops.higher_order.executorch_call_delegate:
            return super().call_function(target, args, kwargs)
        delegate, *inputs = args
        program, path = delegate.original_module, self.tosa_files[delegate]
        arrays = [np.ascontiguousarray(x.detach().permute(x.dim_order()).numpy()) for x in inputs]
        outputs, status = tosa_reference_model.run(path.read_bytes(), arrays)
        if status != tosa_reference_model.GraphStatus.TOSA_VALID:
            raise RuntimeError(f"TOSA reference model returned {status}")
        results = []
        for array, node in zip(outputs, program.graph.output_node().args[0], strict=True):
            value = node.meta["val"]
            order = value.dim_order()
            stored = torch.from_numpy(array).reshape([value.shape[axis] for axis in order])
            results.append(stored.permute(np.argsort(order).tolist()))
        return results


def tosa_operators(path: Path) -> Counter[str]:
    """Count the operators of a TOSA file, without constants."""
    block = TosaGraph.GetRootAs(path.read_bytes()).Regions(0).Blocks(0)
    names = (TOSA_OP_NAMES[block.Operators(i).Op()] for i in range(block.OperatorsLength()))
    return Counter(name for name in names if not name.startswith("CONST"))


def vela_estimate(path: Path, flags: Sequence[str]) -> dict[str, int]:
    """Compile one TOSA file again; the backend keeps only its last delegate's report."""
    with tempfile.TemporaryDirectory() as output:
        vela.main([*flags, f"--output-dir={output}", str(path)])
        (summary,) = Path(output).glob("*summary*.csv")
        (row,) = csv.DictReader(summary.read_text().splitlines())
        with np.load(next(Path(output).glob("*.npz"))) as raw:
            scratch = int(raw["scratch_shape"][0])
    return {
        "cycles": round(float(row["cycles_total"])),
        "sram_bytes": round(float(row["sram_memory_used"]) * 1024),
        "scratch_bytes": scratch,
    }


@contextlib.contextmanager
def stage(record: Record, name: str) -> Iterator[None]:
    """Time a step, and name it in the record if it fails."""
    start = time.process_time()
    record["failed_stage"] = name
    yield
    del record["failed_stage"]
    record.setdefault("cpu_seconds", {})[name] = round(time.process_time() - start, 2)


def quantize(case: Case, quantizer: EthosUQuantizer, record: Record) -> torch.fx.GraphModule:
    """Post-training quantization as the Ethos-U tutorial does it."""
    with stage(record, "export"):
        graph = torch.export.export(case.module, case.calibration[0]).module(check_guards=False)
    with stage(record, "quantize"):
        prepared = prepare_pt2e(graph, quantizer)
        for inputs in case.calibration:
            prepared(*inputs)
        return convert_pt2e(prepared)


def lower_and_measure(
    case: Case, quantized: torch.nn.Module, spec: EthosUCompileSpec, artifacts: Path, record: Record
) -> bytes:
    """Lower a quantized module to a .pte, and add its size, cost and accuracy to ``record``."""
    flags = list(spec.compiler_flags)
    spec.dump_intermediate_artifacts_to(str(artifacts))
    expected = [case.module(*inputs) for inputs in case.evaluation]
    record["fake_quant_sqnr_db"] = sqnr_db(expected, [quantized(*x) for x in case.evaluation])

    with stage(record, "export_quantized"):
        program = torch.export.export(quantized, case.calibration[0])
    with stage(record, "lower"):
        edge = to_edge_transform_and_lower(
            program,
            partitioner=[EthosUPartitioner(spec)],
            compile_config=EdgeCompileConfig(_check_ir_validity=False),
        )
    interpreter = ReferenceInterpreter(edge, spec, artifacts)
    with stage(record, "serialize"):
        pte = edge.to_executorch(ExecutorchBackendConfig(extract_delegate_segments=False))
        record["pte_bytes"] = len(pte.buffer)
    record["lowering_cpu_seconds"] = round(sum(record["cpu_seconds"].values()), 1)

    plan = pte.executorch_program.execution_plan[0]
    calls = [instruction.instr_args for instruction in plan.chains[0].instructions]
    kernels = [plan.operators[call.op_index].name for call in calls if hasattr(call, "op_index")]
    record["delegates"] = len(plan.delegates)
    record["cpu_ops"] = dict(Counter(kernels))
    record["planned_bytes"] = sum(plan.non_const_buffer_sizes)

    with stage(record, "estimate"):
        files = list(interpreter.tosa_files.values())
        record["tosa_ops"] = dict(sum(map(tosa_operators, files), Counter()))
        estimates = [vela_estimate(path, flags) for path in files]
        record["vela_cycles"] = sum(estimate["cycles"] for estimate in estimates)
        program = read_program(pte.buffer)
        board = load_board("corstone-320" if "u85" in spec.target else "corstone-300")
        record["cycles"] = program_cycles(program, board)
        for key in ("sram_bytes", "scratch_bytes"):
            record[key] = max((estimate[key] for estimate in estimates), default=0)
    with stage(record, "reference"):
        record["sqnr_db"] = sqnr_db(expected, [interpreter.run(*x) for x in case.evaluation])
    return pte.buffer


@torch.no_grad()
def measure(
    name: str | Case,
    target: str,
    precision: str,
    save_as: Path | None = None,
    memory_mode: str | None = None,
) -> Record:
    """Measure one case. A failure is part of the result, not an exception.

    ``save_as`` receives the .pte.
    """
    case = CASES[name]() if isinstance(name, str) else name
    record: Record = {
        "ceiling_db": ceiling_db(case, precision),
        "unclipped_ceiling_db": ceiling_db(case, precision, clip=False),
    }
    spec = EthosUCompileSpec(target, memory_mode=memory_mode)
    quantizer = EthosUQuantizer(spec).set_global(PRECISIONS[precision]())
    with tempfile.TemporaryDirectory() as artifacts:
        try:
            quantized = quantize(case, quantizer, record)
            pte = lower_and_measure(case, quantized, spec, Path(artifacts), record)
            if save_as:
                save_as.write_bytes(pte)
        except Exception as error:
            record["error"] = f"{type(error).__name__}: {error}".splitlines()[0][:300]
    return record


@contextlib.contextmanager
def redirect_output(path: Path) -> Iterator[None]:
    """Append stdout and stderr to a file, including what native code prints."""
    saved = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    with path.open("a") as log:
        for descriptor in saved:
            os.dup2(log.fileno(), descriptor)
        try:
            yield
        finally:
            sys.stdout.flush()
            sys.stderr.flush()
            for descriptor, original in saved.items():
                os.dup2(original, descriptor)
                os.close(original)
