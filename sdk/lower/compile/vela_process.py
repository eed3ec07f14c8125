"""One run of Vela's native core, as a script: a crash or a hang here ends only this process.

It imports nothing of armsdk, nor NumPy, so that it starts in milliseconds. The request arrives on
standard input and the reply leaves on standard output, both marshalled.
"""

import marshal
import os
import sys


def _rows(database: object, name: str) -> list[dict[str, str]]:
    table = database.tables.get(name)  # type: ignore[attr-defined]
    return [dict(zip(table.header, row, strict=False)) for row in table.data] if table else []


def _source_indices(database: object) -> dict[str, int]:
    return {row["id"]: int(row["ext_key"]) for row in _rows(database, "source")}


def _usage_by_operator(database: object) -> dict[int, int]:
    indices = _source_indices(database)
    usage: dict[int, int] = {}
    for row in _rows(database, "perf"):
        index = indices.get(row["source_id"], -1)
        usage[index] = max(usage.get(index, 0), int(row["staging_usage"]))
    return usage


def _operators_by_offset(database: object) -> dict[int, int]:
    indices = _source_indices(database)
    sources = {row["id"]: indices.get(row["source_id"], -1) for row in _rows(database, "optimised")}
    queue = _rows(database, "queue")
    return {int(row["offset"]): sources.get(row["optimised_id"], -1) for row in queue}


def main() -> None:
    search_path, arguments = marshal.loads(sys.stdin.buffer.read())
    sys.path.extend(search_path)
    from ethosu import regor

    reply = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # The core logs to standard output.
    try:
        model = regor.compile(*arguments, verbose=True)
    except (RuntimeError, ValueError) as error:
        sys.exit(str(error))
    inputs, outputs = (
        [(t.region, t.address, tuple(t.shape), t.element_size) for t in tensors]
        for tensors in (model.inputs, model.outputs)
    )
    with reply:
        result = {
            "payload": model.command_stream,
            "constants": model.read_only.data,
            "scratch": (model.scratch.region, model.scratch.size),
            "fast_scratch": (model.scratch_fast.region, model.scratch_fast.size),
            "inputs": inputs,
            "outputs": outputs,
            "cycles": model.perf_report.totalCycles,
            "operator_usage": _usage_by_operator(model.opt_database),
            "operators_by_offset": _operators_by_offset(model.opt_database),
        }
        marshal.dump(result, reply)


if __name__ == "__main__":
    main()
