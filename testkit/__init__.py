"""Models, graphs and trials that tests and benchmarks share."""
