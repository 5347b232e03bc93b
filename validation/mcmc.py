"""Checks `mcmc` against NUTS, against the scan under each prior, and by simulation-based calibration.

    python validation/mcmc.py [--work DIR] [CHECK ...]

Each line gives a measurement and its pass rule, and the exit code is 1 if any fails. Reports and figures go to the work
folder, which also keeps the NUTS draws for the next run. Needs the `validation` extra.
"""

import sys

from checks import run_named
from mcmc_checks import agreement, calibration

CHECKS = {**agreement.CHECKS, **calibration.CHECKS}


if __name__ == "__main__":
    sys.exit(run_named(CHECKS, __doc__))
