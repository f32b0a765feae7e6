"""The host linker: its command line, running it, and learning what it took."""
