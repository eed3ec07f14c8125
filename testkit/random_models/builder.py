"""Writes a model line by line, and runs each line to see that it makes sense."""

import random
from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

_REUSE = 0.5  # The chance that a layer is called again where one fits.
_MOST_ELEMENTS = 1024
_RANGE = (0.05, 200.0)  # Of a tensor's peak. Ordinary networks keep their activations so.

_HEAD = '''import torch
import torch.nn.functional as F
from torch import nn


def trained(norm):
    """Gives a norm the statistics and affine terms that training would."""
    for name, tensor in norm.state_dict().items():
        if tensor.is_floating_point():
            tensor.uniform_(*((0.5, 1.5) if name in ("weight", "running_var") else (-0.5, 0.5)))
    return norm
'''
_BODY = """

class Model(nn.Module):
    def __init__(self):
        super().__init__()
{layers}
    def forward(self, {inputs}):
{lines}        return {results}


torch.manual_seed({seed})
model = Model().eval()
calibration = [tuple(map(torch.randn, {shapes})) for _ in range(4)]
inputs = calibration[0]
"""


@dataclass(frozen=True)
class Variable:
    name: str
    shape: tuple[int, ...]

    def __str__(self) -> str:
        return self.name

    @property
    def rank(self) -> int:
        return len(self.shape)


Step = Callable[["Builder", Variable], str | None]  # Gives an expression, if it applies.


class Builder:
    def __init__(self, pick: random.Random) -> None:
        self.pick = pick
        self._inputs: list[Variable] = []
        self._variables: list[Variable] = []
        self._unread: list[Variable] = []
        self._lines: list[str] = []
        self._layers: list[str] = []
        self._families: dict[object, str] = {}
        self._scope: dict[str, Any] = {"self": SimpleNamespace()}
        exec(_HEAD, self._scope)

    def add_input(self, shape: tuple[int, ...]) -> None:
        self._inputs.append(self._define(torch.randn(shape)))

    def layer(self, constructor: str, family: object = None) -> str:
        """Layers of one family take the same inputs, so one may stand in for another."""
        family = family or constructor
        if family not in self._families or self.pick.random() > _REUSE:
            name = f"layer{len(self._layers)}"
            made = eval(constructor, self._scope)
            setattr(self._scope["self"], name, made if isinstance(made, Tensor) else made.eval())
            self._layers.append(f"self.{name} = {constructor}")
            self._families[family] = f"self.{name}"
        return self._families[family]

    def partner(self, x: Variable) -> Variable:
        """Another tensor of the same shape if there is one, and if possible an unread one."""
        for group in (self._unread, self._variables):
            if others := [other for other in group if other.shape == x.shape and other != x]:
                return self.pick.choice(others)
        return x

    def try_step(self, step: Step) -> bool:
        """False if the step does not apply to the tensor that was drawn for it."""
        follows = self.pick.random() < 0.7
        x = self._variables[-1] if follows else self.pick.choice(self._variables)
        layer_count, families = len(self._layers), dict(self._families)
        try:
            expression = step(self, x)
            value = eval(expression, self._scope) if expression else None
        except (RuntimeError, ValueError, TypeError, IndexError, AssertionError):
            value = None
        if not expression or value is None or not _is_ordinary(value):
            del self._layers[layer_count:]
            self._families = families
            return False
        names = compile(expression, "step", "eval").co_names
        self._unread = [variable for variable in self._unread if variable.name not in names]
        self._lines.append(f"{self._define(value)} = {expression}")
        return True

    def source(self, seed: int) -> str:
        """Returns what nothing reads, and at times a tensor that something does read."""
        results = [variable for variable in self._unread if variable not in self._inputs]
        if self.pick.random() < 0.25:
            results.append(self.pick.choice(self._variables[len(self._inputs) :]))
        return _HEAD + _BODY.format(
            layers="".join(f"        {layer}\n" for layer in self._layers),
            inputs=", ".join(map(str, self._inputs)),
            lines="".join(f"        {line}\n" for line in self._lines),
            results=", ".join(map(str, dict.fromkeys(results))),
            seed=seed,
            shapes=[variable.shape for variable in self._inputs],
        )

    def _define(self, value: Tensor) -> Variable:
        variable = Variable(f"x{len(self._variables)}", tuple(value.shape))
        self._scope[variable.name] = value
        self._variables.append(variable)
        self._unread.append(variable)
        return variable


def _is_ordinary(value: Tensor) -> bool:
    if not 2 <= value.dim() <= 4 or not 1 < value.numel() <= _MOST_ELEMENTS:
        return False
    return bool(_RANGE[0] < value.abs().max() < _RANGE[1] and value.std() > _RANGE[0] / 10)
