"""Clang plans and we schedule: this folder asks clang for its plan, and reads it into typed steps."""
