"""Knows the files that armsdk wrote, in this release or an earlier one, from all others."""

import re
from pathlib import Path
from typing import Any, Literal, TypeAlias, get_args

import msgspec

from armsdk.program import packed
from armsdk.program.lowered import FAST_SCRATCH_SPEC
from armsdk.report.model import SCHEMA, Analysis, Report, Verdict
from armsdk.support.output_files import SIGNATURE
from armsdk.workflow.sources.facts import GraphFacts, ProgramFacts
from armsdk.workflow.tools.board_check import BoardReport

OutputKind: TypeAlias = Literal[
    "JSON report", "HTML report", "file of outputs", ".pte file", ".tosa file", "packed model"
]

_MOST_BYTES = 256 << 20
_PAGE_HEAD = re.compile(
    rb'\s*<!DOCTYPE html>\s*<html lang="en">\s*<head>\s*<meta charset="utf-8">\s*'
    rb'<meta name="viewport"[^>]*>\s*<title>armsdk: [^<]*</title>\s*<style>'
)


def _fields(kind: type[msgspec.Struct]) -> set[str]:
    return set(kind.__struct_fields__)


# For each kind of JSON file: the keys that every release wrote, and those that any did.
_STOPPED_RUN = {"schema", "verdict", "reasons"}
_JSON_KEYS: tuple[tuple[set[str], set[str]], ...] = (
    ({*_STOPPED_RUN, "model", "board", "npu", "outputs", "build_hash"}, _fields(Report)),
    (_STOPPED_RUN, {*_STOPPED_RUN, "blame"}),
    ({"schema", "samples", "layers", "sqnr_db", "advice"}, _fields(Analysis)),
    ({"schema", "npu", "inputs", "outputs", "delegates"}, _fields(ProgramFacts)),
    ({"schema", "npu", "inputs", "outputs", "delegates"}, _fields(GraphFacts)),
    ({"schema", "armsdk", "assumptions", "serial_log"}, _fields(BoardReport)),
)
# Those of `boards` and `doctor`, by their keys: which one holds the list, and what its items have.
_JSON_LISTS = {
    frozenset({"schema", "boards"}): ("boards", {"name", "cpu", "npu", "memory_modes", "memory"}),
    frozenset({"schema", "ok", "checks"}): ("checks", {"name", "ok", "required", "detail"}),
}


def is_earlier_output(path: Path, kind: OutputKind) -> bool:
    """An empty file counts too, since nothing is lost with it."""
    with path.open("rb") as file:
        data = file.read(_MOST_BYTES)
        file.seek(max(0, path.stat().st_size - len(SIGNATURE)))
        is_signed = file.read() == SIGNATURE
    match kind:
        case _ if not data.strip():
            return True
        case "JSON report":
            return _is_our_json(data)
        case "HTML report":
            return bool(_PAGE_HEAD.match(data))
        case "file of outputs":
            return is_signed and data.startswith(b"PK")
        case "packed model":
            return data.startswith(packed.MAGIC)
        case ".tosa file":
            return is_signed and data[4:8] == b"TOSA"
    return _is_our_pte(data) or (is_signed and data[4:6] == b"ET")


def signed(data: bytes) -> bytes:
    """A .pte or .tosa file. The readers of both ignore what follows the data."""
    return data if _is_our_pte(data) else data + SIGNATURE


def _is_our_pte(data: bytes) -> bool:
    return data[4:6] == b"ET" and FAST_SCRATCH_SPEC.encode() in data


def _is_our_json(data: bytes) -> bool:
    try:
        found = msgspec.json.decode(data, type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError, UnicodeDecodeError):
        return False
    if found.get("schema") != SCHEMA or found.get("verdict", "pass") not in get_args(Verdict):
        return False
    if listing := _JSON_LISTS.get(frozenset(found)):
        items = found[listing[0]]
        return (
            isinstance(items, list)
            and bool(items)
            and all(isinstance(item, dict) and item.keys() >= listing[1] for item in items)
        )
    return any(always <= found.keys() <= ever for always, ever in _JSON_KEYS)
