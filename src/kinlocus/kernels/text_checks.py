"""Checks on the text cells of variants. A column is given by its cells' `starts` and `lengths` in `text`."""

import numpy as np
from numba import njit

_LOWER_CASE_BIT = 0x20
_IS_BASE = np.isin(np.arange(256), list(b"ACGTacgt"))
_R, _S, _ZERO, _NINE = b"rs09"

_index = np.uint64


@njit(inline="always")
def _match(text: np.ndarray, first: int, second: int, length: int) -> bool:
    difference = 0
    for place in range(length):
        difference |= text[_index(first + place)] ^ text[_index(second + place)]
    return difference == 0


@njit(cache=True, nogil=True)
def upper_case_sequences(text: np.ndarray, starts: np.ndarray, lengths: np.ndarray, is_sequence: np.ndarray) -> None:
    """Marks the cells that hold only A, C, G and T in either case, and puts those in upper case."""
    for row in range(starts.size):
        start, stop = starts[row], starts[row] + lengths[row]
        is_valid = stop > start
        for at in range(start, stop):
            is_valid &= _IS_BASE[text[_index(at)]]
        is_sequence[row] = is_valid
        if is_valid:
            for at in range(start, stop):
                text[_index(at)] &= ~_LOWER_CASE_BIT


@njit(cache=True, nogil=True)
def mark_equal(
    text: np.ndarray,
    starts: np.ndarray,
    lengths: np.ndarray,
    other_starts: np.ndarray,
    other_lengths: np.ndarray,
    is_equal: np.ndarray,
) -> None:
    for row in range(starts.size):
        is_equal[row] = lengths[row] == other_lengths[row] and _match(
            text, starts[row], other_starts[row], lengths[row]
        )


@njit(cache=True, nogil=True)
def number_distinct(
    text: np.ndarray, starts: np.ndarray, lengths: np.ndarray, codes: np.ndarray, first_rows: np.ndarray
) -> int:
    """Numbers the distinct cells in order of appearance, notes the first row of each, and returns their count."""
    count = 0
    for row in range(starts.size):
        # The latest first, since a chromosome's rows follow one another.
        code = count - 1
        while code >= 0:
            seen = _index(first_rows[_index(code)])
            if lengths[seen] == lengths[row] and _match(text, starts[seen], starts[row], lengths[row]):
                break
            code -= 1
        if code < 0:
            code, first_rows[count], count = count, row, count + 1
        codes[row] = code
    return count


@njit(cache=True, nogil=True)
def mark_rsids(text: np.ndarray, starts: np.ndarray, lengths: np.ndarray, is_rsid: np.ndarray) -> None:
    for row in range(starts.size):
        start = starts[row]
        is_valid = lengths[row] > 2 and text[_index(start)] == _R and text[_index(start + 1)] == _S
        for at in range(start + 2, start + lengths[row] * is_valid):
            is_valid &= (text[_index(at)] >= _ZERO) & (text[_index(at)] <= _NINE)
        is_rsid[row] = is_valid
