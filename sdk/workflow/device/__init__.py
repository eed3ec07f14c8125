"""Firmware: building it, keeping it running, and what only a device can tell."""
