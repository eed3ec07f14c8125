"""What the firmware does before a model and after it, with the same arithmetic in NumPy."""
