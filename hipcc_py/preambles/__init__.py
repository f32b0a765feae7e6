"""Precompiling the headers that sources open with. `use.py` is the way in."""
