"""Reads and writes code objects: their header, notes, kernels and source lines."""
