"""Graph passes, one to a file."""
