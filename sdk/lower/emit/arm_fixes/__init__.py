"""Subclasses that correct passes of the Arm backend."""
