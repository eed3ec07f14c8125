"""Reads the published runs, and compiles each one's stream again with the Vela that made it."""

import csv
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from armsdk.boards.timing import MemoryTimings, Timing
from armsdk.program.stream import Stream
from armsdk.spec.npu import MemoryMode
from armsdk.support.digest import digest
from armsdk.tflite.compiled import compiled_program
from armsdk.tflite.flatbuffer import read_tflite
from benchmarks.measured import stand_ins

FOLDER = Path(__file__).resolve().parents[3] / "shared" / "measured"
LAYERS = "single layers"
_STREAMS = Path("build/measured")
_REGISTERS = "maxr", "maxw", "maxrw", "rlatency", "wlatency", "pulse_on", "pulse_off", "bwcap"
# The study's totals are rounded up to thousands, and this is what its driver adds to them.
_ROUNDING, _DRIVER = 1000, 68

Row = dict[str, str]


@dataclass(frozen=True)
class Run:
    network: str
    row: Row
    stream: Stream
    vela_cycles: int

    @property
    def cycles(self) -> int:
        total = self.row["total_cycles"]
        return int(self.row["active_cycles"] or int(total) - _DRIVER - _ROUNDING // 2)

    @property
    def mode(self) -> MemoryMode:
        is_moved = "moved to SRAM" in self.row["note"]
        return MemoryMode.SHARED_SRAM if is_moved else MemoryMode(self.row["memory_mode"])

    @property
    def timings(self) -> MemoryTimings:
        adapters = {row["name"]: row for row in _rows("timing_adapters")}
        changes = dict(change.split("=") for change in self.row["adapter_changes"].split())
        values = adapters[self.row["timing_adapter"]] | changes

        def timing(port: str) -> Timing:
            found = Timing(*(int(values.get(f"{port}_{name}", 0)) for name in _REGISTERS))
            return found._replace(max_reads=found.max_reads % 64)  # The register has six bits.

        return MemoryTimings(timing("sram"), timing("ext"))


def measured_runs(vela: Path) -> Iterator[Run]:
    """`vela` is a folder into which Vela 5.0.0 was installed with pip's --target."""
    for row in _rows("networks"):
        if row["rebuilt"] not in ("no", "published"):
            yield Run(row["model"], row, *_compiled(_network(row["model"]), row, vela))
    for row in _rows("layers"):
        if "Set aside" not in row["note"]:
            yield Run(LAYERS, row, *_compiled(stand_ins.single_layer(row), row, vela))


@cache
def _rows(name: str) -> list[Row]:
    with (FOLDER / f"{name}.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@cache
def _network(name: str) -> bytes:
    if name in stand_ins.NETWORKS:
        return stand_ins.NETWORKS[name]()
    return (FOLDER / "models" / f"{name}.tflite").read_bytes()


def _compiled(model: bytes, row: Row, vela: Path) -> tuple[Stream, int]:
    flags = [
        f"--accelerator-config=ethos-{row['npu']}-{row['macs']}",
        f"--system-config={row['system_config']}",
        f"--memory-mode={row['memory_mode']}",
        *row["vela_options"].split(),
    ]
    folder = _STREAMS / digest(model, flags)[:16]
    if not folder.exists():
        _STREAMS.mkdir(parents=True, exist_ok=True)
        partial = Path(tempfile.mkdtemp(dir=_STREAMS))
        (partial / "model.tflite").write_bytes(model)
        flags += ["--config", str(FOLDER / "default_vela.ini"), "--output-dir=.", "model.tflite"]
        subprocess.run(
            [sys.executable, "-m", "ethosu.vela", *flags],
            cwd=partial,
            env=os.environ | {"PYTHONPATH": str(vela.resolve())},
            stdout=subprocess.DEVNULL,
            check=True,
        )
        (partial / "model.tflite").unlink()
        partial.rename(folder)
    file = read_tflite((folder / "model_vela.tflite").read_bytes())
    (call,) = compiled_program(file, MemoryMode(row["memory_mode"])).delegates
    (summary,) = csv.DictReader(next(folder.glob("*summary*.csv")).read_text().splitlines())
    return call.stream, round(float(summary["cycles_total"]))
