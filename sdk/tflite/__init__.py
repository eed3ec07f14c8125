""".tflite files: their graphs, and the programs that run them. LiteRT's schema is an extra."""

from armsdk.support.extras import require_extra

require_extra("tflite", "ai_edge_litert")
