"""The subcommands: one module for each, with a `parser` and a `main`."""

SUBCOMMANDS = ("inspect", "check", "repair", "extract", "bundle", "diff", "doctor", "cache", "prefix", "completion")
