"""Lower, build, run and compare, with the cache and the build directory."""
