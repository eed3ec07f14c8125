"""What can be asked for: the NPUs, and the options of lowering."""
