"""Runs the command, as `python -m hipcc_py`."""

import sys

from .main import main

sys.exit(main())
