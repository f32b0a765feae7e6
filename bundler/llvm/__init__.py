"""Reads LLVM's bitstream formats: bitcode and precompiled headers."""
