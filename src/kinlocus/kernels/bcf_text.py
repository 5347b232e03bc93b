"""BCF 2.2 records as VCF text with only GT, DS and GP, so that one parser interprets both formats.

A record is two lengths, then site data (chromosome, position, counts, ID, alleles...), then each FORMAT field's key,
type and values for all people. A type byte holds the kind of value in its low four bits and the count in the high four.
"""

import numpy as np

from kinlocus.kernels.byte_loops import parser, parser_step
from kinlocus.kernels.packed import load_word

_INT8, _INT16, _INT32, _FLOAT, _CHARACTER = 1, 2, 3, 5, 7
_SIZES = np.array([0, 1, 2, 4, 0, 4, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0])
_FLOAT_END = 0x7F800002
_FIXED_BYTES = 32
_NAMES = np.frombuffer(b"GTDSGP", dtype=np.uint8)
_TAB, _NEWLINE, _COLON, _COMMA, _DOT, _SLASH, _ZERO, _MINUS = b"\t\n:,./0-"

TEXT_PER_BYTE = 4
"""No byte of a record becomes more text than this: the longest is an int8 allele number with its separator."""


@parser
def whole_records(data: np.ndarray, most: int) -> tuple[int, int]:
    """How many whole records `data` starts with, up to `most`, and their bytes."""
    at = count = 0
    while count < most and at + 8 <= len(data):
        end = at + 8 + _unsigned(data, at, 4) + _unsigned(data, at + 4, 4)
        if end > len(data):
            break
        at, count = end, count + 1
    return count, at


@parser
def write_text(
    data: np.ndarray,
    keys: tuple[int, int, int],
    contigs: np.ndarray,
    fields: np.ndarray,
    text: np.ndarray,
    dosages: np.ndarray,
    copied: np.ndarray,
) -> tuple[int, int]:
    """Returns the length of the text and -1, or 0 and the index of a damaged record.

    `keys` are the header's numbers for GT, DS and GP, `contigs` has a zero-padded name a row, and `fields` is a 3 by 4
    scratch array. A record whose DS needs no interpreting goes straight to its row of `dosages`, and is flagged in
    `copied`.
    """
    at = out = record = 0
    people = dosages.shape[1]
    while at < len(data):
        middle = at + 8 + _unsigned(data, at, 4)
        end = middle + _unsigned(data, at + 4, 4)
        if middle < at + _FIXED_BYTES or _unsigned(data, at + 28, 3) != people:
            return 0, record
        out = _write_site(data, at, middle, contigs, text, out)
        found = _find_fields(data, middle, end, data[at + 31], people, keys, fields)
        if out < 0 or found < 0:
            return 0, record
        is_biallelic = _unsigned(data, at + 26, 2) == 2
        copied[record] = is_biallelic and _copy_dosages(data, fields[:found], dosages[record])
        found = 0 if copied[record] else found
        for index in range(found):
            text[out], text[out + 1] = _COLON if index else _TAB, _NAMES[2 * fields[index, 0]]
            text[out + 2] = _NAMES[2 * fields[index, 0] + 1]
            out += 3
        if found == 1 and fields[0, 0] == 0 and fields[0, 2] == _INT8 and fields[0, 3] == 2:
            calls = data[fields[0, 1] : fields[0, 1] + 2 * people]
            if _write_plain_calls(calls, text[out : out + 4 * people]):
                out, found = out + 4 * people, 0
        for person in range(people if found else 0):
            for index in range(found):
                kind, count = fields[index, 2], fields[index, 3]
                text[out] = _COLON if index else _TAB
                start = fields[index, 1] + person * count * _SIZES[kind]
                if fields[index, 0] == 0:
                    out = _write_call(data, start, _SIZES[kind], count, text, out + 1)
                else:
                    out = _write_floats(data, start, count, text, out + 1)
        text[out] = _NEWLINE
        at, out, record = end, out + 1, record + 1
    return out, -1


@parser_step
def _write_site(data: np.ndarray, start: int, end: int, contigs: np.ndarray, text: np.ndarray, out: int) -> int:
    contig, alleles = _unsigned(data, start + 8, 4), _unsigned(data, start + 26, 2)
    if contig >= len(contigs) or not contigs[contig, 0]:
        return -1
    for character in contigs[contig]:
        text[out] = character
        out += character > 0
    text[out] = _TAB
    out = _write_integer((_unsigned(data, start + 12, 4) + 1) & 0xFFFFFFFF, text, out + 1)
    at = start + _FIXED_BYTES
    for column in range(max(alleles, 2) + 4):  # ID, the alleles, then empty QUAL, FILTER and INFO
        text[out] = _COMMA if 2 < column <= alleles else _TAB
        out = first = out + 1
        if column <= alleles:
            at, kind, length = _read_type(data, at, end)
            if at < 0 or at + length > end or (length and kind != _CHARACTER):
                return -1
            for character in data[at : at + length]:
                text[out] = character
                out += character >= 32
            at += length
        if out == first:
            text[out] = _DOT
            out += 1
    return out


