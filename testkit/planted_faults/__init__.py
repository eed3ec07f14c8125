"""Plants a fault in one stage of lowering, and sees which stage the chain of checks blames."""
