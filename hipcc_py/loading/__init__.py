"""Asks the installed HIP runtime to load device code, on a pretend GPU. `check --load` and `doctor` start here."""
