"""From PyTorch to a .pte. Importing this package alone does not import torch."""
