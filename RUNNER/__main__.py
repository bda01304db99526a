"""`python -m RUNNER`, which is how a sweep starts its runs."""

import sys

from RUNNER.cli import main

sys.exit(main())
