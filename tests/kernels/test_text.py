import math
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from kinlocus.kernels.text import FROM_LOG10, INTEGER, REAL, format_rows


def written(values, kind):
    none = np.empty((0, len(values)), np.int64)
    numbers = np.array([values], float)
    lines, _ = format_rows(np.array([kind]), numbers, np.zeros(16, np.uint8), none, none, np.arange(len(values)))
    return lines.tobytes().decode().splitlines()


def test_reals_match_printf():
    rng = np.random.default_rng(1)
    values = rng.normal(size=20_000) * 10.0 ** rng.integers(-12, 12, 20_000)
    values = [*values, *(digit * 10.0**power for digit in (1, 1.5, 9.999996) for power in range(-20, 20))]
    expected = [f"{value:.6g}".replace("e-0", "e-").replace("e+0", "e").replace("e+", "e") for value in values]
    assert written(values, REAL) == expected


@given(st.floats(allow_nan=False, allow_infinity=False))
@example(5e-324)
@example(-1.7976931348623157e308)
def test_any_real_keeps_six_digits(value):
    (text,) = written([value], REAL)
    assert abs(Decimal(text) - Decimal(value)) <= abs(Decimal(value)) * Decimal("5.0001e-6")


def test_integers_are_exact():
    values = [sign * (10**power + step) for sign in (1, -1) for power in range(15) for step in (-1, 0, 234)]
    assert written(values, INTEGER) == [str(value) for value in values]


@given(st.floats(-1e7, 0))
def test_a_probability_keeps_its_value_however_small(logarithm):
    (text,) = written([logarithm], FROM_LOG10)
    assert float(Decimal(text).log10()) == pytest.approx(logarithm, rel=0, abs=2.2e-6)


def test_special_values():
    assert written([math.nan, math.inf, -math.inf, -0.0], REAL) == ["#NA", "inf", "-inf", "0"]
    logarithms = [math.nan, -math.inf, 0, -1e-17, -2134 + math.log10(3.2), -1e14 - 0.5]
    assert written(logarithms, FROM_LOG10) == ["#NA", "0", "1", "1", "3.2e-2134", "3.16228e-100000000000001"]
