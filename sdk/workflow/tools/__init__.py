"""The commands that deploy no model."""
