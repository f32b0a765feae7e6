"""The subcommands, each with a `parser` and a `main`, and the reports that they share."""
