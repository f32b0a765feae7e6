"""Asks clang for its plan, and reads it into typed steps."""
