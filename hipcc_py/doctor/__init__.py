"""Finds what is wrong with a ROCm installation, for `hipcc-py doctor`."""
