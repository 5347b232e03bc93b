"""From rows of packed calls or dosages to tiles: [people, LANES] centred genotypes, with 0 for a missing call."""

import numpy as np

from kinlocus.kernels.lanes import LANES, Vector, gather, load, store, subroutine, where


@subroutine
def interleave(packed: np.ndarray, rows: np.ndarray, copies: np.ndarray, words: np.ndarray) -> None:
    """Put the same sixteen people of each variant side by side."""
    for lane in range(LANES):
        row, copy = packed[rows[lane]], copies[lane].view(np.uint8)
        for index in range(len(row)):
            copy[index] = row[index]
    for word in range(len(words)):
        store(words, word * LANES, gather(copies, word, len(words)))


@subroutine
def unpack(words: np.ndarray, mean: Vector, file_index: np.ndarray, out: np.ndarray) -> None:
    none, one, two = 0 - mean, 1 - mean, 2 - mean
    for person in range(len(file_index)):
        index = np.intp(file_index[person])
        # Each of the call's two bits is moved to the sign.
        high = load(words, (index >> 4) * LANES) << (30 - 2 * (index & 15))
        low = (high + high) < 0
        store(out, person * LANES, where(high < 0, where(low, none, one), where(low, 0, two)))


@subroutine
def transpose(dosages: np.ndarray, rows: np.ndarray, mean: Vector, file_index: np.ndarray, out: np.ndarray) -> None:
    for lane in range(LANES):
        row = dosages[rows[lane]]
        for person in range(len(file_index)):
            out[person, lane] = row[np.uint32(file_index[person])]
    for person in range(len(file_index)):
        dosage = load(out, person * LANES)
        store(out, person * LANES, where(dosage > -1, dosage - mean, 0))
