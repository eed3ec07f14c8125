"""For every operator that has a kernel, a way to draw a valid call at random."""

from tests.kernels import draw_elementwise, draw_movement, draw_rows
from tests.kernels.cases import Draw, make_case

# A generator gives the arguments, or (arguments, outputs) in a dict if PyTorch cannot shape them.
GENERATORS = draw_elementwise.GENERATORS | draw_movement.GENERATORS | draw_rows.GENERATORS
GENERATOR_OF = {name: generate for names, generate in GENERATORS.items() for name in names.split()}


def draw_case(name, seed):
    draw = Draw(f"{name} {seed}")
    drawn = GENERATOR_OF[name](draw)
    if not isinstance(drawn, dict):
        drawn = {"arguments": drawn}
    shuffled = drawn.get("any_order", True)
    return make_case(name, drawn["arguments"], drawn.get("outputs"), draw if shuffled else None)
