"""Models that their authors quantized, saved as .pt2 files."""

import numpy as np
import pytest
import torch
from executorch.backends.arm.ethosu import EthosUCompileSpec
from executorch.backends.arm.quantizer import (
    EthosUQuantizer,
    get_symmetric_a16w8_quantization_config,
    get_symmetric_quantization_config,
)
from executorch.backends.xnnpack.quantizer import xnnpack_quantizer
from torch import nn
from torchao.quantization.pt2e import move_exported_model_to_eval
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e, prepare_qat_pt2e
from torchao.quantization.pt2e.quantizer import QuantizationAnnotation, Quantizer

from armsdk.lower.graph.editing import DEQUANTIZE, QUANTIZE
from testkit.models import build_case, conv_bn, normal
from tests.lower.quantize.helpers import deploy


def network():
    return nn.Sequential(conv_bn(3, 8), nn.Conv2d(8, 4, 3), nn.Flatten(), nn.Linear(144, 10))


def arm(config):
    return EthosUQuantizer(EthosUCompileSpec("ethos-u85-256")).set_global(config)


def xnnpack():
    config = xnnpack_quantizer.get_symmetric_quantization_config(is_per_channel=True)
    return xnnpack_quantizer.XNNPACKQuantizer().set_global(config)


class WholeNorms(Quantizer):
    """Quantizes a norm's input and output, where the Arm quantizer would decompose it."""

    def annotate(self, model):
        spec = get_symmetric_quantization_config().input_activation
        for node in model.graph.nodes:
            if node.target is torch.ops.aten.group_norm.default:
                annotation = QuantizationAnnotation({node.args[0]: spec}, spec, _annotated=True)
                node.meta["quantization_annotation"] = annotation
        return model

    def validate(self, model):
        pass


def post_training(case, quantizer):
    graph = torch.export.export(case.module, case.calibration[0]).module(check_guards=False)
    prepared = prepare_pt2e(graph, quantizer)
    for sample in case.calibration:
        prepared(*sample)
    return convert_pt2e(prepared)


def trained(case):
    case.module[0][1].momentum = 0.1
    graph = torch.export.export(case.module.train(), case.calibration[0]).module(check_guards=False)
    prepared = prepare_qat_pt2e(graph, arm(get_symmetric_quantization_config(is_qat=True)))
    optimizer = torch.optim.SGD(prepared.parameters(), lr=0.01)
    for sample in case.calibration:
        optimizer.zero_grad()
        prepared(*sample)[0, 0].square().backward()
        optimizer.step()
    return move_exported_model_to_eval(prepared)


def save(module, case, folder):
    path = folder / "model.pt2"
    torch.export.save(torch.export.export(module, case.calibration[0]), path)
    return path


FLOWS = {
    "int8": (network, lambda case: post_training(case, arm(get_symmetric_quantization_config()))),
    "a16w8": (
        network,
        lambda case: post_training(case, arm(get_symmetric_a16w8_quantization_config())),
    ),
    "qat": (network, lambda case: convert_pt2e(trained(case))),
    "xnnpack": (network, lambda case: post_training(case, xnnpack())),
    "whole_norm": (lambda: nn.GroupNorm(1, 3), lambda case: post_training(case, WholeNorms())),
}


@pytest.mark.parametrize(
    "flow", [pytest.param(name, marks=[pytest.mark.slow] * (name == "qat")) for name in FLOWS]
)
def test_a_quantized_model_keeps_its_own_parameters(flow, tmp_path):
    make, quantize = FLOWS[flow]
    case = build_case(make, normal(1, 3, 8, 8))
    quantized = quantize(case)
    # Other data must change nothing.
    calibration = [(x * 100,) for (x,) in case.calibration]

    deployed = deploy(save(quantized, case, tmp_path), calibration, case.evaluation, tmp_path)

    first = quantized.graph.find_nodes(op="call_function", target=QUANTIZE)[0]
    last = quantized.graph.find_nodes(op="call_function", target=DEQUANTIZE)[-1]
    for node, (port,) in ((first, deployed.program.inputs), (last, deployed.program.outputs)):
        assert (port.quantization.scale, port.quantization.zero_point) == pytest.approx(
            node.args[1:3]
        )
    expected = [quantized(*sample).detach() for sample in case.evaluation]
    actual = [output for (output,) in deployed.report.device_outputs]
    np.testing.assert_allclose(actual, expected, atol=1.01 * last.args[1], rtol=0)
    assert any("keeps its own parameters" in note for note in deployed.report.notes)


def test_a_quantized_model_gets_the_rewrites_that_need_no_new_scale(tmp_path):
    def pooled():
        return nn.Sequential(conv_bn(3, 8), nn.AvgPool2d((25, 5)), nn.Flatten(), nn.Linear(8, 10))

    case = build_case(pooled, normal(1, 3, 25, 5))
    path = save(post_training(case, arm(get_symmetric_quantization_config())), case, tmp_path)
    report = deploy(path, case.calibration, case.evaluation, tmp_path).report
    assert (report.delegates, report.cpu_ops) == (1, ())
