"""Takes reshapes out of the places where they cost a pass over memory."""

from collections.abc import Iterator

from armsdk.lower.compile.speed_rewrites.layers import ConvLayer
from armsdk.lower.compile.speed_rewrites.pointwise import (
    narrows_sums,
    pointwise_operands,
    regions,
)
from armsdk.tosa import Builder, DType, Graph, Operator, Value, rewrite

Shape = tuple[int, ...]

_ACTIVATIONS = ("CLAMP", "TABLE")
_LAYOUT_CHANGES = ("RESHAPE", "TRANSPOSE")
_FEWEST_CHANNELS = 16  # Elementwise operations take this many at once.


def tidy_reshapes(graph: Graph) -> Graph:
    return _avoid_copies(_hoist_activations(rewrite(graph, _batch_as_map)))


def _batch_as_map(graph: Graph, operator: Operator, builder: Builder) -> Value | None:
    """Vela does this too, but only to the layer, which then has another shape than what follows."""
    layer = ConvLayer.ending_at(graph, operator)
    if not layer or not layer.is_pointwise or layer.input.shape[0] == 1:
        return None
    depth = layer.input.shape[3]
    pixels = layer.input.count // depth
    # Blocks are up to four pixels high and wide.
    height = next(rows for rows in (4, 2, 1) if pixels % (rows * rows) == 0)
    flat = builder.reshape(layer.input, (1, height, pixels // height, depth))
    return builder.reshape(layer.build(builder, flat, layer.weights), layer.output.shape)


def _hoist_activations(graph: Graph) -> Graph:
    """The output stage applies a table or a clamp for nothing, unless the layout changes first."""
    while (hoisted := rewrite(graph, _hoist)) is not graph:
        graph = hoisted
    return graph


def _hoist(graph: Graph, operator: Operator, builder: Builder) -> Value | None:
    if operator.kind not in _ACTIVATIONS or operator.output.dtype is DType.INT32:
        return None
    value = operator.inputs[0]
    moves: list[Operator] = []
    while graph.only_consumer(value) and (producer := graph.producers.get(value)):
        if producer.kind == "RESCALE" and moves and pointwise_operands(operator):
            result = builder.copy(operator, value, shape=value.shape)
            for move in reversed(moves):
                result = builder.copy(move, result)
            return result
        if producer.kind not in _LAYOUT_CHANGES:
            break
        value = producer.inputs[0]
        moves.append(producer)
    return None


def _avoid_copies(graph: Graph) -> Graph:
    """Vela copies a tensor that is read in two shapes, as by a layer and the skip round it.

    Elementwise arithmetic runs as well in any shape, so it takes that of the layer.
    """
    tidied = _tidy(graph)
    shapes = {operator: shape for region, shape in _better_shapes(tidied) for operator in region}

    def reshape(block: Graph, operator: Operator, builder: Builder) -> Value | None:
        if (shape := shapes.get(operator)) is None:
            return None
        tensors = [
            builder.reshape(value, shape if value.count > 1 else [1] * len(shape))
            for value in pointwise_operands(operator)
        ]
        operands = [*tensors, *operator.inputs[len(tensors) :]]
        output = operator.output
        result = builder.add(operator.kind, operands, output.dtype, shape, **operator.attributes)
        return builder.reshape(result, output.shape)

    return min(graph, tidied, _tidy(rewrite(tidied, reshape)), key=_copied_elements)


def _copied_elements(graph: Graph) -> int:
    """A slice, too, is read in place only in its own shape."""
    sources = (operator.inputs[0] for operator in graph.operators if operator.kind == "RESHAPE")
    slices = {operator.output for operator in graph.operators if operator.kind == "SLICE"}
    return sum(v.count for v in sources if len(graph.consumers[v]) > 1 or v in slices)


def _better_shapes(graph: Graph) -> Iterator[tuple[set[Operator], Shape]]:
    def operands(operator: Operator) -> tuple[Value, ...]:
        tensors = () if narrows_sums(graph, operator) else pointwise_operands(operator)
        broadcasts = any(value.count not in (1, operator.output.count) for value in tensors)
        return () if broadcasts else tensors

    positions = {operator: position for position, operator in enumerate(graph.operators)}
    for region in regions(graph, operands):
        members = sorted(region, key=positions.__getitem__)
        count = max(operator.output.count for operator in members)
        touched = [value for op in members for value in (*operands(op), op.output)]
        families = (_views(graph, value) for value in touched if value.count == count)
        wanted = (
            view.shape
            for views in families
            if len(views) > 1 and not graph.only_consumer(views[0])
            for view in views
            if view.shape[-1:] >= (_FEWEST_CHANNELS,)
            if any(reader.kind == "CONV2D" for reader in graph.consumers.get(view, []))
        )
        if shape := next(wanted, None):
            yield {operator for operator in members if operator.output.count == count}, shape


def _views(graph: Graph, value: Value) -> list[Value]:
    """The tensor that a value is a reshape of, which may be itself, and then all its reshapes."""
    producer = graph.producers.get(value)
    source = producer.inputs[0] if producer and producer.kind == "RESHAPE" else value
    readers = graph.consumers.get(source, [])
    return [source, *(reader.output for reader in readers if reader.kind == "RESHAPE")]


def _tidy(graph: Graph) -> Graph:
    while (tidied := rewrite(graph, _merge)) is not graph:
        graph = tidied
    return graph


def _merge(graph: Graph, operator: Operator, builder: Builder) -> Value | None:
    """Reshape a tensor in one step, and to each shape only once."""
    if operator.kind != "RESHAPE":
        return None
    source, shape = operator.inputs[0], operator.output.shape
    producer = graph.producers.get(source)
    if producer and producer.kind == "RESHAPE":
        return builder.reshape(producer.inputs[0], shape)
    first = next(view for view in _views(graph, source) if view.shape == shape)
    return None if first is operator.output or operator.output in graph.outputs else first