@parser_step
def _find_fields(
    data: np.ndarray, at: int, end: int, count: int, people: int, keys: tuple[int, int, int], fields: np.ndarray
) -> int:
    """Fills rows of [index into `keys`, start, kind, values a person], and returns how many, or -1 on damage."""
    found = 0
    for _ in range(count):
        at, kind, _one = _read_type(data, at, end)
        if at < 0 or at + _SIZES[kind] > end:
            return -1
        key = _unsigned(data, at, _SIZES[kind])
        at, kind, values = _read_type(data, at + _SIZES[kind], end)
        if at < 0 or at + people * values * _SIZES[kind] > end:
            return -1
        for index in range(3):
            if key == keys[index] and values and found < 3:
                if not (kind == _FLOAT if index else _INT8 <= kind <= _INT32):
                    return -1
                fields[found, 0], fields[found, 1], fields[found, 2], fields[found, 3] = index, at, kind, values
                found += 1
        at += people * values * _SIZES[kind]
    return found


@parser_step
def _read_type(data: np.ndarray, at: int, end: int) -> tuple[int, int, int]:
    """The start of the values, or -1 on damage; their kind; their count. A count of 15 or more follows the byte."""
    if at >= end:
        return -1, 0, 0
    kind, count = np.int64(data[at] & 15), np.int64(data[at] >> 4)
    if count < 15:
        return at + 1, kind, count  # type: ignore[return-value]
    if at + 1 >= end or at + 2 + _SIZES[data[at + 1] & 15] > end:
        return -1, 0, 0
    size = _SIZES[data[at + 1] & 15]
    return at + 2 + size, kind, _unsigned(data, at + 2, size)  # type: ignore[return-value]


@parser_step
def _copy_dosages(data: np.ndarray, fields: np.ndarray, dosages: np.ndarray) -> bool:
    """Whether everybody had a diploid GT and one DS from 0 to 2."""
    calls = values = -1
    for index in range(len(fields)):
        calls = (
            fields[index, 1] if fields[index, 0] == 0 and fields[index, 2] == _INT8 and fields[index, 3] == 2 else calls
        )
        values = fields[index, 1] if fields[index, 0] == 1 and fields[index, 3] == 1 else values
    if calls < 0 or values < 0:
        return False
    plain, pairs, floats = True, data[calls:], data[values:]
    for person in range(len(dosages)):
        dosage = np.uint32(load_word(floats, 4 * person - 4) >> np.uint64(32)).view(np.float32)  # stays within the data
        plain &= (pairs[2 * person + 1] < 128) & (dosage >= 0) & (dosage <= 2)
        dosages[person] = dosage
    return plain


@parser_step
def _write_plain_calls(calls: np.ndarray, text: np.ndarray) -> bool:
    """Whether all calls were diploid with one-digit alleles. A value is 2 (allele + 1) + phase, and 0 if missing."""
    plain = True
    for person in range(len(calls) // 2):
        first, second = calls[2 * person] >> 1, calls[2 * person + 1] >> 1
        plain &= (first <= 10) & (second <= 10)
        text[4 * person], text[4 * person + 1] = _TAB, _ZERO - 1 + first if first else _DOT
        text[4 * person + 2], text[4 * person + 3] = _SLASH, _ZERO - 1 + second if second else _DOT
    return plain


@parser_step
def _write_call(data: np.ndarray, at: int, size: int, count: int, text: np.ndarray, out: int) -> int:
    missing = 1 << (8 * size - 1)
    for index in range(count):
        value = _unsigned(data, at + index * size, size)
        if index:
            if value == missing + 1:  # the end of a shorter call
                break
            text[out] = _SLASH
            out += 1
        if 2 <= value < missing:
            out = _write_integer((value >> 1) - 1, text, out)
        else:
            text[out] = _DOT
            out += 1
    return out


@parser_step
def _write_floats(data: np.ndarray, at: int, count: int, text: np.ndarray, out: int) -> int:
    for index in range(count):
        bits = _unsigned(data, at + 4 * index, 4)
        if index:
            if bits == _FLOAT_END:
                break
            text[out] = _COMMA
            out += 1
        value = np.uint32(bits).view(np.float32)
        if value != value:
            text[out] = _DOT
            out += 1
            continue
        text[out] = _MINUS
        out += 1 if value < 0 else 0
        whole, millionths = divmod(int(min(abs(np.float64(value)), 9999) * 1e6 + 0.5), 1_000_000)
        out = _write_integer(whole, text, out)
        if millionths:
            _write_integer(1_000_000 + millionths, text, out)
            text[out] = _DOT
            out += 7
    return out


@parser_step
def _write_integer(value: int, text: np.ndarray, out: int) -> int:
    digits, limit, rest = 1, 10, np.uint64(value)
    while value >= limit:
        digits, limit = digits + 1, 10 * limit
    for place in range(digits):
        text[out + digits - 1 - place] = np.uint64(_ZERO) + rest % np.uint64(10)
        rest //= np.uint64(10)
    return out + digits


@parser_step
def _unsigned(data: np.ndarray, at: int, size: int) -> int:
    value = 0
    for byte in range(size):
        value |= data[at + byte] << 8 * byte
    return value
