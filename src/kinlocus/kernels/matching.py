"""Finding variants in a reference by hashes of their IDs and alleles, and by place. A key of 0 means unknown."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic

NOT_FOUND, ALLELES_DIFFER, AMBIGUOUS = -1, -2, -3
SWAPPED, FLIPPED, PALINDROMIC, INDEL, BY_ID, IN_PLACE, MOVED = (1 << bit for bit in range(7))
"""Flags of a match. `IN_PLACE` and `MOVED` are both off where either side has no position."""

_UNKNOWN = np.uint64(0)
_LOW_HALF = np.uint64(0xFFFFFFFF)
_AHEAD = 16
_MOST_NAMESAKES = 64  # beyond this an ID is a placeholder, which would take quadratic time

Bases = tuple[np.uint64, np.uint64, np.uint64, np.uint64]
"""The keys of A, C, G and T."""


@intrinsic
def _prefetch(typing_context: Any, table: Any, slot: Any) -> Any:
    """A table of millions of variants misses the cache at every look-up, unless it is asked ahead."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), ir.IntType(8).as_pointer())
        number = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, number, number, number])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(function, [address, number(0), number(3), number(1)])

    return types.void(table, types.int64), generate


@njit(inline="always")
def _home(key: np.uint64, size: int) -> Any:
    return np.int64(((key & _LOW_HALF) * np.uint64(size)) >> np.uint64(32))


@njit(cache=True, nogil=True)
def index_ids(ids: np.ndarray, table: np.ndarray) -> None:
    """Fills an open hash table of zeros. An entry has the upper half of an ID's key, and the variant's index plus 1."""
    for variant in range(len(ids)):
        _prefetch(table, _home(ids[min(variant + _AHEAD, len(ids) - 1)], len(table)))  # type: ignore[call-arg]
        if ids[variant]:
            slot, namesakes = _home(ids[variant], len(table)), 0
            while table[slot]:
                namesakes += (table[slot] ^ ids[variant]) <= _LOW_HALF
                slot = slot + 1 if slot + 1 < len(table) else 0
            if namesakes < _MOST_NAMESAKES:
                table[slot] = (ids[variant] & ~_LOW_HALF) | np.uint64(variant + 1)


@njit(inline="always")
def _complement(allele: np.uint64, bases: Bases) -> np.uint64:
    """0 for anything but a single base."""
    opposite = _UNKNOWN
    for index in range(4):
        opposite = bases[3 - index] if allele == bases[index] else opposite
    return opposite


@njit(inline="always")
def _compare(effect: np.uint64, other: np.uint64, first: np.uint64, second: np.uint64, bases: Bases) -> int:
    """Flags for a row's alleles against a reference variant's, or -1 if they cannot be the same variant."""
    opposite_first, opposite_second = _complement(first, bases), _complement(second, bases)
    is_snp = (opposite_first != _UNKNOWN) & (opposite_second != _UNKNOWN)
    kind = PALINDROMIC * (is_snp & (opposite_first == second)) | INDEL * (not is_snp)
    alone = other == _UNKNOWN
    same = (effect == first) & ((other == second) | alone)
    swapped = (effect == second) & ((other == first) | alone)
    if same | swapped:
        return kind | SWAPPED * (not same)
    if is_snp and effect == opposite_first and (other == opposite_second or alone):
        return FLIPPED
    if is_snp and effect == opposite_second and (other == opposite_first or alone):
        return FLIPPED | SWAPPED
    return -1


# Counting references to the shared arrays would make threads wait for each other.
@njit(cache=True, nogil=True, _nrt=False)  # type: ignore[call-overload]
def match_variants(
    ids: np.ndarray,
    places: np.ndarray,
    effects: np.ndarray,
    others: np.ndarray,
    table: np.ndarray,
    reference: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    bases: Bases,
    found: np.ndarray,
    flags: np.ndarray,
) -> None:
    """Fills in each row's best variant, or why it has none, and the match's flags. The reference's places ascend.

    A match by ID beats one by place; then the same place wins, then the same strand, then the same order of alleles.
    """
    known_ids, known_places, known_effects, known_others = reference
    count, cursor = len(known_ids), 0
    for row in range(len(ids)):
        _prefetch(table, _home(ids[min(row + _AHEAD, len(ids) - 1)], len(table)))  # type: ignore[call-arg]
        key, place = ids[row], places[row]
        best, best_rank, tied = NOT_FOUND, -1, False
        slot, by_id, at = _home(key, len(table)), key != _UNKNOWN, -1
        while True:
            if by_id and table[slot]:
                entry = table[slot]
                slot = slot + 1 if slot + 1 < len(table) else 0
                candidate = np.int64(entry & _LOW_HALF) - 1
                if (entry ^ key) > _LOW_HALF or known_ids[candidate] != key:
                    continue
            elif at < 0:
                by_id = False
                if best >= 0 or place == 0:
                    break
                at = cursor = _first_at(known_places, place, cursor)
                continue
            elif at < count and known_places[at] == place:
                candidate = at
                at += 1
            else:
                break
            match = _compare(effects[row], others[row], known_effects[candidate], known_others[candidate], bases)
            if match < 0:
                best = ALLELES_DIFFER if best < 0 else best
                continue
            if place != 0 and known_places[candidate] != 0:
                match |= IN_PLACE if known_places[candidate] == place else MOVED
            # Without the other allele, the order says nothing about which variant is meant.
            exact = (not match & SWAPPED) | (others[row] == _UNKNOWN)
            rank = 4 * (match & IN_PLACE != 0) + 2 * (not match & FLIPPED) + exact
            if rank > best_rank:
                best, best_rank, tied = candidate, rank, False
                flags[row] = match | BY_ID * by_id
            elif rank == best_rank:
                tied |= known_places[candidate] != known_places[best] or (
                    known_effects[candidate] ^ known_others[candidate] != known_effects[best] ^ known_others[best]
                )
        found[row] = AMBIGUOUS if tied else best
        cursor = best if best >= 0 else cursor


@njit(inline="always")
def _first_at(places: np.ndarray, place: int, guess: int) -> int:
    """`searchsorted`, in a few steps where the answer lies just after `guess`, as it does in a sorted file."""
    low, high = 0, len(places)
    if guess < high and places[guess] < place:
        low = guess + 1
        if guess + 4 < high and places[guess + 4] >= place:
            high = guess + 4
    elif guess == 0 or places[guess - 1] < place:
        return guess
    while low < high:
        middle = (low + high) // 2
        if places[middle] < place:
            low = middle + 1
        else:
            high = middle
    return low
