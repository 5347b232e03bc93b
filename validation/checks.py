"""A measurement with its pass rule, as every validation script prints them."""

from collections.abc import Iterable
from typing import NamedTuple


class Check(NamedTuple):
    name: str
    measured: str
    rule: str
    holds: bool


def report(checks: Iterable[Check | str]) -> int:
    """Print each check, or the reason for which it was skipped, and return the exit code."""
    failed = False
    for check in checks:
        if isinstance(check, str):
            print(f"SKIP  {check}", flush=True)
        else:
            print(f"{'PASS' if check.holds else 'FAIL'}  {check.name}: {check.measured} [{check.rule}]", flush=True)
            failed |= not check.holds
    return int(failed)
