"""Makes each target's code object from its bitcode."""
