"""Files from ExecuTorch's own Arm flow deploy, and pass only against expected outputs."""

import copy
from pathlib import Path

import numpy as np
import pytest
import torch
from executorch.backends.arm.ethosu import EthosUCompileSpec, EthosUPartitioner
from executorch.backends.arm.quantizer import EthosUQuantizer
from executorch.exir import ExecutorchBackendConfig, to_edge_transform_and_lower

from testkit import stock
from testkit.models import Case
from tests import tiny_model
from tests.helpers import read_json
from tests.program.exports import bundle

pytestmark = pytest.mark.xdist_group("stock files")

BOARD = ("--board", "corstone-300", "--npu", "ethos-u65-256")
SAMPLES = tiny_model.calibration[:2]


@pytest.fixture(scope="module")
def lowered():
    """The stock edge program, and what its fake-quantized model gives for the samples."""
    spec = EthosUCompileSpec("ethos-u65-256")
    quantizer = EthosUQuantizer(spec).set_global(stock.PRECISIONS["int8"]())
    quantized = stock.quantize(Case(tiny_model.model, tiny_model.calibration, []), quantizer, {})
    program = torch.export.export(quantized, tiny_model.inputs)
    edge = to_edge_transform_and_lower(program, partitioner=[EthosUPartitioner(spec)])
    return edge, [quantized(*sample).detach() for sample in SAMPLES]


def serialized(edge, segmented):
    config = ExecutorchBackendConfig(extract_delegate_segments=segmented)
    return copy.deepcopy(edge).to_executorch(config)


@pytest.mark.parametrize("segmented", [False, True])
def test_a_stock_pte_matches_its_quantized_model(segmented, lowered, cli):
    edge, outputs = lowered
    Path("stock.pte").write_bytes(serialized(edge, segmented).buffer)
    torch.save(SAMPLES, "in.pt")
    np.save("out.npy", torch.stack(outputs))
    data = ("--inputs", "in.pt", "--expected", "out.npy", "--json", "report.json")
    assert cli("deploy", "stock.pte", *BOARD, *data).status == 0
    report = read_json("report.json")
    assert (report["memory_mode"], report["vela_cycles_estimate"]) == ("Dedicated_Sram", None)
    assert report["npu_cycles_estimate"] > 0
    refused = cli("deploy", "stock.pte", *BOARD, "--memory-mode", "Shared_Sram")
    assert (refused.status, "Dedicated_Sram" in refused.err) == (2, True)


@pytest.mark.parametrize(("offset", "status"), [(0, 0), (0.1, 1)])
def test_a_bpte_is_held_to_its_own_vectors(offset, status, lowered, cli):
    edge, outputs = lowered
    cases = [(SAMPLES[0], [outputs[0]]), (SAMPLES[1], [outputs[1] + offset])]
    Path("stock.bpte").write_bytes(bundle(serialized(edge, False), cases))
    assert cli("deploy", "stock.bpte", *BOARD, "--json", "report.json").status == status
    assert read_json("report.json")["samples"] == 2
