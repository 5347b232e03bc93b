"""Numbers as people read them."""

import math
from typing import Any


def format_value(value: Any) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "NA"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, float):
        return f"{value:,.0f}" if 1e3 <= abs(value) < 1e12 else short_exponents(f"{value:.4g}")
    return str(value)


def format_log10(log10_value: float | None) -> str:
    """A probability to three digits from its logarithm, however small."""
    if log10_value is None or not math.isfinite(log10_value):
        return "0" if log10_value == -math.inf else "NA"
    if log10_value > -300:
        return format_p(10**log10_value)
    exponent = math.floor(log10_value)
    mantissa, _, carry = f"{10 ** (log10_value - exponent):.2e}".partition("e")
    return f"{float(mantissa):g}e{exponent + int(carry)}"


def format_p(p: float | None) -> str:
    """A P of 0 is one that a double could not hold."""
    return "NA" if p is None else short_exponents(f"{p:.3g}") if p else "<1e-308"


def short_exponents(text: str) -> str:
    """5e-08 becomes 5e-8."""
    return text.replace("e-0", "e-")


def counted(count: int, noun: str, plural: str = "") -> str:
    """Such as "1 variant" or "1,200 variants"."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"
