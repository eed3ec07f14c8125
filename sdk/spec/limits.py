"""How large a model's graph may be, whatever its format."""

from armsdk.errors import InputError

MAX_OPERATORS = 20_000


def too_many_operators() -> InputError:
    return InputError(
        f"With its loops and recurrent layers unrolled, the model has more than {MAX_OPERATORS:,} "
        "operators, the limit. Give it fewer steps at a time, and keep its state between runs."
    )
