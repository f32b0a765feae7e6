"""Makes what leads the host code to its fat binary."""
