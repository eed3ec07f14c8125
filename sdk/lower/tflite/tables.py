"""Gives a stream LiteRT's own 8-bit tables.

Vela fills a table in double and LiteRT in float32, so now and then they round an entry apart.
"""

from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from armsdk.program.plan import Array
from armsdk.reference.litert import run_litert
from armsdk.tflite.flatbuffer import write_tflite
from armsdk.tflite.graph import Graph, Operator

_TABULATED = ("ELU", "EXP", "GELU", "LOG", "LOGISTIC", "SQRT", "TANH")
_ENTRIES = 256
_ALIGNMENT = 16
_MOST_TIES = 4


def litert_tables(graph: Graph) -> list[Array]:
    return [
        _table(operator)
        for operator in graph.operators
        if operator.kind in _TABULATED
        and operator.output.grid
        and operator.output.dtype.itemsize == 1
    ]


def _table(operator: Operator) -> Array:
    x, y = (replace(tensor, shape=(_ENTRIES,)) for tensor in (*operator.operands, operator.output))
    model = write_tflite(Graph((x,), (y,), (replace(operator, inputs=(x,), outputs=(y,)),)))
    codes = np.iinfo(x.dtype).min + np.arange(_ENTRIES)
    return run_litert(model, [codes.astype(x.dtype)])[0]


def with_tables(constants: bytes, tables: list[Array]) -> bytes:
    """Put each table in place of what is nearly that table, and not exactly another."""
    wanted = {table.tobytes() for table in tables}
    result = bytearray(constants)
    for table in tables:
        if table.tobytes() in constants or len(constants) < _ENTRIES:
            continue
        windows = sliding_window_view(np.frombuffer(constants, table.dtype), _ENTRIES)[::_ALIGNMENT]
        for row in np.flatnonzero((windows != table).sum(axis=1) <= _MOST_TIES):
            is_near = np.abs(windows[row].astype(int) - table).max() <= 1
            if is_near and windows[row].tobytes() not in wanted:
                result[row * _ALIGNMENT : row * _ALIGNMENT + _ENTRIES] = table.tobytes()
    return bytes(result)
