"""The user's PyTorch model: from a module, a .py or a .pt2 file to an exported program."""
