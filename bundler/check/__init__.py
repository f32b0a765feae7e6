"""Checks device code. This is the one verifier."""
