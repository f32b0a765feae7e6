"""Compiles a call's sources."""
