"""Writes the results of a run of the operator suite into benchmarks/operators.md."""

import re
from collections import defaultdict

BOARDS = {"corstone-300": "Ethos-U55", "corstone-320": "Ethos-U85"}
_SECTION = re.compile(r"(?<=<!-- results -->\n).*(?=<!-- end of results -->)", re.DOTALL)


def place(result):
    if result.problem:
        return "unsupported"
    return "NPU" if result.delegates and not result.cpu_ops else "CPU"


def summary(results):
    passed = [result for result in results if not result.problem]
    on_npu = sum(place(result) == "NPU" for result in results)
    exact = sum(not result.to_float.missed for result in passed)
    rounded = sum(not result.is_outside_tolerance for result in passed) - exact
    return (
        f"{len(passed)} of {len(results)} cases deploy and pass, {on_npu} of them wholly on the "
        f"NPU.\n{exact} are also within their tolerances of float, and {rounded} more once the "
        f"float model is given the rounded inputs.\nThe other {len(passed) - exact - rounded} miss "
        "that too, for some of their values."
    )


def table(results):
    places = defaultdict(set)
    for result in results:
        places[result.case.operator, result.case.board].add(place(result))
    rows = [["Operator test", *BOARDS.values()], ["---"] * (1 + len(BOARDS))]
    for operator in sorted({result.case.operator for result in results}):
        cells = [", ".join(sorted(places[operator, board])) or "no case" for board in BOARDS]
        rows.append([f"`{operator}`", *cells])
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def update_page(page, results):
    section = f"{summary(results)}\n\n{table(results)}"
    page.write_text(_SECTION.sub(lambda _: section, page.read_text()))
