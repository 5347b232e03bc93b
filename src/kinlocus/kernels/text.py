"""Rows of numbers and text as tab-separated bytes.

Digits are placed by arithmetic and not by branches, because signs and magnitudes are unpredictable from row to row.
"""

import math

import numpy as np
from numba import njit

TEXT, INTEGER, REAL, FROM_LOG10 = range(4)

_WIDEST_NUMBER = 32
_TAB, _NEWLINE, _SPACE, _MINUS, _POINT, _ZERO, _E = b"\t\n -.0e"
_MISSING, _INFINITE = (np.frombuffer(word, np.uint8) for word in (b"#NA", b"inf"))
_LARGEST_POWER = 300
_POWERS_OF_TEN = np.array([float(f"1e{power}") for power in range(-_LARGEST_POWER, _LARGEST_POWER + 1)])
_TRIPLES = np.frombuffer("".join(f"{number:03}" for number in range(1000)).encode(), np.uint8).reshape(1000, 3)
_TRAILING_ZEROS = (_TRIPLES[:, ::-1] == _ZERO).cumprod(axis=1).sum(axis=1).astype(np.uint8)
_LOG_10 = math.log(10)

# Unsigned indices spare Numba's test for negative ones.
_index = np.uint64


def format_rows(
    kinds: np.ndarray, numbers: np.ndarray, text: np.ndarray, lengths: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The lines as bytes, and the offset of each line and of the end.

    `kinds` gives each column's kind. `numbers` (float64) has a row for each column that is not text. `lengths`
    (uint32) has a row for each text column, whose cells follow one another in `text`, column after column.
    Reals get six significant digits. NaN and empty text become `#NA`.
    """
    rows = numbers.shape[1]
    sizes = lengths.sum(axis=1, dtype=np.int64)
    lines = np.empty(text.size + rows * (len(numbers) * _WIDEST_NUMBER + len(lengths) * 4), np.uint8)
    offsets = np.zeros(rows + 1, np.int64)
    _write_rows(kinds, numbers, numbers.view(np.int64), text, lengths, sizes.cumsum() - sizes, lines, offsets)
    return lines[: offsets[-1]], offsets


@njit(inline="always")
def _put_word(out: np.ndarray, at: int, word: np.ndarray) -> int:
    for place in range(3):
        out[_index(at + place)] = word[place]
    return at + 3


@njit(inline="always")
def _put_integer(out: np.ndarray, at: int, value: int) -> int:
    out[_index(at)] = _MINUS
    at += value < 0
    rest, bound, width = _index(abs(value)), _index(10), 1
    while rest >= bound:
        bound *= _index(10)
        width += 1
    for place in range(width):
        out[_index(at + width - 1 - place)] = _index(_ZERO) + rest % _index(10)
        rest //= _index(10)
    return at + width


@njit(inline="always")
def _put_digits(out: np.ndarray, at: int, digits: int, exponent: int) -> int:
    """Six digits whose first stands for 10 ** exponent, from -4 to 5, without trailing zeros."""
    high, low = _index(digits) // _index(1000), _index(digits) % _index(1000)
    significant = 6 - _TRAILING_ZEROS[low] - (low == 0) * _TRAILING_ZEROS[high]
    for place in range(5):
        out[_index(at + place)] = _POINT if place == 1 else _ZERO
    below_one = exponent < 0
    at += below_one * (1 - exponent)
    point = exponent + 1 + below_one * (5 - exponent)
    for place in range(3):
        out[_index(at + place + (place >= point))] = _TRIPLES[high, place]
        out[_index(at + place + 3 + (place + 3 >= point))] = _TRIPLES[low, place]
    out[_index(at + point)] = _POINT
    return at + max(significant + (significant > point), exponent + 1)


@njit(cache=True, nogil=True, error_model="numpy")
def _write_rows(
    kinds: np.ndarray,
    numbers: np.ndarray,
    bits: np.ndarray,
    text: np.ndarray,
    lengths: np.ndarray,
    cursors: np.ndarray,
    out: np.ndarray,
    offsets: np.ndarray,
) -> None:
    at = 0
    for row in range(numbers.shape[1]):
        number_column = text_column = 0
        for column in range(kinds.size):
            kind = kinds[column]
            if kind == TEXT:
                start, length = cursors[_index(text_column)], np.int64(lengths[_index(text_column), row])
                for place in range(length):
                    # A tab or a line break inside a cell would shift the columns.
                    out[_index(at + place)] = max(text[_index(start + place)], np.uint8(_SPACE))
                at = at + length if length else _put_word(out, at, _MISSING)
                cursors[_index(text_column)] = start + length
                text_column += 1
            else:
                value = numbers[_index(number_column), row]
                if value != value:
                    at = _put_word(out, at, _MISSING)
                elif (kind == INTEGER and abs(value) < 1e18) or (value < -1e15 if kind == FROM_LOG10 else value == 0):
                    at = _put_integer(out, at, int(value) if kind == INTEGER else 0)
                elif value > 1e15 if kind == FROM_LOG10 else abs(value) == math.inf:
                    out[_index(at)] = _MINUS
                    at = _put_word(out, at + (value < 0), _INFINITE)
                else:
                    if kind == FROM_LOG10:
                        exponent = math.floor(value)
                        scaled = 1e5 * math.exp((value - exponent) * _LOG_10)
                    else:
                        out[_index(at)] = _MINUS
                        at += value < 0
                        # 78913 / 2 ** 18 is log10(2), so this is the decimal exponent or one less.
                        exponent = ((((bits[_index(number_column), row] >> 52) & 2047) - 1023) * 78913) >> 18
                        if abs(exponent) < _LARGEST_POWER - 10:
                            exponent += abs(value) >= _POWERS_OF_TEN[_index(_LARGEST_POWER + exponent + 1)]
                            scaled = abs(value) * _POWERS_OF_TEN[_index(_LARGEST_POWER + 5 - exponent)]
                        else:
                            logarithm = math.log10(abs(value))
                            exponent = math.floor(logarithm)
                            scaled = 1e5 * math.exp((logarithm - exponent) * _LOG_10)
                    digits = int(scaled + 0.5)
                    if digits == 1_000_000:
                        digits, exponent = 100_000, exponent + 1
                    is_plain = -4 <= exponent <= 5
                    at = _put_digits(out, at, digits, exponent if is_plain else 0)
                    if not is_plain:
                        out[_index(at)] = _E
                        at = _put_integer(out, at + 1, exponent)
                number_column += 1
            out[_index(at)] = _TAB
            at += 1
        out[_index(at - 1)] = _NEWLINE
        offsets[row + 1] = at
