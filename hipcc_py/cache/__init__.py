"""Keeps precompiled headers and generated code for later calls."""
