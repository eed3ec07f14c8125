"""Runs kernels as firmware on the simulator."""

from armsdk.boards import load_board
from armsdk.deploy import SimSettings, connect
from armsdk.generate import build_firmware
from armsdk.program.plan import Port, Program


def program_of(calls, inputs=()):
    outputs = tuple(Port(tensor) for call in calls for tensor in call.outputs)
    return Program(tuple(map(Port, inputs)), outputs, tuple(calls), None, None)


def start(program, folder, board="corstone-320", **options):
    log = folder / "log.txt"
    firmware = build_firmware(program, load_board(board).for_runner("sim"), folder, log, **options)
    return connect(firmware, SimSettings(), log)


def run_on_device(cases, folder, board="corstone-320"):
    """Give the output bytes of each case, from one image."""
    with start(program_of([case.call for case in cases]), folder, board) as device:
        outputs = iter(device.infer([]).outputs)
    return [[next(outputs) for _ in case.call.outputs] for case in cases]
