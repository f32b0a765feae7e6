"""Lays out prefixes, through which Make and CMake take hipcc-py for ROCm's compiler."""
