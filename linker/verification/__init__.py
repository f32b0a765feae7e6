"""Holding a compile or a link to the promise."""
