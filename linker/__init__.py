"""Links `-fgpu-rdc` code. `link.py` is the outline."""
