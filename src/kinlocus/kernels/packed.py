"""Counting, decoding and packing genotypes, in both forms of `io.genotypes.source.Block`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import njit, types
from numba.extending import intrinsic
from numpy.typing import ArrayLike

TWO_COPIES, MISSING, ONE_COPY, NO_COPY = 0, 1, 2, 3
DOSAGE_OF_CODE = np.array([2, np.nan, 1, 0], dtype=np.float32)
_DOSAGES_OF_BYTE = DOSAGE_OF_CODE[(np.arange(256)[:, None] >> np.arange(0, 8, 2)) & 3]
_HARD_CALL_DISTANCE = 0.1  # plink2's default --hard-call-threshold
_intrinsic: Any = intrinsic  # its type hints do not drop the first argument


def packed_width(people: int) -> int:
    """Bytes in one packed row."""
    return (people + 3) // 4


class PeopleSubset:
    """Some of a file's people, in any order. A person listed twice is decoded twice and counted once."""

    def __init__(self, indices: ArrayLike, people_in_file: int) -> None:
        self.indices = np.array(indices, dtype=np.int64)
        self.people_in_file = people_in_file
        if self.indices.size and not 0 <= self.indices.min() <= self.indices.max() < people_in_file:
            raise IndexError(f"People are numbered from 0 to {people_in_file - 1}.")
        self.included = np.zeros(people_in_file, dtype=np.bool_)
        self.included[self.indices] = True
        self.distinct = int(self.included.sum())
        self.is_everyone = np.array_equal(self.indices, np.arange(people_in_file))
        bits = np.zeros((-(-people_in_file // 32) * 32, 2), dtype=np.bool_)
        bits[:people_in_file, 0] = self.included
        self.mask = np.packbits(bits, bitorder="little").view(np.uint64)
        """The low bit of each included person's two, 32 people a word."""
        self.key = self.mask.tobytes()
        """The same for any subset with the same members."""

    def __len__(self) -> int:
        return len(self.indices)

    def where(self, flags: np.ndarray) -> PeopleSubset:
        """Those for whom `flags`, which has an entry for each person in the file, is true."""
        return PeopleSubset(self.indices[flags[self.indices]], self.people_in_file)


@dataclass(frozen=True)
class AlleleCounts:
    """Per variant, over the people with a call. Mean and variance (ddof 0) are 0 where nobody has one."""

    called: np.ndarray
    mean: np.ndarray
    variance: np.ndarray

    @classmethod
    def of_sums(cls, called: np.ndarray, total: np.ndarray, squares: np.ndarray) -> AlleleCounts:
        divisor = np.maximum(called, 1)
        mean = total / divisor
        return cls(called.astype(np.int64), mean, np.maximum(squares / divisor - mean * mean, 0))


def count_alleles(genotypes: np.ndarray, subset: PeopleSubset) -> AlleleCounts:
    """Number of calls, and mean and variance of the effect allele's dosage."""
    return AlleleCounts.of_sums(*dosage_sums(genotypes, subset, np.arange(len(genotypes))))


def dosage_sums(genotypes: np.ndarray, subset: PeopleSubset, rows: np.ndarray) -> np.ndarray:
    """[3, rows]: the number of calls, and the sums of their dosages and of the squares."""
    genotypes = _checked(genotypes, subset)
    if genotypes.dtype != np.uint8:
        return _sum_dosages(genotypes, rows, subset.included)
    none, one, two = _count_packed(genotypes, rows, subset.mask, subset.distinct)
    return np.array([none + one + two, one + 2 * two, one + 4 * two], float)


def count_genotypes(genotypes: np.ndarray, subset: PeopleSubset) -> np.ndarray:
    """People with 0, 1 and 2 effect alleles, as [3, variants]. A dosage counts if within 0.1 of a whole number."""
    genotypes = _checked(genotypes, subset)
    packed = genotypes if genotypes.dtype == np.uint8 else pack(genotypes)
    return _count_packed(packed, np.arange(len(packed)), subset.mask, subset.distinct)


def decode(genotypes: np.ndarray, subset: PeopleSubset) -> np.ndarray:
    """Dosages as float32 [variants, people of the subset], with NaN for a missing call."""
    genotypes = _checked(genotypes, subset)
    if genotypes.dtype != np.uint8:
        return genotypes.take(subset.indices, axis=1)
    dosages = np.empty((len(genotypes), len(subset)), dtype=np.float32)
    _decode(genotypes, subset.indices, subset.is_everyone, dosages)
    return dosages


def pack(dosages: ArrayLike) -> np.ndarray:
    """Packed rows from [variants, people] dosages. Any value further than 0.1 from 0, 1 or 2 is a missing call."""
    values = np.asarray(dosages)
    return _pack(np.require(values, np.int8 if values.dtype == np.int8 else np.float32, ["C", "W"]))


def compact(dosages: np.ndarray) -> np.ndarray:
    """Packed rows if C-contiguous float32 dosages are all hard calls, else the dosages themselves.

    A negative whole number is packed as a missing call.
    """
    return _pack(dosages) if _are_hard_calls(dosages) else dosages


def _checked(genotypes: np.ndarray, subset: PeopleSubset) -> np.ndarray:
    """The kernels check no bounds, and compile once for each kind of array."""
    is_packed = genotypes.dtype == np.uint8
    width = packed_width(subset.people_in_file) if is_packed else subset.people_in_file
    if genotypes.ndim != 2 or genotypes.shape[1] != width:
        raise ValueError(f"Genotypes of shape {genotypes.shape} do not hold {subset.people_in_file} people.")
    return np.require(genotypes, np.uint8 if is_packed else np.float32, ["C", "W"])


@_intrinsic
def popcount(typing_context: Any, word: Any) -> Any:
    """Set bits of a uint64, inside a Numba kernel."""
    return types.int64(types.uint64), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


@_intrinsic
def load_word(typing_context: Any, rows: Any, offset: Any) -> Any:
    """The eight bytes at any offset of a C-contiguous uint8 array as a uint64, inside a Numba kernel."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        word = context.get_value_type(types.uint64)
        return builder.load(builder.bitcast(builder.gep(data, [arguments[1]]), word.as_pointer()), align=1, typ=word)

    return types.uint64(rows, types.int64), generate


@njit(cache=True, nogil=True)
def _count_packed(rows: np.ndarray, chosen: np.ndarray, mask: np.ndarray, people: int) -> np.ndarray:
    width, counts = rows.shape[1], np.empty((3, len(chosen)), dtype=np.int64)
    for place, variant in enumerate(chosen):
        start = variant * width
        # The mask hides what a row's last word takes from the next row; only the array's end needs single bytes.
        words = min(len(mask), (rows.size - start) // 8)
        low = high = both = 0
        for index in range(words):
            word = load_word(rows, start + 8 * index)
            low_bits, high_bits = word & mask[index], (word >> np.uint64(1)) & mask[index]
            low += popcount(low_bits)
            high += popcount(high_bits)
            both += popcount(low_bits & high_bits)
        for person in range(32 * words, 4 * width):
            if (mask[words] >> np.uint64(2 * (person & 31))) & np.uint64(1):
                code = (rows[variant, person >> 2] >> (2 * (person & 3))) & 3
                low += code & 1
                high += code >> 1
                both += code == NO_COPY
        counts[0, place] = both
        counts[1, place] = high - both
        counts[2, place] = people - low - high + both
    return counts


@njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})
def _sum_dosages(rows: np.ndarray, chosen: np.ndarray, included: np.ndarray) -> np.ndarray:
    sums = np.empty((3, len(chosen)))
    for place, variant in enumerate(chosen):
        count, total, square = 0, 0.0, 0.0
        for person in range(rows.shape[1]):
            dosage = np.float64(rows[variant, person])
            counted = included[person] & (dosage == dosage)
            dosage = dosage if counted else np.float64(0)
            count += counted
            total += dosage
            square += dosage * dosage
        sums[0, place], sums[1, place], sums[2, place] = count, total, square
    return sums


@njit(cache=True, nogil=True)
def _decode(rows: np.ndarray, indices: np.ndarray, is_everyone: bool, dosages: np.ndarray) -> None:
    whole_bytes = len(indices) // 4 if is_everyone else 0
    for variant in range(len(rows)):
        for byte in range(whole_bytes):
            value = rows[variant, byte]
            for slot in range(4):
                dosages[variant, 4 * byte + slot] = _DOSAGES_OF_BYTE[value, slot]
        for column in range(np.uint64(4 * whole_bytes), np.uint64(len(indices))):
            person = np.uint64(indices[column])
            dosages[variant, column] = _DOSAGES_OF_BYTE[rows[variant, person >> np.uint64(2)], person & np.uint64(3)]


@njit(cache=True, nogil=True)
def _are_hard_calls(dosages: np.ndarray) -> bool:
    for variant in range(len(dosages)):
        uncertain = False
        for person in range(dosages.shape[1]):
            dosage = dosages[variant, person]
            uncertain |= abs(dosage - np.rint(dosage)) > np.float32(1e-6)
        if uncertain:
            return False
    return True


@njit(cache=True, nogil=True)
def _pack(dosages: np.ndarray) -> np.ndarray:
    variants, people = dosages.shape
    rows = np.empty((variants, (people + 3) // 4), dtype=np.uint8)
    codes = np.zeros(4 * rows.shape[1], dtype=np.uint8)
    quartets = codes.view(np.uint32)
    limit = np.float32(_HARD_CALL_DISTANCE + 1e-6)
    for variant in range(variants):
        for person in range(people):
            dosage = np.float32(dosages[variant, person])
            none, one, two = (
                abs(dosage) <= limit,
                abs(dosage - np.float32(1)) <= limit,
                abs(dosage - np.float32(2)) <= limit,
            )
            codes[person] = MISSING + 2 * none + one - two
        for byte in range(len(quartets)):
            quartet = quartets[byte]
            rows[variant, byte] = quartet | quartet >> 6 | quartet >> 12 | quartet >> 18
    return rows
