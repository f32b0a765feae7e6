"""The cache of preambles and generated code."""
