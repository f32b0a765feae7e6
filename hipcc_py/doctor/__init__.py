"""What `hipcc-py doctor` examines."""
