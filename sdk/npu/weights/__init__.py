"""From compressed weight streams back to kernels."""
