"""Loops that are written out for one call, with its types and strides as constants.

They take more code than a call of a general kernel, and far fewer instructions for each element.
"""

from collections.abc import Sequence

from armsdk.generate.kernels.function import Axis, Function, View


class Loops:
    """Steps through views together. Operands are numbered as the views are."""

    def __init__(self, function: Function, views: Sequence[View], axes: Sequence[Axis]) -> None:
        function.use("loops.h")
        self._function = function
        self._views = views
        self._axes = axes

    def bits(self, operand: int, offset: str = "0") -> str:
        """An element as an unsigned integer, which copies any type unchanged."""
        return self._element(operand, f"uint{8 * self._views[operand].itemsize}", offset)

    def load(self, operand: int) -> str:
        dtype = self._views[operand].dtype
        return (
            f"{self.bits(operand)} != 0"
            if dtype.kind == "b"
            else self._element(operand, dtype.name)
        )

    def store(self, operand: int, value: str) -> str:
        """As armsdk_store does it, from an armsdk_value."""
        dtype = self._views[operand].dtype
        if dtype.kind == "f":
            return f"{self.load(operand)} = (armsdk_{dtype.name}){value}.real;"
        test = " != 0" if dtype.kind == "b" else ""
        return f"{self.bits(operand)} = (uint{8 * dtype.itemsize}_t)({value}.integer{test});"

    def around(self, body: Sequence[str], first: int = 0, stop: int | None = None) -> list[str]:
        """Put lines inside the loops over some of the axes."""
        lines = list(body)
        for level in reversed(range(len(self._axes))[first:stop]):
            head = f"for (int32_t i{level} = 0; i{level} < {self._axes[level][0]}; i{level}++) {{"
            lines = [head, *indented(lines), "}"]
        return lines

    def emit(self, lines: Sequence[str]) -> None:
        self._function.add_lines("{", *indented(lines), "}")

    def _element(self, operand: int, c_type: str, offset: str = "0") -> str:
        strides = (axis[1 + operand] for axis in self._axes)
        terms = [f"i{level} * {stride}" for level, stride in enumerate(strides) if stride]
        place = " + ".join(terms if terms and offset == "0" else [*terms, offset])
        return f"ARMSDK_AT({c_type}, {self._function.pointer(self._views[operand])}, {place})"


def indented(lines: Sequence[str]) -> list[str]:
    return [f"    {line}" for line in lines]


def fail_if(condition: str) -> list[str]:
    return [f"if ({condition}) {{", "    return ARMSDK_ERROR_KERNEL;", "}"]
