"""Small .tflite files, written with LiteRT's schema and nothing of armsdk's."""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from testkit.random_tflite.builder import ModelBuilder

SAME, VALID = 0, 1
RELU, RELU6 = 1, 3


class Net(ModelBuilder):
    """Scales are arbitrary floats, as a converter's are."""

    def __init__(self, seed=0):
        super().__init__(np.random.default_rng(seed))
        self._codes, self._operators, self._graphs = [], [], [None]

    def scale(self, dtype, reach):
        if np.dtype(dtype).kind == "f" or np.dtype(dtype).itemsize > 2:
            return None
        return reach * self.rng.uniform(0.6, 1) / 2 ** (8 * np.dtype(dtype).itemsize - 1)

    def result(self, x, shape=None, reach=4, dtype=None):
        dtype = dtype or x.dtype
        return self.tensor(x.shape if shape is None else shape, dtype, self.scale(dtype, reach))

    def like(self, x, shape):
        is_quantized = self._tensors[x.index].quantization is not None
        return super().like(x, shape) if is_quantized else self.tensor(shape, x.dtype)

    def sample(self):
        def draw(tensor):
            if tensor.dtype.kind == "f":
                return self.rng.standard_normal(tensor.shape, np.float32)
            limits = np.iinfo(tensor.dtype)
            return self.rng.integers(
                limits.min, limits.max, tensor.shape, tensor.dtype, endpoint=True
            )

        return [draw(tensor) for tensor in self.inputs]

    def set_scale(self, tensor, scale):
        self._tensors[tensor.index].quantization.scale = np.float32([scale])

    def set_zero_point(self, tensor, zero_point):
        self._tensors[tensor.index].quantization.zeroPoint = [zero_point]

    def resource(self):
        tensor = self.tensor((), "int32")
        self._tensors[tensor.index].type = schema.TensorType.RESOURCE
        return tensor

    def variable(self, tensor):
        self._tensors[tensor.index].isVariable = True
        return tensor

    def set_custom_options(self, data):
        self._operators[-1].customOptions = list(data)

    def set_intermediates(self, tensors):
        self._operators[-1].intermediates = [tensor.index for tensor in tensors]

    def ints(self, values):
        return self.constant(values, "int32")

    def add(self, kind, inputs, outputs, options="", **fields):
        """Append an operator, and give its outputs back. A kind in mixed case is a custom one."""
        code = schema.OperatorCodeT()
        code.builtinCode = getattr(schema.BuiltinOperator, kind if kind.isupper() else "CUSTOM")
        code.deprecatedBuiltinCode = min(code.builtinCode, 127)
        code.customCode = None if kind.isupper() else kind
        operator = schema.OperatorT(opcodeIndex=len(self._codes))
        operator.inputs = [tensor.index if tensor else -1 for tensor in inputs]
        operator.outputs = [t.index for t in (outputs if isinstance(outputs, list) else [outputs])]
        if options:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, f"{options}Options")
            operator.builtinOptions = getattr(schema, f"{options}OptionsT")(**fields)
        self._codes.append(code)
        self._operators.append(operator)
        return outputs

    def weights(self, x, shape, axis=0, per_channel=True):
        """Weights that keep the input's range, and their bias."""
        channels = shape[axis]
        gain = (np.prod(shape) / channels) ** -0.5
        if x.dtype.kind == "f":
            values = self.rng.standard_normal(shape) * gain
            return [self.constant(values, "float32"), self.constant([0.5] * channels, "float32")]
        count = channels if per_channel and x.dtype != np.uint8 else 1
        scales = np.float32(self.rng.uniform(1, 2, count) / 127 * gain)
        codes = self.rng.integers(-127, 128, shape)
        if x.dtype == np.uint8:
            weights = self.constant(codes + 128, "uint8", scales)
            self.set_zero_point(weights, 131)
        else:
            weights = self.constant(codes, "int8", scales, axis)
        bias_type = "int64" if x.dtype == np.int16 else "int32"
        bias = self.constant(self.rng.integers(-999, 999, channels), bias_type, scales * x.scale)
        return [weights, bias]

    def conv(self, x, depth, kernel=3, stride=1, activation=0, dilation=1):
        batch, height, width, channels = x.shape
        y = self.result(x, [batch, -(-height // stride), -(-width // stride), depth])
        settings = {"padding": SAME, "strideH": stride, "strideW": stride}
        settings |= {"dilationHFactor": dilation, "dilationWFactor": dilation}
        inputs = [x, *self.weights(x, [depth, kernel, kernel, channels])]
        return self.add(
            "CONV_2D", inputs, y, "Conv2D", fusedActivationFunction=activation, **settings
        )

    def dense(self, x, units, activation=0, per_channel=False):
        inputs = [x, *self.weights(x, [units, x.shape[-1]], per_channel=per_channel)]
        y = self.result(x, [int(np.prod(x.shape[:-1])), units])
        return self.add(
            "FULLY_CONNECTED", inputs, y, "FullyConnected", fusedActivationFunction=activation
        )

    def reshape(self, x, shape):
        return self.add("RESHAPE", [x, self.ints(shape)], self.like(x, shape))

    def graph(self, *outputs):
        """What was added so far. The net then starts another graph of the same file."""
        graph = schema.SubGraphT(name="main", tensors=self._tensors, operators=self._operators)
        graph.inputs, graph.outputs = [t.index for t in self.inputs], [t.index for t in outputs]
        self._graphs.append(graph)
        self._tensors, self._operators, self.inputs = [], [], []
        return len(self._graphs) - 1

    def file(self, *outputs, served=None):
        """Graphs that `graph` has closed follow this one. `served` is the signature's graph."""
        graph = schema.SubGraphT(name="main", tensors=self._tensors, operators=self._operators)
        graph.inputs, graph.outputs = [t.index for t in self.inputs], [t.index for t in outputs]
        graphs = [graph, *self._graphs[1:]]
        model = schema.ModelT(3, self._codes, graphs, buffers=self._buffers)
        if served is not None:
            sides = graphs[served].inputs, graphs[served].outputs
            ports = ([schema.TensorMapT(f"port{index}", index) for index in side] for side in sides)
            model.signatureDefs = [schema.SignatureDefT(*ports, "serving_default", served)]
        builder = flatbuffers.Builder()
        builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
        return bytes(builder.Output())
