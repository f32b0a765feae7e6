"""The `-fgpu-rdc` link. `link.py` is its outline."""
