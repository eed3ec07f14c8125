"""The build directory and the cache."""
