"""Firmware running on a target, taking and giving tensors in the model's own form."""

from collections.abc import Sequence
from pathlib import Path

from armsdk.deploy import Inference, RefusedDataError, RunnerSettings, connect
from armsdk.generate import Firmware
from armsdk.program.interface import from_device, to_device
from armsdk.program.plan import Sample, method_of


class Target:
    def __init__(self, firmware: Firmware, settings: RunnerSettings, log: Path) -> None:
        self.firmware = firmware
        self.settings = settings
        self.log = log
        self.last_inference: Inference | None = None
        self.latest: dict[str, Inference] = {}  # Of each method.
        self.is_usable = True
        self.connection = connect(firmware, settings, log)

    def run(self, sample: Sample, events: Sequence[int] = ()) -> Sample:
        """With `events`, the firmware also counts these by layer."""
        method = method_of(sample)
        program = self.firmware.program.only(method)
        inputs = [
            port.tensor.to_bytes(to_device(port, array))
            for port, array in zip(program.inputs, sample, strict=True)
        ]
        try:
            self.last_inference = self.latest[method] = self.connection.infer(
                inputs, events, method
            )
        except RefusedDataError:
            raise  # The firmware ran nothing, and is ready for other inputs.
        except BaseException:
            self.close()  # After a fault or an interrupt, nothing is known of its state.
            raise
        return tuple(
            from_device(port, port.tensor.from_bytes(data))
            for port, data in zip(program.outputs, self.last_inference.outputs, strict=True)
        )

    def run_all(self, recordings: Sequence[Sequence[Sample]]) -> list[Sample]:
        """Each from the model's first state."""
        outputs: list[Sample] = []
        for recording in recordings:
            self.reset()
            outputs += map(self.run, recording)
        return outputs

    def reset(self) -> None:
        if self.firmware.program.has_state and self.is_usable:
            self.connection.reset()

    def close(self) -> None:
        self.is_usable = False
        self.connection.close()
