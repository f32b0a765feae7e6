"""Talks to the user: messages, progress, variables, streams and signals."""
