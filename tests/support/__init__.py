"""The test harness. It shares no code with the product, so that it can judge it. Start with `sandbox.py`."""
