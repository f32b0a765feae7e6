"""Describes device code: summaries, kernel lists and differences."""
