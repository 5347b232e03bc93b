"""What a .pgen's header says that pgenlib neither tells nor checks.

It has two magic bytes, the mode, the counts of variants and of people, and a byte of widths. In the mode whose records
vary in width there follow the offset of each block of variants, and then each block's record types and lengths.
"""

import struct
from pathlib import Path

import numpy as np

from kinlocus.errors import InputError

_HEADER = struct.Struct("<2xBIIB")
_HARD_CALL_MODES, _VARIABLE_WIDTH = (0x01, 0x02), 0x10
_BLOCK_VARIANTS = 1 << 16
_DOSAGE_BITS, _EVERYBODY_HAS_A_DOSAGE = 0x60, 0x40
_LONGEST_BLANK_RECORD = 8


def may_hold_dosages(path: Path) -> bool:
    """Record types that fit in four bits have none."""
    with path.open("rb") as file:
        mode, _, _, widths = _HEADER.unpack(file.read(_HEADER.size).ljust(_HEADER.size, b"\0"))
    return mode not in _HARD_CALL_MODES and not (mode == _VARIABLE_WIDTH and widths & 15 < 4)


def check_end(path: Path) -> None:
    """Refuse a file that has grown, or whose end is still blank, as downloads that went wrong leave it.

    pgenlib would read either as genotypes. It has opened the file, and so has checked the rest of the header.
    """
    with path.open("rb") as file:
        mode, variants, _, widths = _HEADER.unpack(file.read(_HEADER.size).ljust(_HEADER.size, b"\0"))
        if mode != _VARIABLE_WIDTH or widths & 15 >= 8:
            return
        type_bits, length_bytes, allele_bytes = 8 if widths & 4 else 4, (widths & 3) + 1, widths >> 4 & 3
        earlier, last = divmod(variants - 1, _BLOCK_VARIANTS)
        file.seek(_HEADER.size + 8 * earlier)
        offset, count = int.from_bytes(file.read(8), "little"), last + 1
        bits_a_variant = type_bits + 8 * (length_bytes + allele_bytes) + (widths >> 6 == 3)
        file.seek(earlier * _BLOCK_VARIANTS * bits_a_variant // 8, 1)
        types = file.read(-(-count * type_bits // 8))
        digits = np.frombuffer(file.read(count * length_bytes).ljust(count * length_bytes, b"\0"), dtype=np.uint8)
        lengths = digits.reshape(count, length_bytes) @ 256 ** np.arange(length_bytes)
        ends = offset + np.cumsum(lengths)
        if (size := file.seek(0, 2)) != ends[-1]:
            raise InputError(
                f"{path} is damaged: it has {size:,} bytes, and its index says {ends[-1]:,}. Copy or download it again."
            )
        # A variant that nobody carries is stored in a byte, unless it has a dosage for everybody.
        for row in np.flatnonzero(lengths > _LONGEST_BLANK_RECORD)[-1:]:
            file.seek(ends[row] - lengths[row])
            has_all_dosages = type_bits == 8 and types[row] & _DOSAGE_BITS == _EVERYBODY_HAS_A_DOSAGE
            if not has_all_dosages and not any(file.read(lengths[row])):
                raise InputError(f"{path} ends in zeros, as an unfinished copy does. Copy or download it again.")
