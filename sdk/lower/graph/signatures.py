"""Lets a program look its weights up at once.

PyTorch walks all inputs to say what one of them is, and ExecuTorch asks that for each in every
pass, so the time would grow with the square of the layers.
"""

from typing import Any

from torch.export import ExportedProgram, ExportGraphSignature


def with_quick_lookups(program: ExportedProgram) -> ExportedProgram:
    """Changes the program itself. Its shallow copies, on which passes work, are quick too."""
    program.__class__ = _QuickProgram
    return program


def _remembered(name: str) -> Any:
    def get(signature: ExportGraphSignature) -> Any:
        # Equal lists of the very same objects compare without a look at them.
        specs, known = vars(signature).get("_known", (None, {}))
        if specs != signature.input_specs:
            specs, known = vars(signature)["_known"] = list(signature.input_specs), {}
        if name not in known:
            value = getattr(ExportGraphSignature, name).fget(signature)
            known[name] = value if isinstance(value, tuple) else dict(value)
        return known[name]

    return property(get)


class _QuickSignature(ExportGraphSignature):
    user_inputs = _remembered("user_inputs")
    inputs_to_parameters = _remembered("inputs_to_parameters")
    inputs_to_buffers = _remembered("inputs_to_buffers")
    inputs_to_lifted_tensor_constants = _remembered("inputs_to_lifted_tensor_constants")
    non_persistent_buffers = _remembered("non_persistent_buffers")

    def replace_all_uses(self, old: str, new: str) -> None:
        """It renames inputs in place."""
        vars(self).pop("_known", None)
        super().replace_all_uses(old, new)


class _QuickProgram(ExportedProgram):
    @property  # type: ignore[misc]
    def graph_signature(self) -> Any:
        """Passes put new, plain signatures in its place."""
        signature = super().graph_signature
        signature.__class__ = _QuickSignature
        return signature
