"""Reads how host objects and programs carry device code, and what they register with the runtime."""
