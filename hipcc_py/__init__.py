"""Holds hipcc-py, a toolchain for AMD GPU programs. `main.py` is the command, and `bundler` the library."""
