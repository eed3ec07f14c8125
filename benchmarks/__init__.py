"""Seeded workloads, and the programs that measure armsdk on them."""
