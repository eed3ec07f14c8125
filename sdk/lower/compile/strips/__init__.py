"""Runs the widest stretches of a graph in strips, which trades cycles for RAM.

Vela's own cascades stop at a skip connection, a reshape or a sum, and keep a buffer for every
layer at once. A strip goes through all of those by itself. The rows that two strips share are
computed twice.
"""

from armsdk.lower.compile.strips.cutting import Stretch, cut_into_strips
from armsdk.lower.compile.strips.planning import StripPlanner

__all__ = ["Stretch", "StripPlanner", "cut_into_strips"]
