"""Stands in for hipcc. `drive.py` is the outline."""
