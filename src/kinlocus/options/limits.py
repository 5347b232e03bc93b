"""Ranges of numeric options."""

from collections.abc import Mapping

from kinlocus.errors import InputError


def check_limits(options: object, limits: Mapping[str, tuple[float, float]]) -> None:
    """Each option that is given must lie within its lowest and highest value."""
    for name, (lowest, highest) in limits.items():
        value = getattr(options, name)
        if value is not None and not lowest <= value <= highest:
            raise InputError(f"--{name.replace('_', '-')} is {value}. Give a number from {lowest:,} to {highest:,}.")
