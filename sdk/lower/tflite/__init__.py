"""From a quantized .tflite to a .pte whose streams agree with LiteRT. Nothing here imports torch.

Vela's own TFLite front end compiles the operators, since it knows LiteRT's integer arithmetic.
"""

from armsdk.lower.tflite.pipeline import lower_tflite

__all__ = ["lower_tflite"]
