"""Holds each graph on the way from the user's module to TOSA against the one before it."""
