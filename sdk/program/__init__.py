"""A .pte file as a small typed plan, read without ExecuTorch."""
