"""Useless results that must not pass, and sound models that must."""
