"""Reads the command line, and adds what hipcc would."""
