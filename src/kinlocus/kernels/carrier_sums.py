"""The sums of `kernels.moments` for a rare variant, from its carriers and their relatives alone.

With `v` the genotypes less the usual one and `m` their mean, `P g = A v - [B, A1] t`, where `t = (B'g, m)`. The first
term is zero outside the carriers' blocks, whose people are called *touched*. The second is every person's *drift*.
"""

from typing import NamedTuple

import numpy as np

from kinlocus.kernels.carrier_lists import Carriers
from kinlocus.kernels.lanes import LANES, floats, inlined, kernel, load, prefetch, store, subroutine, total, where

EXTRAS = 5
"""The last columns of the table: A1, A_ii, P_ii and the two weights of squared shifts."""
POWER_BITS = 4
_AHEAD = 16


class People(NamedTuple):
    """One null fit, by person in block order. Floats are float32."""

    place: np.ndarray
    """The row of each person in the file, or -1."""
    table: np.ndarray
    """[people, whole vectors]: the columns of B, others whose product with `g` is wanted, zeros, and the extras."""
    column_sums: np.ndarray
    is_in_drift: np.ndarray
    """1 for the columns of B, and 0 for the others."""
    singles: int
    """The people before this row have no relatives."""
    blocks: np.ndarray
    """For each later person: their block's first row, its size, and where their row of A starts in `entries`."""
    entries: np.ndarray
    coefficients: np.ndarray
    """[people, LANES], of the powers of the shift; or no rows."""
    exponent_bits: np.ndarray
    """[POWER_BITS, LANES]: in binary, the power that each lane of `coefficients` goes with, less one."""


class Touched(NamedTuple):
    """Room for one variant's touched people. It need not be cleared."""

    rows: np.ndarray
    genotypes: np.ndarray
    shifts: np.ndarray
    slot: np.ndarray
    """By a block's first row, where the block starts in these arrays, if `rows` agrees."""
    carriers: np.ndarray
    steps: np.ndarray

    @classmethod
    def empty(cls, people: int, kept: int) -> Touched:
        """With room to keep the rows and shifts of this many variants."""
        lists = (max(kept, 1) * (people + LANES),)
        return cls(
            np.empty(lists, np.uint32),
            np.empty(people, np.float32),
            np.empty(lists, np.float32),
            np.empty(people, np.uint32),
            np.empty(people, np.uint32),
            np.empty(people, np.float32),
        )


class Sums(NamedTuple):
    """A row for each variant."""

    linear: np.ndarray
    """The centred genotypes' products with the table's columns."""
    drift: np.ndarray
    """`t`, in the same columns."""
    squares: np.ndarray
    """Over the touched: v'Av, the two weighted sums of squared shifts and the largest one; then the squared drifts
    summed with P_ii and with the two weights."""
    powers: np.ndarray
    """[2, LANES]: sum(c d^m) and sum(c d^(m-1)) over the touched."""
    ends: np.ndarray
    """Where its kept rows and shifts end. Each list is padded to whole vectors with shifts of zero."""


@kernel
def measure(
    people: People, carriers: Carriers, rows: np.ndarray, means: np.ndarray, keep: bool, room: Touched, sums: Sums
) -> None:
    """With `keep`, the touched people and their shifts stay in `room`, and no powers are summed."""
    width, end = people.table.shape[1], 0
    for variant in range(len(rows)):
        touched = Touched(room.rows[end:], room.genotypes, room.shifts[end:], room.slot, room.carriers, room.steps)
        mean = means[variant] - carriers.usual[rows[variant]]
        linear, drift = sums.linear[variant], sums.drift[variant]
        count = _select(people.place, carriers, rows[variant], mean, touched)
        _add_rows(people.table, touched.carriers[:count], touched.steps, linear)
        for column in range(width):
            linear[column] -= mean * people.column_sums[column]
            drift[column] = linear[column] * people.is_in_drift[column]
        drift[width - EXTRAS] = mean
        count = _spread(people, count, touched)
        _shift(people, drift, count, touched, sums.squares[variant])
        if keep:
            store(touched.rows, count, 0)
            store(touched.shifts, count, 0)
            end = sums.ends[variant] = end + count + -count % LANES
        elif len(people.coefficients):
            _add_powers(people, touched.rows[:count], touched.shifts, sums.powers[variant])


@subroutine
def _select(place: np.ndarray, carriers: Carriers, row: int, mean: float, touched: Touched) -> np.intp:
    """The carriers who are in the model, with their genotypes less the usual one."""
    count, usual, if_missing = np.uint64(0), np.float32(carriers.usual[row]), np.float32(mean)
    for entry in range(np.uint64(carriers.starts[row]), np.uint64(carriers.starts[row + 1])):
        prefetch(place, carriers.people[min(entry + np.uint64(2 * _AHEAD), np.uint64(len(carriers.people) - 1))])
        person, step = place[np.uint32(carriers.people[entry])], carriers.dosages[entry] - usual
        if person >= 0:
            touched.carriers[count], touched.steps[count] = person, step if step == step else if_missing
            count += np.uint64(1)
    return np.intp(count)


