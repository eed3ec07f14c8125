"""Networks that others compiled or trained."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from armsdk.npu import run_stream
from armsdk.program.payload import read_payload
from armsdk.program.vela_npz import read_vela_npz
from armsdk.spec.npu import MemoryMode, Npu
from testkit.npu_trials import compare, settings_for

CASES = [
    "kws_cnn_small_u55_128",
    "kws_cnn_small_u55_256",
    "kws_cnn_small_u85_256",
    "kws_micronet_m_u55_128",
    "kws_micronet_m_u55_256",
    "kws_micronet_m_u65_256",
    "kws_micronet_m_u85_256",
    "tiny_cnn_u55_128",
]
MODELS = ["kws_micronet_m_tflite", "mlperf_tiny_ic", "mlperf_tiny_kws", "mlperf_tiny_vww"]
TARGETS = [
    (Npu.U55_32, MemoryMode.SRAM_ONLY),
    (Npu.U55_128, MemoryMode.SHARED_SRAM),
    (Npu.U65_512, MemoryMode.DEDICATED_SRAM),
    (Npu.U85_256, MemoryMode.SHARED_SRAM),
    (Npu.U85_2048, MemoryMode.DEDICATED_SRAM),
]


@pytest.mark.parametrize("name", CASES)
def test_compiled_network_is_exact(outside, name):
    path = outside / name / "case.npz"
    stream = read_vela_npz(path)
    with np.load(path) as case:
        assert read_payload(stream.payload).npu == str(case["target"])
        assert run_stream(stream, [case["input_0"].tobytes()]) == [case["expected_0"].tobytes()]


def main_graph(data):
    model = schema.ModelT.InitFromPackedBuf(data, 0)
    return model, model.subgraphs[0]


def samples_for(data):
    """Noise of several strengths, so that a classifier does not always saturate."""
    _, graph = main_graph(data)
    shape = graph.tensors[graph.inputs[0]].shape
    rng = np.random.default_rng(0)
    return [[rng.integers(-spread, spread, shape).astype(np.int8)] for spread in (128, 32, 4)]


@pytest.mark.parametrize(("npu", "mode"), TARGETS)
@pytest.mark.parametrize("name", MODELS)
def test_tflite_model_matches_litert(outside, name, npu, mode):
    data = (outside / name / "model.tflite").read_bytes()
    assert list(map(str, compare(data, settings_for(npu, mode), samples_for(data)))) == []


def dense_network(data, x, round_twice):
    """Integer fully connected layers, computed from the file alone."""
    model, graph = main_graph(data)
    x = x.astype(np.int64)
    for operator in graph.operators:
        source, weights, bias, result = (
            graph.tensors[index] for index in (*operator.inputs, *operator.outputs)
        )
        matrix = model.buffers[weights.buffer].data.view(np.int8).reshape(weights.shape)
        sums = (x - source.quantization.zeroPoint) @ matrix.T.astype(np.int64)
        sums += model.buffers[bias.buffer].data.view(np.int32)
        scales = [float(tensor.quantization.scale[0]) for tensor in (source, weights, result)]
        fraction, exponent = np.frexp(scales[0] * scales[1] / scales[2])
        shift = 31 - int(exponent)
        nudge = np.where(sums < 0, -1 << 30, 1 << 30) if round_twice else 0
        x = (sums * round(fraction * 2**31) + (1 << shift - 1) + nudge) >> shift
        if operator.builtinOptions.fusedActivationFunction:
            x = x.clip(0)
        x = (x + result.quantization.zeroPoint).clip(-128, 127)
    return x


@pytest.mark.parametrize(("npu", "mode"), TARGETS[1:4])
def test_fully_connected_layers_round_twice_where_litert_rounds_once(outside, npu, mode):
    data = (outside / "mlperf_tiny_ad" / "model.tflite").read_bytes()
    mismatches = compare(data, settings_for(npu, mode), samples_for(data))
    assert mismatches
    for mismatch in mismatches:
        (x,) = mismatch.inputs
        assert np.array_equal(mismatch.output, dense_network(data, x, round_twice=True))
        assert np.array_equal(mismatch.expected[0], dense_network(data, x, round_twice=False))
