"""Deploy pretrained networks with default settings, each loaded with its own library and unedited.

    python -m benchmarks.pretrained [NETWORK ...] [--board BOARD] [--precision PRECISION]

The weights come from Hugging Face. SQNR is that of the worst output, on one input that calibration
did not see. Cycles are the timing model's.
"""

import argparse
import tempfile

import armsdk
from benchmarks.networks import NETWORKS

BOARDS = ("corstone-300", "corstone-320")
HEADINGS = ("Network", "Board", "Result", "SQNR, dB", "NPU cycles", "On the CPU")


def measure(name: str, board: str, precision: str | None) -> list[str]:
    case = NETWORKS[name]()
    with tempfile.TemporaryDirectory() as folder:
        try:
            report = armsdk.deploy_model(
                case.module,
                calibration=case.calibration,
                inputs=case.evaluation[:1],
                board=board,
                precision=precision,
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("networks", nargs="*", metavar="NETWORK", help=", ".join(NETWORKS))
    parser.add_argument("--board", choices=BOARDS, help="both by default")
    parser.add_argument("--precision", choices=("int8", "a16w8", "auto"))
    arguments = parser.parse_args()
    if unknown := set(arguments.networks) - NETWORKS.keys():
        parser.error(f"unknown network: {', '.join(sorted(unknown))}")
    print(f"| {' | '.join(HEADINGS)} |\n{'| --- ' * len(HEADINGS)}|")
    for name in arguments.networks or NETWORKS:
        for board in [arguments.board] if arguments.board else BOARDS:
            cells = [name, board, *measure(name, board, arguments.precision)]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
