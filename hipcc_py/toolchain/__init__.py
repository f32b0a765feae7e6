"""Finds ROCm's parts."""