@inlined
def _fetch(table: np.ndarray, rows: np.ndarray, index: int) -> None:
    """Rows are scattered over far more memory than the cache holds, so each is asked for ahead of its use."""
    width = table.shape[1]
    start = np.intp(rows[np.uint64(min(index + _AHEAD, len(rows) - 1))]) * width
    prefetch(table, start)
    prefetch(table, start + width - LANES)


@subroutine
def _add_rows(table: np.ndarray, rows: np.ndarray, steps: np.ndarray, out: np.ndarray) -> None:
    width = table.shape[1]
    for column in range(0, width, LANES):
        store(out, column, 0)
    # Short chunks keep float32 sums accurate, and their rows in the cache from one vector to the next.
    for start in range(0, len(rows), 128):
        for column in range(0, width, LANES):
            partial = floats(0)
            for index in range(start, min(start + 128, len(rows))):
                if column == 0:
                    _fetch(table, rows, index)
                partial += load(table, np.intp(rows[np.uint64(index)]) * width + column) * steps[np.uint64(index)]
            store(out, column, load(out, column) + partial)


@subroutine
def _spread(people: People, carriers: int, touched: Touched) -> np.intp:
    """List the touched people, with `v` and with `A v` in place of their shifts. Returns their number."""
    count, own = np.uint64(0), np.uint64(people.table.shape[1] - EXTRAS + 1)
    for index in range(carriers):
        row, step = touched.carriers[index], touched.steps[index]
        ahead = np.intp(touched.carriers[np.uint64(min(index + _AHEAD, carriers - 1))])
        prefetch(people.blocks, 3 * max(int(ahead) - people.singles, 0))
        prefetch(touched.slot, ahead)
        soon = np.intp(touched.carriers[min(index + _AHEAD // 2, carriers - 1)]) - people.singles
        if soon >= 0:
            prefetch(people.entries, np.intp(people.blocks[soon, 2]))
        if row < people.singles:
            touched.rows[count], touched.genotypes[count] = row, step
            touched.shifts[count] = people.table[row, own] * step
            count += np.uint64(1)
            continue
        record = people.blocks[np.uint64(row - people.singles)]
        first, size, entry = record[0], record[1], record[2]
        slot = np.uint64(touched.slot[first])
        if slot >= count or touched.rows[slot] != first:
            slot = touched.slot[first] = count
            for member in range(size):
                touched.rows[count], touched.genotypes[count], touched.shifts[count] = first + member, 0, 0
                count += np.uint64(1)
        touched.genotypes[slot + row - first] = step
        for member in range(size):
            touched.shifts[slot + member] += people.entries[entry + member] * step
    return np.intp(count)


@subroutine
def _shift(people: People, drift: np.ndarray, count: int, touched: Touched, out: np.ndarray) -> None:
    table, width, rows = people.table, people.table.shape[1], touched.rows[:count]
    form = first = second = peak = of_drift = first_drift = second_drift = 0.0
    for index in range(count):
        _fetch(table, rows, index)
        row, products = rows[index], floats(0)
        for column in range(0, width, LANES):
            products += load(table, np.intp(row) * width + column) * load(drift, column)
        extras = table[row, width - 3 :]
        inverse, pull = np.float32(1) / extras[0], total(products)
        form += touched.genotypes[index] * touched.shifts[index]
        shift = touched.shifts[index] = (touched.shifts[index] - pull) * inverse
        square, drift_square = shift * shift, (pull * inverse) * (pull * inverse)
        first, second, peak = first + extras[1] * square, second + extras[2] * square, max(peak, square)
        of_drift += extras[0] * drift_square
        first_drift, second_drift = first_drift + extras[1] * drift_square, second_drift + extras[2] * drift_square
    out[0], out[1], out[2], out[3] = form, first, second, peak
    out[4], out[5], out[6] = of_drift, first_drift, second_drift


@subroutine
def _add_powers(people: People, rows: np.ndarray, shifts: np.ndarray, out: np.ndarray) -> None:
    """Every rung of the ladder at once: each lane raises the shift to its own power."""
    bits = people.exponent_bits
    ones, twos, fours, eights = load(bits, 0) > 0, load(bits, LANES) > 0, load(bits, 32) > 0, load(bits, 48) > 0
    above = below = floats(0)
    for index in range(len(rows)):
        _fetch(people.coefficients, rows, index)
        # High powers of tiny shifts add nothing, and would be slow denormal numbers.
        shift = shifts[index] if abs(shifts[index]) > 0.01 else np.float32(0)
        square = shift * shift
        fourth = square * square
        power = where(ones, shift, 1) * where(twos, square, 1) * where(fours, fourth, 1)
        term = load(people.coefficients, np.intp(rows[index]) * LANES) * power * where(eights, fourth * fourth, 1)
        above, below = above + term * shift, below + term
    store(out, 0, above)
    store(out, LANES, below)
