"""Holds each graph on the way from the user's module to TOSA against the one before it.

Nothing here imports ExecuTorch, so a cached lowering is checked on new inputs without it.
"""

from armsdk.lower.check.chain import Chain
from armsdk.lower.check.integers import Lowering

__all__ = ["Chain", "Lowering"]
