"""One pass of a source: its command, and the shortcuts that need no precompiled header."""
