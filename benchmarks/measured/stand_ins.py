"""Seeded .tflite files of the shapes that were measured, where the real files are not to be had."""

import numpy as np

from testkit.random_tflite.nets import RELU6, SAME, Net

_SEED = 20260914
_MOBILENET_V2 = (  # Expansion, channels, blocks and stride.
    (1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2),
    (6, 96, 3, 1), (6, 160, 3, 2), (6, 320, 1, 1),
)  # fmt: skip


class StandIn(Net):
    """Weights are drawn evenly or from a bell curve. Then the smallest share of them is zeroed."""

    def __init__(self, *, is_even: bool, zeros: float = 0) -> None:
        super().__init__(_SEED)
        self._is_even, self._zeros = is_even, zeros

    def weights(self, x, shape, axis=0, per_channel=True):
        values = self.rng.uniform(-1, 1, shape) if self._is_even else self.rng.normal(size=shape)
        sizes = np.abs(values)
        values[sizes < np.quantile(sizes.ravel()[: 1 << 16], self._zeros)] = 0
        others = tuple(index for index in range(len(shape)) if index != axis)
        codes = np.rint(127 * values / sizes.max(others, keepdims=True))
        scales = np.float32(self.rng.uniform(1, 2, shape[axis]) / 1e4)
        bias = self.rng.integers(-999, 999, shape[axis])
        return [
            self.constant(codes, "int8", scales, axis),
            self.constant(bias, "int32", scales * x.scale),
        ]

    def layer(self, x, depth, kernel, stride=(1, 1), activation=0):
        """Without a depth, it is depthwise."""
        _, height, width, channels = x.shape
        y = self.result(x, [1, -(-height // stride[0]), -(-width // stride[1]), depth or channels])
        options = {"padding": SAME, "fusedActivationFunction": activation}
        options |= {"strideH": stride[0], "strideW": stride[1]}
        options |= {"dilationHFactor": 1, "dilationWFactor": 1}
        if depth:
            weights = self.weights(x, [depth, *kernel, channels])
            return self.add("CONV_2D", [x, *weights], y, "Conv2D", **options)
        weights = self.weights(x, [1, *kernel, channels], axis=3)
        return self.add(
            "DEPTHWISE_CONV_2D", [x, *weights], y, "DepthwiseConv2D", depthMultiplier=1, **options
        )

    def image(self, *shape):
        return self.input([1, *shape], "int8", 0.02)

    def sum(self, x, y):
        return self.add("ADD", [x, y], self.result(x), "Add")


def single_layer(row: dict[str, str]) -> bytes:
    sizes = "height", "width", "input_channels", "output_channels", "kernel_height", "kernel_width"
    height, width, inputs, outputs, *kernel = (int(row[name]) for name in sizes)
    is_pruned = row["weights"] == "wav2letter"
    zeros = 0.5 if is_pruned else float(row["weights"].partition("=")[2] or 0)
    net = StandIn(is_even=not is_pruned, zeros=zeros)
    if row["operator"] == "fc":
        return net.file(net.dense(net.image(inputs), outputs))
    x = net.image(height, width, inputs)
    if row["operator"] == "add":
        return net.file(net.sum(x, net.image(height, width, inputs)))
    depth = outputs * (row["operator"] == "conv")
    return net.file(net.layer(x, depth, kernel, activation=RELU6 * (row["activation"] == "relu6")))


def wav2letter() -> bytes:
    net = StandIn(is_even=False, zeros=0.5)
    x = net.layer(net.image(1, 296, 39), 250, (1, 48), (1, 2))
    for depth, width in [*[(250, 7)] * 7, (2000, 32), (2000, 1), (29, 1)]:
        x = net.add("LEAKY_RELU", [x], net.result(x), "LeakyRelu", alpha=0.2)
        x = net.layer(x, depth, (1, width))
    return net.file(x)


def mobilenet_v2() -> bytes:
    net = StandIn(is_even=False)
    x = net.layer(net.image(224, 224, 3), 32, (3, 3), (2, 2), RELU6)
    for expansion, depth, count, stride in _MOBILENET_V2:
        for step in [stride, *[1] * (count - 1)]:
            y = net.layer(x, x.shape[3] * expansion, (1, 1), (1, 1), RELU6) if expansion > 1 else x
            y = net.layer(net.layer(y, 0, (3, 3), (step, step), RELU6), depth, (1, 1))
            x = net.sum(x, y) if y.shape == x.shape else y
    x = net.layer(x, 1280, (1, 1), (1, 1), RELU6)
    window = {"padding": 1, "strideH": 1, "strideW": 1, "filterHeight": 7, "filterWidth": 7}
    x = net.add("AVERAGE_POOL_2D", [x], net.like(x, [1, 1, 1, 1280]), "Pool2D", **window)
    return net.file(net.reshape(net.layer(x, 1001, (1, 1)), [1, 1001]))


NETWORKS = {"wav2letter_pruned_int8": wav2letter, "mobilenet_v2_1.0_224_INT8": mobilenet_v2}
