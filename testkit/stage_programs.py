"""Programs that hold one stage and no model, and a way to run them on the simulator."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from armsdk.boards import load_board
from armsdk.data.preparation import Preparation
from armsdk.data.sensors import front_for
from armsdk.deploy import SimSettings, connect
from armsdk.generate import Firmware, build_firmware
from armsdk.program.builder import StepBuilder
from armsdk.program.interface import TensorSpec
from armsdk.program.plan import Port, Program, Sample
from armsdk.spec.option import read_options
from armsdk.stages.fronts import Front


def passing_through(specs: Sequence[TensorSpec]) -> Program:
    """Its outputs are its inputs."""
    steps = StepBuilder()
    ports = tuple(
        Port(steps.new(x.shape, x.dtype), x.quantization, in_codes=bool(x.quantization))
        for x in specs
    )
    return Program(ports, ports, (), None, None)


def front_alone(spec: TensorSpec, **options: Any) -> tuple[Front, Program]:
    front = front_for([spec], read_options(Preparation, options), has_state=False)
    assert front
    return front, front.attached(passing_through([spec]))


def run_on_simulator(
    program: Program, samples: Sequence[Sample], folder: Path
) -> tuple[list[Sample], int, Firmware]:
    """Also gives the instructions of the last sample."""
    log, results, instructions = folder / "log.txt", [], 0
    firmware = build_firmware(program, load_board("corstone-320").for_runner("sim"), folder, log)
    with connect(firmware, SimSettings(), log) as device:
        for sample in samples:
            inference = device.infer([np.ascontiguousarray(array).tobytes() for array in sample])
            pairs = zip(program.outputs, inference.outputs, strict=True)
            results.append(tuple(port.tensor.from_bytes(data) for port, data in pairs))
            instructions = inference.cpu_instructions or 0
    return results, instructions, firmware
