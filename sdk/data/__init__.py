"""Users' tensors, from files or from Python, as samples that fit a model."""
