"""Measures, layer by layer, how far the integer graph is from the float one."""
