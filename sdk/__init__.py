"""PyTorch to Arm Ethos-U firmware, with proof that the device computes the right tensors."""
