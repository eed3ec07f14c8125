"""Ways round Vela's faults. Each rewrite gives the same integers for every input."""

from dataclasses import dataclass

from armsdk.lower.compile.repair_rewrites import arithmetic, convolution, fusion, movement
from armsdk.lower.compile.vela import Feature
from armsdk.tosa import Builder, Graph, Operator, Rule, Value, rewrite


@dataclass(frozen=True)
class Rewrite:
    rule: Rule
    action: str
    # Set where the rule is costly, and cannot tell by itself which operators need it.
    is_local: bool = False

    def apply(self, graph: Graph, culprit: Operator) -> Graph:

        def local_rule(block: Graph, operator: Operator, builder: Builder) -> Value | None:
            return self.rule(block, operator, builder) if operator is culprit else None

        return rewrite(graph, local_rule if self.is_local else self.rule)


FLOOR_SHIFTS = Rewrite(arithmetic.subtract_before_shift, "rewrote floor shifts as rounding shifts")

COPY = Rewrite(movement.copy_result, "put a copy between it and its neighbours", is_local=True)
COPY_OPERAND = Rewrite(movement.copy_operand, "gave it a copy of its operand", is_local=True)

REWRITES = (
    Rewrite(
        fusion.activate_before_moving,
        "moved tables and clamps ahead of the data movement between them",
    ),
    Rewrite(
        fusion.separate_operand_scales,
        "rescaled the operands of adds and subtracts with unequal scales",
    ),
    Rewrite(movement.copy_slices, "copied slices out before rescaling or padding them"),
    Rewrite(movement.copy_pieces, "copied joined tensors before rescaling them"),
    Rewrite(movement.copy_selected_operands, "gave each reshape beside it a copy of its operand"),
    Rewrite(movement.reverse_as_width, "reversed the last axis as a width"),
    Rewrite(
        convolution.repeat_shared_accumulator,
        "gave each reader of an accumulator its own convolution",
    ),
    Rewrite(
        convolution.spread_transposed_input,
        "made it a plain convolution over an input spread out with zeros",
        is_local=True,
    ),
    FLOOR_SHIFTS,
    Rewrite(arithmetic.wrap_before_cast, "made narrowing casts wrap with explicit arithmetic"),
    Rewrite(
        arithmetic.split_wide_product,
        "split 64-bit products into 16-bit parts, so that they round once",
    ),
    Rewrite(
        arithmetic.wrap_on_overflow,
        "multiplied in 16-bit parts, so that an overflow wraps",
        is_local=True,
    ),
)

SWITCHES: tuple[tuple[Feature, str], ...] = (
    ("buffering", "turned off weight buffering"),
    ("fwd", "turned off the fast weight decoder"),
    ("ifm-reuse", "kept outputs from overwriting inputs"),
    ("cascading", "turned off cascading"),
    ("chaining", "turned off chaining"),
)
