"""Timings of hipcc-py against Debian's hipcc. Run `.venv/bin/python -m benchmarks`."""
