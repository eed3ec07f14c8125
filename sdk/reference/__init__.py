"""The tensors that a device should return, and how far it is from them."""
