"""Prefixes, through which Make and CMake take hipcc-py for ROCm's hipcc."""
