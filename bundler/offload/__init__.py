"""Reads and writes the formats that carry device code."""
