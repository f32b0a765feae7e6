"""Reads and writes ELF files and archives."""
