"""Reads the command of one pass, and knows which of its options and headers are safe to take shortcuts with."""
