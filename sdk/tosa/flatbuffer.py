"""Graphs to and from the bytes of a .tosa file."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import flatbuffers
import numpy as np
from tosa import (
    OpLocation,
    SoftwareVersion,
    TosaBasicBlock,
    TosaGraph,
    TosaOperator,
    TosaRegion,
    TosaShape,
    TosaTensor,
    Version,
)
from tosa.Op import Op

from armsdk.errors import InputError
from armsdk.tosa.encoding import (
    decode_attributes,
    decode_elements,
    encode_attributes,
    encode_elements,
)
from armsdk.tosa.graph import DType, Graph, Operator, Value

_IDENTIFIER = b"TOSA"
_SERIALIZER_VERSION = (2026, 5, 0)  # The release of tosa-tools whose encoding this follows.
_KINDS = {code: name for name, code in vars(Op).items() if name.isupper()}


def read_graph(data: bytes) -> Graph:
    if data[4:8] != _IDENTIFIER:
        raise InputError("The graph is not a TOSA flatbuffer.")
    root = TosaGraph.TosaGraph.GetRootAs(data)
    regions = _items(root, "Regions")
    main, *branches = (_read_block(block) for r in regions for block in _items(r, "Blocks"))
    stored = root.Version()
    version = (stored._Major(), stored._Minor(), stored._Patch(), bool(stored._Draft()))
    return replace(main, branches=tuple(branches), version=version)


def operator_count(data: bytes) -> int:
    """Of the main graph, with its constants."""
    return int(TosaGraph.TosaGraph.GetRootAs(data).Regions(0).Blocks(0).OperatorsLength())


def _items(table: Any, field: str) -> list[Any]:
    item = getattr(table, field)
    return [item(index) for index in range(getattr(table, f"{field}Length")())]


def _read_value(table: Any, dtype: DType, shape: tuple[int, ...]) -> Value:
    data = None
    if table.DataLength():
        data = decode_elements(table.DataAsNumpy(), dtype, math.prod(shape)).reshape(shape)
    elif dtype is DType.SHAPE and shape == (0,):
        data = np.zeros(0, dtype.numpy)
    return Value(dtype, shape, data, table.Name().decode())


def _read_block(block: Any) -> Graph:
    values = {}
    for table in _items(block, "Tensors"):
        if table.Variable() or table.Type() not in tuple(DType):
            raise InputError(f"The TOSA tensor {table.Name().decode()} is of an unsupported kind.")
        shape = tuple(table.ShapeAsNumpy().tolist()) if table.ShapeLength() else ()
        values[table.Name()] = _read_value(table, DType(table.Type()), shape)
    for table in _items(block, "Shapes"):
        values[table.Name()] = _read_value(table, DType.SHAPE, (table.Rank(),))

    def named(table: Any, field: str) -> tuple[Value, ...]:
        return tuple(values[name] for name in _items(table, field))

    operators = []
    for table in _items(block, "Operators"):
        kind = _KINDS[table.Op()]
        if kind not in ("CONST", "CONST_SHAPE"):
            outputs = named(table, "Outputs")
            attributes = decode_attributes(kind, table.Attribute(), outputs[0].dtype)
            location = table.Location()
            module = (location.Text() or b"").decode() if location else ""
            operators.append(Operator(kind, named(table, "Inputs"), outputs, attributes, module))
    inputs, outputs = named(block, "Inputs"), named(block, "Outputs")
    return Graph(inputs, outputs, tuple(operators), block.Name().decode())


def write_graph(graph: Graph) -> bytes:
    """Serialize a graph. The file's operators are one for each constant, then the graph's own."""
    builder = flatbuffers.Builder(1024)
    regions = []
    for block in (graph, *graph.branches):
        name = builder.CreateString(block.name)
        blocks = _vector(builder, [_write_block(builder, block, name)])
        regions.append(_table(builder, TosaRegion, Name=name, Blocks=blocks))
    major, minor, patch, draft = graph.version
    version = _table(builder, Version, _Major=major, _Minor=minor, _Patch=patch, _Draft=draft)
    year, month, micro = _SERIALIZER_VERSION
    suffix = builder.CreateString("")
    software = _table(
        builder, SoftwareVersion, _Major=year, _Minor=month, _Micro=micro, _Modifier=suffix
    )
    listed = _vector(builder, regions)
    root = _table(builder, TosaGraph, Version=version, Regions=listed, SoftwareVersion=software)
    builder.Finish(root, file_identifier=_IDENTIFIER)
    return bytes(builder.Output())


def _table(builder: flatbuffers.Builder, schema: Any, **fields: int | None) -> int:
    schema.Start(builder)
    for field, value in fields.items():
        if value is not None:
            getattr(schema, f"Add{field}")(builder, value)
    return int(schema.End(builder))


def _vector(builder: flatbuffers.Builder, offsets: Sequence[int]) -> int:
    builder.StartVector(4, len(offsets), 4)
    for offset in reversed(offsets):
        builder.PrependUOffsetTRelative(offset)
    return int(builder.EndVector())


def _write_value(builder: flatbuffers.Builder, value: Value, name: int) -> int:
    data = None
    if value.data is not None:
        builder.Prep(8, 0)  # Readers use the elements in place.
        data = builder.CreateByteVector(encode_elements(value.data, value.dtype))
    if value.dtype is DType.SHAPE:
        return _table(builder, TosaShape, Name=name, Rank=value.count, Data=data)
    shape = builder.CreateNumpyVector(np.array(value.shape, np.int32))
    return _table(builder, TosaTensor, Name=name, Shape=shape, Type=value.dtype, Data=data)


def _write_block(builder: flatbuffers.Builder, graph: Graph, name: int) -> int:
    names: dict[Value, int] = {}
    taken = {""}
    for value in dict.fromkeys((*graph.inputs, *graph.constants, *graph.producers)):
        text = value.name
        while text in taken:
            text = f"{text or 'value'}_{len(names)}"
        taken.add(text)
        names[value] = builder.CreateString(text)

    def named(values: Sequence[Value]) -> int:
        return _vector(builder, [names[value] for value in values])

    def write_operator(operator: Operator) -> int:
        attribute_type, attribute = encode_attributes(builder, operator)
        location = None
        if operator.module:
            location = _table(builder, OpLocation, Text=builder.CreateString(operator.module))
        return _table(
            builder,
            TosaOperator,
            Op=getattr(Op, operator.kind),
            AttributeType=attribute_type,
            Attribute=attribute,
            Inputs=named(operator.inputs),
            Outputs=named(operator.outputs),
            Location=location,
        )

    definitions = [
        Operator("CONST_SHAPE" if value.dtype is DType.SHAPE else "CONST", (), (value,))
        for value in graph.constants
    ]
    operators = [write_operator(operator) for operator in (*definitions, *graph.operators)]
    tables = {value: _write_value(builder, value, text) for value, text in names.items()}
    return _table(
        builder,
        TosaBasicBlock,
        Name=name,
        Operators=_vector(builder, operators),
        Tensors=_vector(builder, [t for v, t in tables.items() if v.dtype is not DType.SHAPE]),
        Shapes=_vector(builder, [t for v, t in tables.items() if v.dtype is DType.SHAPE]),
        Inputs=named(graph.inputs),
        Outputs=named(graph.outputs),
    )
