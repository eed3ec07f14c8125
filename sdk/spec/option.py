"""How an option is declared: as one annotated field of the structure that will hold its value.

Its flag, keyword argument, project key, pytest option and cache key all follow from that field.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass
from enum import Enum
from typing import Annotated, Any, Literal, TypeAlias, TypeVar, get_args, get_origin, get_type_hints

import msgspec
import numpy as np

from armsdk.errors import InputError
from armsdk.support.spelling import unknown_name

Holder = TypeVar("Holder", bound=msgspec.Struct)
# A command takes the options of its last phase and of those before it.
Phase: TypeAlias = Literal["lower", "build", "run"]
# What a model still is. Each allows fewer options than the one before.
Form: TypeAlias = Literal["float", "quantized", "lowered"]


class Heading(Enum):
    """Of `--help`, in their order."""

    EVERYDAY = "Everyday options"
    DATA = "Images, sound and tables"
    STAGES = "From sensor to answer"
    ACCURACY = "Accuracy and its limits"
    FIRMWARE = "Speed, memory and firmware"
    RUNNING = "FVPs and boards"
    OTHER = "Other options"


@dataclass(frozen=True)
class Option:
    heading: Heading | None = None  # Without one it has no flag.
    help: str = ""
    metavar: str | None = None
    _: KW_ONLY
    phase: Phase = "lower"
    flags: tuple[str, ...] = ()  # If its name does not give them.
    path: Literal["file", "folder", "any"] | None = None
    repeats: bool = False
    more_choices: tuple[str, ...] = ()
    parse: Callable[[Any], Any] | None = None  # From all that users may give to the field's type.
    advice: str = ""  # What to give, for the error when they give something else.
    is_code: bool = False  # Only Python can give it.
    is_required: bool = False
    last_form: Form = "lowered"  # It cannot apply to a model that is further on.


@dataclass(frozen=True)
class Declared:
    name: str
    type: Any
    default: Any
    option: Option

    @property
    def flag(self) -> str:
        return self.option.flags[-1] if self.option.flags else flag_of(self.name)

    @property
    def choices(self) -> tuple[str, ...]:
        words = tuple(_words(self.type))
        return words and words + self.option.more_choices

    def read(self, given: Any) -> Any:
        """Check a value from Python, from TOML, or as text."""
        value = [given] if self.option.repeats and isinstance(given, str) else given
        try:
            value = self.option.parse(value) if self.option.parse else value
            value = value.item() if isinstance(value, np.generic) else value
            for word in value if isinstance(value, list | tuple) else [value]:
                if isinstance(word, str) and self.choices and word not in self.choices:
                    raise unknown_name(f"value of {self.flag}", word, self.choices)
            return msgspec.convert(value, self.type, strict=False)
        except (ArithmeticError, TypeError, ValueError):
            advice = f" Give {self.option.advice}." if self.option.advice else ""
            raise InputError(f"{self.flag} cannot be {given!r}.{advice}") from None


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


def declared_in(*holders: type[msgspec.Struct]) -> Mapping[str, Declared]:
    found = {}
    for holder in holders:
        hints = get_type_hints(holder, include_extras=True)
        for field in msgspec.structs.fields(holder):
            hint = hints[field.name]
            if get_origin(hint) is Annotated and isinstance(option := get_args(hint)[-1], Option):
                found[field.name] = Declared(field.name, hint, field.default, option)
    return found


def read_options(holder: type[Holder], given: Mapping[str, Any], /, **others: Any) -> Holder:
    """Take the holder's own options out of all that were given."""
    own = {name: x.read(given[name]) for name, x in declared_in(holder).items() if name in given}
    return holder(**own | others)


def _words(kind: Any) -> Iterator[str]:
    """The literals of a type that is one of some words, or a tuple of such."""
    origin, parts = get_origin(kind), get_args(kind)
    if origin is Literal:
        yield from parts
    elif parts and origin in (Annotated, tuple):
        yield from _words(parts[0])
