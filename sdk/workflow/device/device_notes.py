"""What a reader of the report must know about the device that gave its figures."""

from msgspec.structs import replace

from armsdk.boards import StandIn
from armsdk.report.model import Report
from armsdk.workflow.device.target import Target


def with_device_notes(report: Report, target: Target) -> Report:
    board = target.firmware.board
    if isinstance(board, StandIn):
        note = (
            f"This ran the command streams for {board.name} on the simulated NPU, with memories of "
            "its sizes at the simulator's addresses. Nothing else of the board was simulated."
        )
        return replace(report, notes=(*report.notes, note))
    if report.npu_cycles_measured is None or not (board.fvp or board.npu.timing_adapters):
        return report
    facts = target.connection.facts()
    if facts and facts.timing_adapters_are_set:
        return report
    cause = "did not take their settings" if board.npu.timing_adapters else "were not set"
    warning = (
        f"The timing adapters {cause}. On Arm's FVPs and FPGA images, the measured cycles are then "
        "those of faster memory than the estimate assumes. See timing_adapters in the board file."
    )
    return replace(report, notes=(warning, *report.notes), warnings=(warning, *report.warnings))
