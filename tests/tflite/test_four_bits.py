import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

import armsdk
from armsdk.tflite.flatbuffer import _packed
from testkit.random_tflite import random_model, run_litert


def in_four_bits(data):
    """The first operator's weights, cut to four bits and packed as the converter packs them."""
    model = schema.ModelT.InitFromPackedBuf(data, 0)
    graph = model.subgraphs[0]
    weights = graph.tensors[graph.operators[0].inputs[1]]
    codes = (np.asarray(model.buffers[weights.buffer].data).view(np.int8) >> 4).view(np.uint8)
    codes = np.append(codes, np.zeros(len(codes) % 2, np.uint8))
    model.buffers[weights.buffer].data = codes[::2] & 15 | codes[1::2] << 4
    weights.type = schema.TensorType.INT4
    return _packed(model)


# A convolution at 16 bits and a depthwise one at 8: LiteRT has no 16-bit depthwise for 4 bits.
@pytest.mark.parametrize("seed", [1, 3])
def test_the_device_gives_what_litert_gives_for_the_packed_file(seed, tmp_path):
    drawn = random_model("tflite_conv", seed)
    path = tmp_path / "model.tflite"
    path.write_bytes(in_four_bits(drawn.model))
    samples = list(map(tuple, drawn.samples))
    expected = [tuple(run_litert(path.read_bytes(), sample)) for sample in samples]
    assert len(np.unique(expected[0][0])) > 1
    report = armsdk.deploy_model(
        path, inputs=samples, expected=expected, max_steps=0, build_dir=tmp_path / "build"
    )
    assert (report.verdict, report.cpu_ops) == ("pass", ()), report.reasons
