"""GroupNorm, LayerNorm and InstanceNorm as one operator with its own integer arithmetic."""
