"""`python -m kinlocus`."""

import sys

from kinlocus.cli import main

if __name__ == "__main__":
    sys.exit(main())
