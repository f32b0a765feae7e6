"""Decides which units and targets a link has."""
