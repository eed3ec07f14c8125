"""Group, layer, instance and RMS norms as one operator with its own integer arithmetic."""
