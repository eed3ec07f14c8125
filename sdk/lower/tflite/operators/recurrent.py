"""The parts of an LSTM or an SVDF that the NPU runs."""

from armsdk.lower.tflite.operators.importer import IMPORTS, Importer
from armsdk.lower.tflite.operators.layers import dense
from armsdk.lower.tflite.operators.scaling import Factor, centred, codes_of
from armsdk.tflite.graph import Operator, Tensor
from armsdk.tflite.rules import fixed_array
from armsdk.tosa import DType, Value, constant


@IMPORTS.of("SCALED_PRODUCT")
def product(b: Importer, operator: Operator, x: Tensor, weights: Tensor, bias: Tensor) -> Value:
    sums = dense(b, x, b[x], b[weights], 0, fixed_array(bias))
    return codes_of(b, operator.output, sums, Factor.of(operator.option("factors")))


@IMPORTS.of("SCALED_SUMS")
def row_sums(b: Importer, operator: Operator, x: Tensor, weights: Tensor, bias: Tensor) -> Value:
    rows = centred(b, x, b.reshape(b[x], (1, *x.shape)))
    terms = b.multiply(rows, constant(fixed_array(weights)[None, None], DType.INT32))
    sums = b.add("REDUCE_SUM", [terms], shape=(*terms.shape[:3], 1), axis=3)
    sums = b.reshape(sums, (1, 1, *x.shape[:2]))
    biased = b.binary("ADD", sums, constant(fixed_array(bias).reshape(1, 1, 1, -1), DType.INT32))
    return codes_of(b, operator.output, biased, Factor.of(operator.option("factors")))


@IMPORTS.of("LSTM_GATES")
def gates(*_: object) -> Value:
    raise ValueError("no table of the NPU rounds its gates as LiteRT does")
