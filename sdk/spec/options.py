"""What a user can ask of lowering. Kept apart from it so that reading options needs no torch."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, get_args

from msgspec import Struct

from armsdk.spec.option import Heading, Option
from armsdk.support.sizes import parse_size
from armsdk.support.spelling import unknown_name

Precision = Literal["int8", "a16w8"]
Io = Literal["float", "quantized"]
Layout = Literal["nchw", "nhwc"]
SigmoidForm = Literal["auto", "table", "decompose"]
Objective = Literal["speed", "size"]

ACTIVATION_BITS: Mapping[Precision, int] = {"int8": 8, "a16w8": 16}
STRIP_COUNTS = (2, 4, 8, 16, 32)  # Into how many strips a stretch may be cut, to save RAM.


class Goal(Struct, frozen=True):
    """When layers get 16 bits, in dB on held-out calibration samples."""

    least_db: float  # Below this some are widened,
    aim_db: float  # until they reach this,
    slack_db: float  # or come this near to what 16 bits throughout give.


DEFAULT_GOAL = Goal(least_db=20, aim_db=25, slack_db=1)
AUTO_GOAL = Goal(least_db=30, aim_db=30, slack_db=2)
# A little above what ruins an output, since other inputs measure otherwise.
DEFAULT_LEAST_DB = 13.0


def precision_with(bits: int) -> Precision | None:
    return next((name for name, own in ACTIVATION_BITS.items() if own == bits), None)


def _module_precisions(given: Any) -> list[tuple[str, str]]:
    pairs = given if isinstance(given, Mapping) else dict(str(x).rsplit("=", 1) for x in given)
    for precision in set(pairs.values()) - set(get_args(Precision)):
        raise unknown_name("precision", precision, get_args(Precision))
    return sorted(pairs.items())


class LowerOptions(Struct, frozen=True, kw_only=True):
    """Everything but the model, the data and the board that decides the bytes of a .pte."""

    precision: Annotated[
        Precision,
        Option(
            Heading.ACCURACY,
            "Activation width. auto finds a cheap mix that reaches 30 dB or --min-sqnr.  "
            "[int8, with 16 bits where that loses too much]",
            more_choices=("auto",),
            parse=lambda word: "int8" if word == "auto" else word,
            last_form="float",
        ),
    ] = "int8"
    # A name covers the module's children, and the longest match wins.
    module_precision: Annotated[
        tuple[tuple[str, Precision], ...],
        Option(
            Heading.ACCURACY,
            "The precision of one module and its children.",
            "MODULE=PRECISION",
            repeats=True,
            parse=_module_precisions,
            advice="MODULE=PRECISION, for example head=a16w8",
            last_form="float",
        ),
    ] = ()
    goal: Goal | None = DEFAULT_GOAL  # None keeps the precisions above as they are.
    tune: Annotated[
        bool,
        Option(
            Heading.ACCURACY, "Fit ranges and weights to the calibration data.", last_form="float"
        ),
    ] = True
    sigmoid: Annotated[
        SigmoidForm, Option(Heading.ACCURACY, "One table, or several steps.", last_form="float")
    ] = "auto"
    optimize: Annotated[
        Objective, Option(Heading.EVERYDAY, "Fewest cycles, or least RAM.", last_form="quantized")
    ] = "speed"
    sram_budget: Annotated[
        int | None,
        Option(Heading.FIRMWARE, "A hard limit on SRAM, such as 256KiB.", "SIZE", parse=parse_size),
    ] = None
    flash_budget: Annotated[
        int | None,
        Option(
            Heading.FIRMWARE,
            "Make weights and streams fit this size, with the least loss.",
            "SIZE",
            parse=parse_size,
        ),
    ] = None
    least_db: float | None = DEFAULT_LEAST_DB  # To which coarser weights may bring the outputs.
    io: Annotated[
        Io, Option(Heading.FIRMWARE, "The firmware's inputs and outputs.", last_form="quantized")
    ] = "float"
    layout: Annotated[
        Layout, Option(Heading.FIRMWARE, "Their order, at rank 4.", last_form="quantized")
    ] = "nchw"
    require_npu: Annotated[
        bool, Option(Heading.FIRMWARE, "Fail if anything but I/O conversion is left on the CPU.")
    ] = False
    fast_kernels: Annotated[
        bool,
        Option(
            Heading.FIRMWARE,
            "Run the CPU's softmax, norms and matrix products in float32, not float64.",
            last_form="float",
        ),
    ] = True
