"""Finds, or makes good, what clang loses when it precompiles a header."""
