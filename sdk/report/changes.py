"""What changed from one report to another, and which changes go past their limits."""

from collections.abc import Iterator
from typing import Literal, NamedTuple, TypeAlias

from msgspec import Struct

Kind: TypeAlias = Literal["sqnr", "top1", "cycles", "ram", "flash"]


class _Output(Struct):
    name: str
    sqnr_db: float | None = None


class _Accuracy(Struct):
    device_top1: float


class _Boxes(Struct):
    float_model: int | None = None
    found: int | None = None


class Figures(Struct, kw_only=True):
    """The part of a report that is compared. A run that stopped has only the first two."""

    schema: Literal[1]
    verdict: str
    board: str | None = None
    npu: str | None = None
    runner: str | None = None
    samples: int | None = None
    outputs: tuple[_Output, ...] = ()
    accuracy: _Accuracy | None = None
    boxes: _Boxes | None = None
    npu_cycles_estimate: int | None = None
    vela_cycles_estimate: int | Literal["absent"] | None = "absent"
    npu_cycles_measured: int | None = None
    cpu_instructions: int | None = None
    ram_bytes: int | None = None
    sram_bytes: int | None = None
    code_bytes: int | None = None
    weight_bytes: dict[str, int] | None = None

    @property
    def flash_bytes(self) -> int | None:
        if self.code_bytes is None or self.weight_bytes is None:
            return None
        return self.code_bytes + sum(self.weight_bytes.values())


class Change(NamedTuple):
    kind: Kind
    name: str
    old: float | None
    new: float | None

    @property
    def unit(self) -> str:
        return {"sqnr": " dB", "top1": " points"}.get(self.kind, "%")

    @property
    def difference(self) -> float | None:
        if self.old is None or self.new is None:
            return None
        if self.unit != "%" or self.old == self.new:
            return self.new - self.old
        return 100 * (self.new - self.old) / self.old if self.old else float("inf")

    def exceeds(self, limit: float) -> bool:
        """A figure that the new report has lost exceeds any limit."""
        if (difference := self.difference) is None:
            return self.old is not None
        return round(difference if self.unit == "%" else -difference, 9) > limit


def changes(old: Figures, new: Figures) -> list[Change]:
    return [change for change in _changes(old, new) if (change.old, change.new) != (None, None)]


def unlike(old: Figures, new: Figures) -> Iterator[str]:
    for name in ("board", "npu", "runner", "samples"):
        before, after = getattr(old, name), getattr(new, name)
        if before != after and None not in (before, after):
            yield f"The reports differ in `{name}`: {before} and {after}."


def _changes(old: Figures, new: Figures) -> Iterator[Change]:
    before, after = ({x.name: x.sqnr_db for x in each.outputs} for each in (old, new))
    for name in before | after:
        yield Change("sqnr", f"SQNR of {name}, dB", before.get(name), after.get(name))
    yield Change("top1", "Top-1, %", _top1(old), _top1(new))
    yield Change("top1", "Float's boxes found, %", _found(old), _found(new))
    if "absent" in (old.vela_cycles_estimate, new.vela_cycles_estimate):
        yield Change("cycles", "NPU cycles (Vela's estimate)", _velas(old), _velas(new))
    else:
        yield Change(
            "cycles", "NPU cycles (estimate)", old.npu_cycles_estimate, new.npu_cycles_estimate
        )
    yield Change(
        "cycles", "NPU cycles (measured)", old.npu_cycles_measured, new.npu_cycles_measured
    )
    yield Change("cycles", "CPU instructions", old.cpu_instructions, new.cpu_instructions)
    yield Change("ram", "RAM, bytes", old.ram_bytes, new.ram_bytes)
    yield Change("ram", "SRAM with weights, bytes", old.sram_bytes, new.sram_bytes)
    yield Change("flash", "Flash, bytes", old.flash_bytes, new.flash_bytes)


def _velas(report: Figures) -> int | None:
    """Reports without a field for it have it as their estimate."""
    own = report.vela_cycles_estimate
    return report.npu_cycles_estimate if own == "absent" else own


def _top1(report: Figures) -> float | None:
    return 100 * report.accuracy.device_top1 if report.accuracy else None


def _found(report: Figures) -> float | None:
    boxes = report.boxes
    return 100 * (boxes.found or 0) / boxes.float_model if boxes and boxes.float_model else None
