"""Finding ROCm's parts."""
