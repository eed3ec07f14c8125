"""Writes each region of the NPU as TOSA, and the whole program as a .pte."""
