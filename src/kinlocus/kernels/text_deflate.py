"""Deflate (RFC 1951) for tables of measurements: one Huffman code that suits digits, and no search for repeats.

Random digits hardly repeat, so a general compressor spends most of its time on a search that saves little.
"""

import heapq
from collections import Counter

import numpy as np
from numba import njit

from kinlocus.kernels.text import SPARE_BYTES, words_at_every_byte

_END_OF_BLOCK = 256
_LONGEST_CODE = 14
# Occurrences in a hundred rows of results. Every other byte counts 2, which keeps its code within the longest.
_WEIGHTS = {b"0\t": 1700, b"1.": 1100, b"23456789": 800, b"-": 350, b"rs\n": 130, b"ACGT:": 60, b"#N_ech": 15}
_ORDER_OF_LENGTH_CODES = (16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15)

_index = np.uint64


def _code_lengths() -> list[int]:
    weights = {symbol: weight for symbols, weight in _WEIGHTS.items() for symbol in symbols}
    trees = sorted((weights.get(symbol, 2), [symbol]) for symbol in range(_END_OF_BLOCK + 1))
    depths: Counter[int] = Counter()
    while len(trees) > 1:
        (first_weight, first), (second_weight, second) = heapq.heappop(trees), heapq.heappop(trees)
        depths.update(first + second)
        heapq.heappush(trees, (first_weight + second_weight, first + second))
    assert max(depths.values()) <= _LONGEST_CODE
    return [depths[symbol] for symbol in range(_END_OF_BLOCK + 1)]


def _canonical_codes(lengths: list[int]) -> list[int]:
    """With their bits reversed, as the stream takes them."""
    codes, code, previous = [0] * len(lengths), 0, 0
    for length, symbol in sorted((length, symbol) for symbol, length in enumerate(lengths)):
        code <<= length - previous
        codes[symbol] = int(f"{code:0{length}b}"[::-1], 2)
        code, previous = code + 1, length
    return codes


def _block_header(lengths: list[int]) -> tuple[np.ndarray, int]:
    """The bits, and their number, that open a final block with this code and one unused distance code."""
    four_bit_codes = _canonical_codes([4] * 16)
    fields = [(1, 1), (2, 2), (0, 5), (0, 5), (len(_ORDER_OF_LENGTH_CODES) - 4, 4)]
    fields += [(4 if symbol < 16 else 0, 3) for symbol in _ORDER_OF_LENGTH_CODES]
    fields += [(four_bit_codes[length], 4) for length in [*lengths, 1]]
    bits = [value >> place & 1 for value, width in fields for place in range(width)]
    return np.packbits([*bits, *[0] * 8], bitorder="little"), len(bits)


_LENGTHS = np.array(_code_lengths())
_CODES = np.array(_canonical_codes(_LENGTHS.tolist()))
_HEADER, _HEADER_BITS = _block_header(_LENGTHS.tolist())


def deflate_blocks(data: np.ndarray, block_bytes: int) -> list[np.ndarray]:
    """One complete deflate stream for every `block_bytes` of the data."""
    count = -(-len(data) // block_bytes)
    if count == 0:
        return []
    out = np.empty((count, len(_HEADER) + (block_bytes + 1) * _LONGEST_CODE // 8 + 2 * SPARE_BYTES), np.uint8)
    out[:, : len(_HEADER)] = _HEADER
    sizes = np.empty(count, np.int64)
    _encode(data, block_bytes, words_at_every_byte(out.reshape(-1)), out.shape[1], sizes)
    return [stream[:size] for stream, size in zip(out, sizes, strict=True)]


@njit(cache=True, nogil=True)
def _encode(data: np.ndarray, block_bytes: int, out: np.ndarray, room: int, sizes: np.ndarray) -> None:
    for block in range(sizes.size):
        start, stop = block * block_bytes, min((block + 1) * block_bytes, data.size)
        at, count = block * room + _HEADER_BITS // 8, _HEADER_BITS % 8
        waiting = np.int64(_HEADER[_HEADER_BITS // 8])
        # Four codes and the seven bits that may be waiting fit one word.
        while start + 4 <= stop:
            codes = width = 0
            for place in range(4):
                symbol = data[_index(start + place)]
                codes |= _CODES[symbol] << width
                width += _LENGTHS[symbol]
            waiting |= codes << count
            count += width
            out[_index(at)] = waiting
            at, waiting, count, start = at + (count >> 3), waiting >> (count & ~7), count & 7, start + 4
        for place in range(start, stop + 1):
            last = data[place] if place < stop else _END_OF_BLOCK
            waiting |= _CODES[last] << count
            count += _LENGTHS[last]
        out[_index(at)] = waiting
        sizes[block] = at + (count + 7) // 8 - block * room
