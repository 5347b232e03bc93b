"""Checks `mcmc` against NUTS, against the scan under each prior, and by simulation-based calibration.

    python validation/mcmc.py [--work DIR] [CHECK ...]

Each line gives a measurement and its pass rule, and the exit code is 1 if any fails. Reports and figures go to the work
folder, which also keeps the NUTS draws for the next run. Needs the `validation` extra.
"""

import argparse
import logging
import sys
from itertools import chain
from pathlib import Path

from checks import report
from mcmc_checks import agreement, calibration

CHECKS = {**agreement.CHECKS, **calibration.CHECKS}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checks", nargs="*", metavar="CHECK", help=f"any of {', '.join(CHECKS)}; all by default")
    parser.add_argument("--work", type=Path, default=Path("scratch/validation"))
    arguments = parser.parse_args()
    if unknown := set(arguments.checks) - set(CHECKS):
        parser.error(f"no such check: {', '.join(unknown)}")
    arguments.work.mkdir(parents=True, exist_ok=True)
    logging.disable(logging.WARNING)
    return report(chain.from_iterable(CHECKS[name](arguments.work.resolve()) for name in arguments.checks or CHECKS))


if __name__ == "__main__":
    sys.exit(main())
