"""Changing files that exist. `repair` decides what to change."""
