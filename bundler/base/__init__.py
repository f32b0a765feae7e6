"""Holds what every reader and writer needs: errors, checked bytes, safe output and limits."""
