"""Exact rewrites for the parts of a language model's decoder."""
