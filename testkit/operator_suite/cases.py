"""One case of Arm's operator suite as a file, and what deploying it gave."""

import sys
from pathlib import Path

import msgspec
from msgspec import Struct

EXPORT = [sys.executable, "-m", "testkit.operator_suite.export"]
CASES_VARIABLE = "ARMSDK_OPERATOR_CASES"  # Names a folder of exported cases for pytest.


class Case(Struct, frozen=True, kw_only=True):
    name: str  # For example "test_abs::test_abs_u55_INT[ones]".
    file: str
    board: str
    precision: str
    # The tolerances of Arm's test, with its defaults. qtol counts quantization steps.
    atol: float = 1e-3
    rtol: float = 1e-3
    qtol: int = 1

    @property
    def operator(self) -> str:
        return self.name.partition("::")[0].removeprefix("test_")

    def result_file(self, folder: Path) -> Path:
        return (folder / "results" / self.file).with_suffix(".json")


class Closeness(Struct, frozen=True):
    missed: float = 0  # The fraction of values that are outside the case's tolerances.
    sqnr_db: float | None = None  # None if there are none.

    @property
    def is_wrong(self) -> bool:
        """Noise throughout. `Result.far_values` covers a fault in only a few values."""
        return self.missed > 0.25 and self.sqnr_db < 20


class Result(Struct, frozen=True, kw_only=True):
    case: Case
    problem: str | None = None  # None if it deployed and passed.
    delegates: int = 0
    cpu_ops: tuple[str, ...] = ()
    repairs: tuple[str, ...] = ()
    to_float: Closeness | None = None
    # Rounding an input of a steep function moves its result by many steps, through nobody's fault.
    to_float_of_rounded_inputs: Closeness | None = None
    far_values: int = 0  # Those that no rounding of the inputs brings near. None is allowed.

    @property
    def is_outside_tolerance(self) -> bool:
        return bool(self.to_float.missed and self.to_float_of_rounded_inputs.missed)

    @property
    def passed_wrongly(self) -> bool:
        if self.problem:
            return False
        is_noise = self.to_float.is_wrong and self.to_float_of_rounded_inputs.is_wrong
        return is_noise or self.far_values > 0


def write_cases(folder: Path, cases: list[Case]) -> None:
    (folder / "cases.jsonl").write_bytes(msgspec.json.Encoder().encode_lines(cases))


def read_cases(folder: Path) -> list[Case]:
    return msgspec.json.Decoder(Case).decode_lines((folder / "cases.jsonl").read_bytes())


def write_result(folder: Path, result: Result) -> None:
    path = result.case.result_file(folder)
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(msgspec.json.encode(result))


def read_result(folder: Path, case: Case) -> Result:
    path = case.result_file(folder)
    if not path.exists():
        return Result(case=case, problem="It has not run to its end.")
    return msgspec.json.decode(path.read_bytes(), type=Result)
