"""Windows programs, DLLs and objects, read with lief."""
