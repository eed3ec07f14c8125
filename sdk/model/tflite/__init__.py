"""Float .tflite models, rebuilt in PyTorch."""
