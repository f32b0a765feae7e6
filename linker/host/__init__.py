"""Runs the host linker, and learns what it took."""
