"""Reads a link's objects, their units and their device symbols."""
