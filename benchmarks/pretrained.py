"""Deploy pretrained networks, unedited, and write the table of benchmarks/pretrained.md.

    python -m benchmarks.pretrained [NETWORK ...] [--board BOARD] [--precision PRECISION] [--tune]

The weights come from Hugging Face. Rows that are not run again stay as they are.
"""

import argparse
import tempfile
from pathlib import Path

import armsdk
from benchmarks.networks import NETWORKS

PAGE = Path(__file__).with_suffix(".md")
BOARDS = ("corstone-300", "corstone-320")
HEADING = """# Pretrained networks

Written by `python -m benchmarks.pretrained`. Each network is loaded with its own library, is not
edited, and runs on the simulator. SQNR is that of the worst output against float, on one input of
`benchmarks/networks.py` that calibration did not see. Cycles are Vela's estimate.

| Network | Board | Precision | Result | SQNR, dB | NPU cycles | On the CPU |
| --- | --- | --- | --- | --- | --- | --- |
"""


def measure(name: str, board: str, precision: str, tune: bool) -> list[str]:
    case = NETWORKS[name]()
    with tempfile.TemporaryDirectory() as folder:
        try:
            report = armsdk.deploy_model(
                case.module,
                calibration=case.calibration,
                inputs=case.evaluation[:1],
                board=board,
                precision=precision,
                tune=tune,
                build_dir=folder,
            )
        except armsdk.ArmsdkError as error:
            return [f"Refused: {' '.join(str(error).split())}", "", "", ""]
    ratios = [output.sqnr_db for output in report.outputs if output.sqnr_db is not None]
    operators = [name.partition("::")[2] for name in report.cpu_ops if "quantize" not in name]
    return [
        " ".join([report.verdict.upper(), *report.reasons]),
        f"{min(ratios):.1f}" if ratios else "",
        f"{report.npu_cycles_estimate:,}",
        ", ".join(operators) or "nothing",
    ]


def write_row(cells: list[str]) -> None:
    """In place of the row with the same network, board and precision."""
    lines = PAGE.read_text().split("--- |\n")[1].splitlines() if PAGE.exists() else []
    key = f"| {' | '.join(cells[:3])} |"
    rows = [line for line in lines if not line.startswith(key)] + [f"| {' | '.join(cells)} |"]
    PAGE.write_text(HEADING + "".join(f"{row}\n" for row in sorted(rows)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("networks", nargs="*", metavar="NETWORK", help=", ".join(NETWORKS))
    parser.add_argument("--board", choices=BOARDS, help="both by default")
    parser.add_argument("--precision", choices=("int8", "a16w8"), default="int8")
    parser.add_argument("--tune", action="store_true")
    arguments = parser.parse_args()
    label = arguments.precision + ", tuned" * arguments.tune
    if unknown := set(arguments.networks) - NETWORKS.keys():
        parser.error(f"unknown network: {', '.join(sorted(unknown))}")
    for name in arguments.networks or NETWORKS:
        for board in [arguments.board] if arguments.board else BOARDS:
            cells = [name, board, label, *measure(name, board, arguments.precision, arguments.tune)]
            print(*cells, sep="  ", flush=True)
            write_row(cells)


if __name__ == "__main__":
    main()
