"""Judges, from clang's output, whether the listed headers that a project's headers include may be read first."""
