""".onnx models, rebuilt in PyTorch. ONNX and its runtime are an extra."""

from armsdk.support.extras import require_extra

require_extra("onnx", "onnx", "onnxruntime")
