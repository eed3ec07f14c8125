"""Patterns that Vela merges into one NPU operation wrongly."""

from armsdk.tosa import Builder, DType, Graph, Operator, Rounding, Value, constant

_MOVEMENTS = ("IDENTITY", "RESHAPE", "REVERSE", "SLICE", "TILE", "TRANSPOSE")
_ACTIVATIONS = ("CLAMP", "TABLE")

# The one scale that an Ethos-U55 can give a 16-bit operand while it rescales the other.
_FIXED_OPERAND_SCALE = 1 << 14
_LARGEST_SHIFT = 62


def activate_before_moving(graph: Graph, operator: Operator, builder: Builder) -> Value | None:
    """An NPU operation has one activation, but Vela gives it a second if a movement lies between.

    Side by side, two activations are kept apart.
    """
    steps = _activation(graph, operator)
    if not steps:
        return None
    value = steps[0].inputs[0]
    movements: list[Operator] = []
    while (source := graph.producers.get(value)) and source.kind in _MOVEMENTS:
        movements.insert(0, source)
        value = source.inputs[0]
    if not (movements and source and _activation(graph, source)):
        return None
    for step in steps:
        value = builder.copy(step, value, shape=value.shape)
    for movement in movements:
        value = builder.copy(movement, value, dtype=value.dtype)
    return value


def _activation(graph: Graph, last: Operator) -> list[Operator]:
    """The operators that end in `last` and make one activation. A 16-bit table takes two."""
    source = graph.producers.get(last.inputs[0]) if last.inputs else None
    if source and _table_rescale(graph, source) is last:
        return [source, last]
    return [last] if last.kind in _ACTIVATIONS and not _table_rescale(graph, last) else []


def _table_rescale(graph: Graph, table: Operator) -> Operator | None:
    """The RESCALE that narrows the 32-bit result of a 16-bit table."""
    if table.kind != "TABLE" or table.output.dtype is not DType.INT32:
        return None
    reader = graph.only_consumer(table.output)
    is_rescale = reader and reader.kind == "RESCALE" and not reader.attributes["per_channel"]
    return reader if is_rescale else None


def separate_operand_scales(graph: Graph, operator: Operator, builder: Builder) -> Value | None:
    """For Ethos-U55 and U65, Vela takes any two small whole scales into an add, and drops one."""
    total = graph.producers.get(operator.inputs[0]) if operator.kind == "RESCALE" else None
    if not total or total.kind not in ("ADD", "SUB"):
        return None
    sources = [source for value in total.inputs if (source := graph.producers.get(value))]
    scales = [scale for source in sources if (scale := _whole_scale(source))]
    if len(scales) != 2 or scales[0] == scales[1] or max(scales) == _FIXED_OPERAND_SCALE:
        return None

    # If the larger scale can become the fixed one, the add is still a single operation.
    gain, remainder = divmod(_FIXED_OPERAND_SCALE, max(scales))
    _, multiplier, shift, *zero_points = operator.inputs
    shifts = [amount + gain.bit_length() - 1 for amount in shift.integers]
    if (
        not remainder
        and all(source.inputs[0].dtype is DType.INT16 for source in sources)
        and operator.attributes["rounding_mode"] == Rounding.SINGLE
        and max(shifts) <= _LARGEST_SHIFT
    ):
        left, right = (_widen(builder, s, k * gain) for s, k in zip(sources, scales, strict=True))
        operands = [builder.binary(total.kind, left, right), multiplier]
        operands += [constant(shifts, DType.INT8), *zero_points]
        return builder.add("RESCALE", operands, operator.output.dtype, **operator.attributes)

    # Vela does not merge a multiplication into an add.
    left = _widen(builder, sources[0], 1)
    left = builder.multiply(left, builder.scalar(scales[0], like=left))
    return builder.copy(operator, builder.binary(total.kind, left, total.inputs[1]))


def _whole_scale(rescale: Operator) -> int | None:
    """The factor by which an operator widens a value to int32, if that is a 16-bit whole number."""
    if rescale.kind != "RESCALE" or rescale.inputs[0].dtype.bits > 16:
        return None
    if rescale.attributes["per_channel"] or rescale.attributes["input_unsigned"]:
        return None
    scale, remainder = divmod(rescale.inputs[1].integers[0], 1 << rescale.inputs[2].integers[0])
    return scale if not remainder and scale <= DType.INT16.maximum else None


def _widen(builder: Builder, rescale: Operator, scale: int) -> Value:
    value, zero_point = rescale.inputs[0], rescale.inputs[3].integers[0]
    shift = 31 - scale.bit_length()
    return builder.rescale(value, DType.INT32, scale << shift, shift, zero_point)
