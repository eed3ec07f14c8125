"""The table of operators that the CPU kernels can compute."""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

from armsdk.program import plan
from armsdk.tflite.graph import Tensor

# Takes the steps, the operator and each of its inputs. Raises ValueError for a form that it lacks.
Rule: TypeAlias = Callable[..., plan.Tensor | list[plan.Tensor]]
R = TypeVar("R", bound=Rule)

RULES: dict[str, Rule] = {}


def computes(*kinds: str) -> Callable[[R], R]:
    def register(rule: R) -> R:
        RULES.update(dict.fromkeys(kinds, rule))
        return rule

    return register


def fixed(tensor: Tensor) -> Any:
    """An input that only sets the operator up, as a number or as nested lists."""
    if tensor.data is None:
        raise ValueError(f"its input {tensor.name[:100]!r} is not a constant")
    return tensor.data.tolist()


def fixed_axis(tensor: Tensor, rank: int) -> int:
    value = fixed(tensor)
    return int(value[0] if isinstance(value, list) else value) % rank
