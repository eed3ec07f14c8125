"""The error for a name that is not among the known ones."""

from collections.abc import Iterable
from difflib import get_close_matches

from armsdk.errors import InputError


def unknown_name(kind: str, name: object, choices: Iterable[str]) -> InputError:
    """Name the nearest choice, if one is near, and list them all."""
    known = list(choices)
    by_lower_case = {choice.lower(): choice for choice in known}
    nearest = get_close_matches(str(name).lower(), by_lower_case, n=1)
    hint = f" Did you mean {by_lower_case[nearest[0]]!r}?" if nearest else ""
    return InputError(f"Unknown {kind} {name!r}.{hint} The choices are: {', '.join(known)}.")
