"""Precompiles preambles: the includes that sources start with. `use.py` is the way in."""
