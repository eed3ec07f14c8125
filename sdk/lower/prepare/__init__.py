"""The first stage: a private, flat and functional copy of the user's program."""

from collections.abc import Sequence

from torch.export import ExportedProgram
from torch.fx import GraphModule

from armsdk.lower.graph.capture import flat_module
from armsdk.lower.graph.failures import explained
from armsdk.lower.graph.trail import Trail
from armsdk.lower.prepare.bookkeeping import drop_bookkeeping
from armsdk.lower.prepare.control_flow import flatten_control_flow
from armsdk.lower.prepare.functionalize import functionalize
from armsdk.lower.prepare.indices import wrap_constant_indices
from armsdk.lower.prepare.refusals import check_operators
from armsdk.lower.prepare.user_passes import UserPass, run_user_passes


def prepare_model(
    program: ExportedProgram,
    passes: Sequence[UserPass] = (),
    trail: Trail | None = None,
    *,
    keeps_control_flow: bool = False,
) -> GraphModule:
    """A flat copy of `program` after the user's passes, without in-place operators."""
    trail = trail or Trail()
    with explained("The exported program cannot be prepared"):
        module = flat_module(program)
        if passes:
            trail.record(module, "exact")
            module = run_user_passes(module, passes)
            trail.record(module, "user")
        check_operators(module)
        module = functionalize(module)
        if not keeps_control_flow and (flat := flatten_control_flow(module)) is not module:
            check_operators(flat)
            module = functionalize(flat)
        wrap_constant_indices(module)
        drop_bookkeeping(module)
        return module
