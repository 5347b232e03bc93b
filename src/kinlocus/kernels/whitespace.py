"""Aligned columns to single spaces, at the speed of a CSV parser."""

import numpy as np
from numba import njit

SPACE, TAB, NEWLINE, RETURN = 32, 9, 10, 13


@njit(cache=True, nogil=True)
def squeeze_blanks(text: np.ndarray) -> np.ndarray:
    """The bytes with each run of blanks as one space, and none at either end of a line."""
    squeezed = np.empty(text.size + 1, np.uint8)
    size = 0
    after_blank = True
    for byte in text:
        if byte in (NEWLINE, RETURN):
            if size > 0 and squeezed[size - 1] == SPACE:
                size -= 1
            squeezed[size] = byte
            size += 1
            after_blank = True
        else:
            blank = (byte == SPACE) | (byte == TAB)
            squeezed[size] = SPACE if blank else byte
            size += 1 - (blank & after_blank)
            after_blank = blank
    return squeezed[:size]
