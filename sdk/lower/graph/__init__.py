"""What all stages use to copy, edit, trace and record a graph."""
