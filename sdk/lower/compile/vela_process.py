"""One run of Vela's native core, as a script: a crash or a hang here ends only this process.

It imports nothing of armsdk, nor NumPy, so that it starts in milliseconds. The request arrives on
standard input and the reply leaves on standard output, both marshalled.
"""

import marshal
import os
import sys


def _cycles_by_operator(database: object) -> dict[int, int]:
    """Add up the estimates by the index of the source operator; -1 holds those that have none."""

    def rows(name: str) -> list[dict[str, str]]:
        table = database.tables.get(name)  # type: ignore[attr-defined]
        return [dict(zip(table.header, row, strict=False)) for row in table.data] if table else []

    indices = {row["id"]: int(row["ext_key"]) for row in rows("source")}
    cycles: dict[int, int] = {}
    for row in rows("perf"):
        index = indices.get(row["source_id"], -1)
        cycles[index] = cycles.get(index, 0) + int(row["op_cycles"])
    return cycles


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
            "operator_cycles": _cycles_by_operator(model.opt_database),
        }
        marshal.dump(result, reply)


if __name__ == "__main__":
    main()
