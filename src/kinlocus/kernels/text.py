"""Rows of numbers and text as tab-separated bytes.

Bytes move eight at a time, and digits are placed by arithmetic and not by branches, because signs and magnitudes are
unpredictable from row to row. A store may run past the end of its cell; the next cell overwrites the excess.
"""

import math

import numpy as np
from numba import njit

TEXT, INTEGER, REAL, FROM_LOG10 = range(4)
SPARE_BYTES = 8
"""Text must be followed by this many bytes."""

_WIDEST_NUMBER = 24
_TAB, _NEWLINE, _MINUS, _POINT, _E = b"\t\n-.e"
_MISSING, _INFINITE, _BELOW_ONE = (int.from_bytes(word, "little") for word in (b"#NA", b"inf", b"0.000"))
_LARGEST_POWER = 300
_POWERS_OF_TEN = np.array([float(f"1e{power}") for power in range(-_LARGEST_POWER, _LARGEST_POWER + 1)])
_TRIPLES = np.array([int.from_bytes(b"%03d" % number, "little") for number in range(1000)], np.int32)
_TRAILING_ZEROS = np.array([3 - len((b"%03d" % number).rstrip(b"0")) for number in range(1000)], np.int8)
_LOG_10 = math.log(10)

# Unsigned indices spare Numba's test for negative ones.
_index = np.uint64


def format_rows(
    kinds: np.ndarray, numbers: np.ndarray, text: np.ndarray, starts: np.ndarray, lengths: np.ndarray, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The lines of the chosen `rows` as bytes, and the offset of each line and of the end.

    `kinds` gives each column's kind. `numbers` (float64) has a row for each column that is not text. `starts` and
    `lengths` (int64) have a row for each text column, and locate its cells in `text`.
    Reals get six significant digits. NaN and empty text become `#NA`.
    """
    lines = np.empty(lengths.sum() + len(rows) * len(kinds) * _WIDEST_NUMBER + SPARE_BYTES, np.uint8)
    offsets = np.zeros(len(rows) + 1, np.int64)
    _write_rows(kinds, numbers, words_at_every_byte(text), starts, lengths, rows, words_at_every_byte(lines), offsets)
    return lines[: offsets[-1]], offsets


def words_at_every_byte(data: np.ndarray) -> np.ndarray:
    """A view whose item i is the eight bytes from byte i on."""
    return np.ndarray(len(data) - 7, "<i8", data, strides=(1,))


@njit(forceinline=True, error_model="numpy")
def _put_integer(out: np.ndarray, at: int, value: int) -> int:
    out[_index(at)] = _MINUS
    at += value < 0
    rest, width = _index(abs(value)), 1
    while float(rest) >= _POWERS_OF_TEN[_index(_LARGEST_POWER + width)]:
        width += 1
    # From the right, each store keeping the digits already placed after its own.
    word, place = 0, width
    while place > 3:
        place -= 3
        word = word << 24 | _TRIPLES[rest % _index(1000)]
        out[_index(at + place)] = word
        rest //= _index(1000)
    out[_index(at)] = word << 8 * place | _TRIPLES[rest] >> 8 * (3 - place)
    return at + width


@njit(forceinline=True, error_model="numpy")
def _put_digits(out: np.ndarray, at: int, digits: int, exponent: int) -> int:
    """Six digits whose first stands for 10 ** exponent, from -4 to 5, without trailing zeros."""
    high, low = _index(digits) // _index(1000), _index(digits) % _index(1000)
    significant = 6 - _TRAILING_ZEROS[low] - (low == 0) * _TRAILING_ZEROS[high]
    word = np.int64(_TRIPLES[high]) | np.int64(_TRIPLES[low]) << 24
    is_below_one = exponent >> 63  # all bits or none
    out[_index(at)] = _BELOW_ONE
    at += (1 - exponent) & is_below_one
    point = exponent + 1 + ((5 - exponent) & is_below_one)
    whole = word & (1 << 8 * point) - 1
    out[_index(at)] = whole | _POINT << 8 * point | (word - whole) << 8
    return at + max(significant + (significant > point), exponent + 1)


@njit(forceinline=True, error_model="numpy")
def _from_logarithm(logarithm: float) -> tuple[float, int]:
    exponent = math.floor(logarithm)
    return 1e5 * math.exp((logarithm - exponent) * _LOG_10), exponent


@njit(forceinline=True, error_model="numpy")
def _from_magnitude(magnitude: float) -> tuple[float, int]:
    """The number scaled to six digits before the point, and its decimal exponent."""
    # 78913 / 2 ** 18 is log10(2), so this is the decimal exponent or one less.
    exponent = ((np.float64(magnitude).view(np.int64) >> 52) - 1023) * 78913 >> 18
    if abs(exponent) > _LARGEST_POWER - 10:
        return _from_logarithm(math.log10(magnitude))
    exponent += magnitude >= _POWERS_OF_TEN[_index(_LARGEST_POWER + exponent + 1)]
    return magnitude * _POWERS_OF_TEN[_index(_LARGEST_POWER + 5 - exponent)], exponent


@njit(cache=True, nogil=True, error_model="numpy")
def _write_rows(
    kinds: np.ndarray,
    numbers: np.ndarray,
    text: np.ndarray,
    starts: np.ndarray,
    lengths: np.ndarray,
    rows: np.ndarray,
    out: np.ndarray,
    offsets: np.ndarray,
) -> None:
    at = 0
    for line in range(rows.size):
        row = _index(rows[line])
        text_column = 0
        for column in range(kinds.size):
            kind = kinds[column]
            if kind == TEXT:
                start, length = starts[_index(text_column), row], lengths[_index(text_column), row]
                out[_index(at)] = _MISSING
                for place in range(0, length, 8):
                    out[_index(at + place)] = text[_index(start + place)]
                at += length or 3
                text_column += 1
            else:
                value = numbers[_index(column - text_column), row]
                if value != value:
                    out[_index(at)] = _MISSING
                    at += 3
                elif (kind == INTEGER and abs(value) < 1e15) or (value < -1e15 if kind == FROM_LOG10 else value == 0):
                    at = _put_integer(out, at, int(value) if kind == INTEGER else 0)
                else:
                    out[_index(at)] = _MINUS
                    at += (value < 0) & (kind != FROM_LOG10)
                    if value > 1e15 if kind == FROM_LOG10 else abs(value) == math.inf:
                        out[_index(at)] = _INFINITE
                        at += 3
                    else:
                        scaled, exponent = _from_logarithm(value) if kind == FROM_LOG10 else _from_magnitude(abs(value))
                        digits = int(scaled + 0.5)
                        if digits == 1_000_000:
                            digits, exponent = 100_000, exponent + 1
                        is_plain = -4 <= exponent <= 5
                        at = _put_digits(out, at, digits, exponent if is_plain else 0)
                        if not is_plain:
                            out[_index(at)] = _E
                            at = _put_integer(out, at + 1, exponent)
            out[_index(at)] = _TAB
            at += 1
        out[_index(at - 1)] = _NEWLINE
        offsets[line + 1] = at
