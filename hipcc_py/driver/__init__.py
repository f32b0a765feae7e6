"""The compiler driver. `drive.py` is its outline."""
