"""Each stage's instructions beside the NPU's cycles: python -m benchmarks.stages.

The stages run alone as firmware on the simulator. The detectors are those of `../shared`.
"""

import tempfile
from pathlib import Path

import numpy as np

import armsdk
from armsdk.program.interface import TensorSpec
from armsdk.program.plan import Port, Program, Quantization
from armsdk.reference.compare import sqnr_db
from armsdk.stages.fronts import SoundFront
from testkit.field_data import DETECTORS, portraits
from testkit.stage_programs import front_alone, run_on_simulator

SHARED = Path(__file__).resolve().parents[2] / "shared"
CODES = Quantization(0.1, 0, -128, 127)
HOP = "window=480,fft=512,hop=160,bands=40"
SOUNDS = {f"log-mel,{HOP}": (1, 40), f"mfcc,tensorflow,{HOP},coefficients=10": (1, 49, 10)}
FORMATS = ("rgb565", "rgb888", "yuv422", "grey")


def alone(shape: tuple[int, ...], folder: Path, **options: str) -> tuple[int, int]:
    """Its instructions, and the bytes of its code and constants."""
    front, program = front_alone(TensorSpec(shape, np.dtype(np.int8), CODES), **options)
    given = np.random.default_rng(0).integers(256, size=front.raw.shape).astype(front.raw.dtype)
    _, instructions, firmware = run_on_simulator(program, [(given,)], folder)
    weights = sum(size for area, size in firmware.memory.sizes.items() if area.kind == "weights")
    return instructions, firmware.code_bytes + weights


def accuracy(audio: str, shape: tuple[int, ...]) -> float:
    """On real speech, before quantization."""
    front, _ = front_alone(TensorSpec(shape, np.dtype(np.float32)), audio=audio)
    assert isinstance(front, SoundFront)
    speech = np.load(SHARED / "field/silero_vad_16k/calibration.npz")["input_0"] * 32768
    exact = front.spectrum.in_float64(speech.astype(np.int16))
    error = front.spectrum.as_on_device(speech.astype(np.int16)) - exact
    centred = exact - exact.mean()
    return sqnr_db(centred + error, centred)


def detector_row(name: str, folder: Path) -> str:
    (path, options), (calibration, inputs) = DETECTORS[name], portraits(SHARED)
    data = {"calibration": calibration, "inputs": inputs, "build_dir": folder / name}
    with armsdk.open_device(SHARED / path, **data, **options) as device:
        report, program = device.report, device._program
    assert report.boxes
    assert report.cpu_instructions
    boxes, camera = report.boxes, program.steps[0]
    found = f"{boxes.found} of {boxes.float_model}" if boxes.float_model else "-"
    first = Program(program.inputs, (Port(camera.outputs[0]),), (camera,), None, None)
    frame = program.inputs[0].tensor
    _, cost, _ = run_on_simulator(first, [(np.zeros(frame.shape, frame.dtype),)], folder / "stage")
    figures = f"{cost:,} | {report.npu_cycles_estimate:,} | {report.cpu_instructions - cost:,}"
    return f"| {name} | {report.verdict} | {figures} | {boxes.device} | {found} |"


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (stage := folder / "stage").mkdir()
        print("| `--audio` | Instructions for a hop | Code and constants | dB from float64 |")
        for audio, shape in SOUNDS.items():
            instructions, size = alone(shape, stage, audio=audio)
            print(f"| `{audio}` | {instructions:,} | {size:,} | {accuracy(audio, shape):.0f} |")
        print("\n| 320 x 240 to 320 x 320 RGB | Instructions for each pixel |")
        for form in FORMATS:
            instructions, _ = alone((1, 320, 320, 3), stage, camera=f"320x240,{form},stretch")
            print(f"| {form} | {instructions / 320**2:.1f} |")
        print("\n| Detector | Verdict | Camera | NPU cycles | All else | Boxes | Of float's |")
        for detector in DETECTORS:
            print(detector_row(detector, folder), flush=True)


if __name__ == "__main__":
    main()
