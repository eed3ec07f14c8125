"""Data movements that Vela loses or refuses."""

from armsdk.tosa import Builder, DType, Graph, Operator, Value

_COPYABLE = (DType.BOOL, DType.INT8, DType.INT16, DType.INT32)


def copy_slices(graph: Graph, operator: Operator, builder: Builder) -> Value | None:
    """Vela leaves a slice to its reader, and some readers lose it or read past it as padding."""
    if operator.kind != "SLICE":
        return None
    is_batched = operator.output.shape[0] > 1
    for reader in graph.consumers.get(operator.output, []):
        widens = reader.kind == "RESCALE" and reader.output.dtype is DType.INT32
        if widens or (is_batched and any(reader.attributes.get("pad", ()))):
            return copy_result(graph, operator, builder)
    return None


def copy_pieces(graph: Graph, operator: Operator, builder: Builder) -> Value | None:
    """Vela repeats a RESCALE for each piece of a joined tensor, and forgets where the piece is."""
    if operator.kind not in ("CONCAT", "PAD", "TILE"):
        return None
    reader = graph.only_consumer(operator.output)
    while reader and reader.kind == "RESHAPE":
        reader = graph.only_consumer(reader.output)
    return copy_result(graph, operator, builder) if reader and reader.kind == "RESCALE" else None


def copy_cached_factor(graph: Graph, operator: Operator, builder: Builder) -> Value | None:
    """Vela loses an output, such as a cache of keys, that a product reads transposed."""
    if operator.kind != "TRANSPOSE":
        return None
    writer = graph.producers.get(operator.inputs[0])
    while writer and writer.kind == "RESHAPE":
        writer = graph.producers.get(writer.inputs[0])
    if not writer or writer.kind != "SCATTER":
        return None
    return builder.copy(operator, _copied(builder, operator.inputs[0]))


def copy_result(graph: Graph, operator: Operator, builder: Builder) -> Value | None:
    """Follow an operator with one that changes nothing, and that Vela does not see through."""
    if len(operator.outputs) > 1 or operator.output.dtype not in _COPYABLE:
        return None
    return _copied(builder, builder.copy(operator, operator.inputs[0]))


def copy_operand(graph: Graph, operator: Operator, builder: Builder) -> Value | None:
    """Vela lets a reshape share its operand's memory, and can lose it for the other readers."""
    if operator.kind != "RESHAPE" or operator.output.dtype not in _COPYABLE:
        return None
    return builder.copy(operator, _copied(builder, operator.inputs[0]))


def copy_selected_operands(graph: Graph, operator: Operator, builder: Builder) -> Value | None:
    """The usual case of that: the other reader is a SELECT."""
    if operator.kind != "RESHAPE":
        return None
    is_selected = any(reader.kind == "SELECT" for reader in graph.consumers[operator.inputs[0]])
    return copy_operand(graph, operator, builder) if is_selected else None


def _copied(builder: Builder, value: Value) -> Value:
    dtype = value.dtype
    if dtype is DType.BOOL:
        return builder.binary("LOGICAL_AND", value, 1)
    if dtype is DType.INT32:
        return builder.binary("MAXIMUM", value, dtype.minimum)
    return builder.add("CLAMP", [value], min_val=dtype.minimum, max_val=dtype.maximum)


def reverse_as_width(graph: Graph, operator: Operator, builder: Builder) -> Value | None:
    """Ethos-U55 and U65 cannot reverse channels, so view them as the width of one channel."""
    if operator.kind != "REVERSE" or operator.attributes["axis"] != len(operator.output.shape) - 1:
        return None
    (value,) = operator.inputs
    rows = builder.reshape(value, (1, value.count // value.shape[-1], value.shape[-1], 1))
    return builder.reshape(builder.add("REVERSE", [rows], axis=2), value.shape)
