"""From each target's bitcode to its code object."""
