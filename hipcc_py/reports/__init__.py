"""Writes the subcommands' reports, for people and as JSON."""
