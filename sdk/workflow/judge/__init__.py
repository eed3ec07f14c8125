"""What a result is held against, and the verdict."""
