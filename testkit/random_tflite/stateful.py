""".tflite files with state or loops, in the forms that converters write. Each gives its net too."""

import numpy as np

from testkit.random_tflite.nets import Net

_TANH = 4
_WIDTH = 16


def variables(dtype):
    """A streaming layer, as in microWakeWord: it keeps its last inputs in a resource variable."""
    net, shape = Net(), (1, 3, _WIDTH)

    def handle():
        return net.add("VAR_HANDLE", [], net.resource(), "VarHandle", container="", sharedName="r")

    scale = net.scale(dtype, 4)
    first = net.constant(np.full(shape, 3), dtype, scale)
    net.add("ASSIGN_VARIABLE", [handle(), first], [])
    net.add("CALL_ONCE", [], [], "CallOnce", initSubgraphIndex=net.graph())
    net.inputs.append(x := net.tensor((1, 1, _WIDTH), dtype, scale, 0))
    ring = handle()
    old = net.add("READ_VARIABLE", [ring], net.like(x, shape))
    both = net.add("CONCATENATION", [old, x], net.like(x, (1, 4, _WIDTH)), "Concatenation", axis=1)
    kept = net.add("SLICE", [both, net.ints([0, 1, 0]), net.ints(shape)], net.like(x, shape))
    net.add("ASSIGN_VARIABLE", [ring, kept], [])
    return net, net.file(net.dense(net.reshape(both, (1, 4 * _WIDTH)), 32))


def lstm(dtype):
    net, is_float = Net(), dtype == "float32"
    x = net.input((1, 5, _WIDTH), dtype, reach=2)
    y = net.tensor(x.shape, dtype, None if is_float else 1 / 128, 0)
    output = net.variable(net.like(y, (1, _WIDTH)))
    cell = net.tensor((1, _WIDTH), *(("float32",) if is_float else ("int16", 2**-11)))
    fed, kept = (
        [net.weights(source, [_WIDTH, _WIDTH], per_channel=False) for _ in range(4)]
        for source in (x, y)
    )
    inputs = [x, *(w for w, _ in fed + kept), *[None] * 3, *(bias for _, bias in fed)]
    inputs += [None, None, output, net.variable(cell), *[None] * 4]
    settings = {"fusedActivationFunction": _TANH, "cellClip": 10.0}
    net.add("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, y, "UnidirectionalSequenceLSTM", **settings)
    if not is_float:
        unused = [net.tensor((0,), "float32") for _ in range(4)]
        net.set_intermediates([*unused, net.like(y, (0,))])
    return net, net.file(y)


def svdf(dtype, state_type="int16"):
    net, filters, memory = Net(), 32, 4
    x = net.input((1, _WIDTH), dtype)
    state = net.variable(net.result(x, (1, filters * memory), 8, state_type))
    features, _ = net.weights(x, [filters, _WIDTH], per_channel=False)
    limit = np.iinfo(state_type).max // 8
    times = net.constant(net.rng.integers(-limit, limit, (filters, memory)), state_type, 1 / limit)
    bias = net.constant(net.rng.integers(-99, 99, filters), "int32", times.scale * state.scale)
    inputs, y = [x, features, times, bias, state], net.result(x, (1, filters), 8)
    return net, net.file(net.add("SVDF", inputs, y, "SVDF", rank=1, fusedActivationFunction=1))


def loop(dtype, turns=3):
    """A WHILE with a counter, as Keras writes for a recurrent layer."""
    net, shape = Net(), (1, 32)
    scale = net.scale(dtype, 4)

    def ports(has_counter=True):
        net.inputs += [net.tensor((), "int32")] * has_counter + [net.tensor(shape, dtype, scale, 0)]
        return net.inputs

    counter, _ = ports()
    goes_on = net.add("LESS", [counter, net.ints(turns)], net.tensor((), "bool"))
    condition = net.graph(goes_on)
    counter, x = ports()
    counter = net.add("ADD", [counter, net.ints(1)], net.tensor((), "int32"), "Add")
    inputs = [x, *net.weights(x, [32, 32], per_channel=False)]
    body = net.graph(
        counter, net.add("FULLY_CONNECTED", inputs, net.like(x, shape), "FullyConnected")
    )
    (x,) = ports(has_counter=False)
    results = [net.tensor((), "int32"), net.like(x, shape)]
    graphs = {"condSubgraphIndex": condition, "bodySubgraphIndex": body}
    return net, net.file(net.add("WHILE", [net.ints(0), x], results, "While", **graphs)[1])
