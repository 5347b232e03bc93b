"""The one harmoniser: which variant of a reference each row is about, and whether its effect is for the same allele.

`VariantIndex.locate` looks at one row at a time, so it can run on batches. `align` then decides what only the whole
file can tell: its strand, its build, its duplicates, and whether its alleles are labelled the right way round.
"""

import logging
import math
from collections import Counter
from dataclasses import dataclass

import numpy as np
import polars as pl

from kinlocus.errors import InputError
from kinlocus.io.sumstats.duplicates import judge_repeats, repeated_rows
from kinlocus.kernels import matching
from kinlocus.kernels.matching import BY_ID, FLIPPED, IN_PLACE, INDEL, MOVED, PALINDROMIC, SWAPPED

logger = logging.getLogger(__name__)

NAMES = ("id", "effect_allele", "other_allele")
NOT_FOUND = "not found"
UNMATCHED = {
    matching.NOT_FOUND: NOT_FOUND,
    matching.ALLELES_DIFFER: "alleles differ",
    matching.AMBIGUOUS: "fits several variants",
}
KEPT = {
    0: "same alleles",
    SWAPPED: "swapped alleles",
    FLIPPED: "other strand",
    FLIPPED | SWAPPED: "other strand, swapped",
}
_BASES = pl.Enum(list("ACGT"))
_LONE_ALLELE = 128
_ENOUGH_SNPS, _STRAY_SHARE = 5, 0.02
_DECIDING_MAF, _CONTRADICTING_MAF = 0.4, 0.3
_FREQUENCIES_COMPARED = 50_000
_FORWARD, _REVERSE, _UNKNOWN = range(3)


class VariantIndex:
    """A reference's variants, by their `hash_names` and their ascending places. `dosage` is the mean, from 0 to 2."""

    def __init__(self, hashes: np.ndarray, places: np.ndarray, dosage: np.ndarray | None = None) -> None:
        self.dosage, self._has_alleles = dosage, True
        self._keys = tuple(map(_read_only, (hashes[0], places, hashes[1], hashes[2])))
        self._bases = tuple(_hashes(pl.Series(list("ACGT"))))
        self._table = np.zeros(2 * len(places) + 1, dtype=np.uint64)
        matching.index_ids(self._keys[0], self._table)

    @staticmethod
    def without_alleles(ids: pl.Series, places: np.ndarray) -> VariantIndex:
        """Any alleles match, so `locate` tells only which variant is meant."""
        hashes = np.zeros((3, len(ids)), dtype=np.uint64)
        hashes[0] = _hashes(ids)
        index = VariantIndex(hashes, places)
        index._has_alleles = False
        return index

    def __len__(self) -> int:
        return len(self._keys[0])

    def locate(self, rows: pl.DataFrame) -> pl.DataFrame:
        """`rows`, which have `place` and the `NAMES`, with `variant` (negative if there is none) and `flags`."""
        if self._has_alleles:
            ids, effects, others = (_hashes(rows[name]) for name in NAMES)
        else:
            ids, effects = _hashes(rows["id"]), _read_only(np.zeros(rows.height, dtype=np.uint64))
            others = effects
        places = _read_only(rows["place"].to_numpy())
        variant, flags = np.empty(rows.height, dtype=np.int32), np.zeros(rows.height, dtype=np.uint8)
        matching.match_variants(ids, places, effects, others, self._table, self._keys, self._bases, variant, flags)
        if rows["other_allele"].has_nulls():
            flags[others == 0] |= _LONE_ALLELE
        return rows.with_columns(variant=variant, flags=flags)


def hash_names(variants: pl.DataFrame) -> np.ndarray:
    """[3, variants]: hashes of the `NAMES`. They may be stored for as long as `hash_version` stays the same."""
    return np.stack([_hashes(variants[name]) for name in NAMES])


def base_numbers(alleles: pl.Series) -> np.ndarray:
    """0 to 3 for A, C, G and T; 4 for any other allele; 5 for none."""
    return alleles.cast(_BASES, strict=False).to_physical().fill_null(4).to_numpy() + alleles.is_null().to_numpy()


def hash_version() -> str:
    """polars does not promise the same hashes on every version and machine."""
    return _hashes(pl.Series(["A", "rs429358", "19:45411941:T:C", "ACGT" * 50])).tobytes().hex()


@dataclass(frozen=True)
class Alignment:
    """The rows that are kept. No variant has two in one group."""

    rows: np.ndarray
    """A flag for each row."""
    variants: np.ndarray
    signs: np.ndarray
    """-1 where the row's effect allele is the reference's other one. Negate beta and z, and mirror the frequency."""
    counts: dict[str, int]
    """Every row, by what became of it."""
    in_same_build: bool | None
    """None where nothing tells."""


def align(
    located: pl.DataFrame,
    index: VariantIndex,
    name: str,
    *,
    value: str,
    group: str | None = None,
    as_written: bool = False,
    builds: tuple[str | None, str | None] = (None, None),
    reference: str = "the panel",
    differing: int = 0,
) -> Alignment:
    """`located` also has `frequency`, and the signed `value` by which duplicates are compared.

    Rows of each `group`, a column of small integers, may have their own strand, and are no duplicates of others.
    Rows match by position only if neither the IDs' positions nor the `builds` stated for both sides speak against it,
    and the alleles fit better than by chance. `differing` counts rows with other alleles that `located` leaves out.
    With `as_written`, as in the original BADGERS, rows match by ID alone and all are taken to be on one strand.
    """
    variants, flags = located["variant"].to_numpy(), located["flags"].to_numpy().copy()
    groups = None if group is None else located[group].to_numpy().astype(np.int64)
    kept, counts = variants >= 0, Counter[str]()
    counts.update({reason: int(np.count_nonzero(variants == code)) for code, reason in UNMATCHED.items()})

    def drop(rows: np.ndarray, reason: str) -> None:
        counts[reason] += int(np.count_nonzero(kept[rows]))
        kept[rows] = False

    def having(wanted: int, unwanted: int = 0) -> np.ndarray:
        return kept & (flags & (wanted | unwanted) == wanted)

    in_place, moved = (np.count_nonzero(having(BY_ID | flag)) for flag in (IN_PLACE, MOVED))
    in_same_build = bool(in_place > moved) if in_place + moved else None
    if in_same_build is None and all(builds) and builds[0] != builds[1]:
        in_same_build = False
    if in_same_build is not False and not as_written:
        differing += counts[UNMATCHED[matching.ALLELES_DIFFER]]
        if _match_by_chance(having(0, PALINDROMIC | INDEL), having(FLIPPED), differing):
            in_same_build = False
            drop(np.flatnonzero(having(IN_PLACE)), NOT_FOUND)
    if as_written or in_same_build is False:
        drop(np.flatnonzero(having(0, BY_ID)), NOT_FOUND)
    if as_written:
        drop(np.flatnonzero(having(FLIPPED)), "other strand")
    else:
        telling = having(0, PALINDROMIC | INDEL)
        strands = _strands(telling, having(FLIPPED), groups)
        lone = np.flatnonzero(having(_LONE_ALLELE, PALINDROMIC | INDEL))
        against = np.where(flags[lone] & FLIPPED, strands[lone] != _REVERSE, strands[lone] == _REVERSE)
        drop(lone[against], "no other allele to confirm the strand")
        comparable = _frequencies_agree(located, index, telling, flags, (name, reference))
        twins = np.flatnonzero(having(PALINDROMIC))
        agreement, margin = _compare_frequencies(located, index, twins, flags, comparable)
        is_unknown, is_reverse = strands[twins] == _UNKNOWN, strands[twins] == _REVERSE
        drop(twins[is_unknown & ~(margin > 0.5 - _DECIDING_MAF)], "A/T or C/G on an unknown strand")
        contradicted = ~is_unknown & (margin > 0.5 - _CONTRADICTING_MAF) & ((agreement < 0) != is_reverse)
        drop(twins[contradicted], "A/T or C/G whose frequency contradicts the strand")
        flags[twins[np.where(is_unknown, agreement < 0, is_reverse)]] ^= SWAPPED | FLIPPED

    signs = 1 - 2 * (flags & SWAPPED).view(np.int8)
    keys = (variants if groups is None else groups * len(index) + variants)[kept]
    if len(repeats := repeated_rows(keys)):
        rows = np.flatnonzero(kept)[repeats]
        # T/TG and TG/T at one position are two variants, so for them the order of the alleles counts.
        rank = 2 * (flags[rows] & BY_ID > 0) + (flags[rows] & (INDEL | SWAPPED) != INDEL | SWAPPED)
        values = located[value].gather(rows) * signs[rows]
        reasons = judge_repeats(pl.DataFrame({"key": keys[repeats], "value": values, "rank": rank}))
        for reason in reasons.drop_nulls().unique(maintain_order=True):
            drop(rows[(reasons == reason).fill_null(False).to_numpy()], reason)
    matches = {label: int(np.count_nonzero(having(kind, SWAPPED | FLIPPED))) for kind, label in KEPT.items()}
    return Alignment(kept, variants[kept], signs[kept], dict(+Counter(matches | counts)), in_same_build)


def describe_counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {what}" for what, count in counts.items())


def explain_few_matches(examples: pl.DataFrame, known: pl.DataFrame, counts: dict[str, int], reference: str) -> str:
    """The likely cause, from what became of a file's rows, and the `id` and `place` of some on either side."""
    refused = {reason: count for reason, count in counts.items() if reason not in (NOT_FOUND, *KEPT.values())}
    if sum(refused.values()) > sum(counts.get(label, 0) for label in KEPT.values()) + 0.05 * sum(counts.values()):
        return f"Most rows that were found were dropped ({describe_counts(refused)}). Check the allele columns."
    styles = [set(side["id"].drop_nulls().str.replace_all(r"[\dACGT]+", "0")) for side in (examples, known)]
    if styles[0] & styles[1] and not any(":" in style for style in styles[0] & styles[1]):
        return f"IDs are alike, so the file probably holds only part of the genome, or other variants than {reference}."
    theirs, ours = (side["id"].drop_nulls().first() or "none" for side in (examples, known))
    ids = f"IDs do not match ({theirs!s} against {ours!s})"
    if not (examples["place"] > 0).any():
        return f"{ids}, and the file has no positions. Give it positions, or IDs like those of {reference}."
    if not (known["place"] > 0).any():
        return f"{ids}, and {reference} has no positions. Give the file rsIDs."
    return (
        f"{ids}, and positions are probably on another genome build than those of {reference}. Lift the file over "
        "with `kinlocus sumstats --chain`, or give it the same IDs."
    )


def _hashes(text: pl.Series) -> np.ndarray:
    hashes = text.hash()
    return _read_only((hashes.set(text.is_null(), 0) if text.has_nulls() else hashes).to_numpy())


def _read_only(values: np.ndarray) -> np.ndarray:
    """Whether or not polars had to copy them, so that the kernels compile once."""
    view = values.view()
    view.flags.writeable = False
    return view


def _match_by_chance(telling: np.ndarray, flipped: np.ndarray, differing: int) -> bool:
    """On another build, a dense file still has a variant at some of the reference's positions.

    About half of those have alleles that fit, as often on one strand as on the other. A file on mixed strands has the
    second sign alone, and one with many rare alleles the first.
    """
    fitting, reverse = np.count_nonzero(telling), np.count_nonzero(flipped)
    return bool(min(reverse, fitting - reverse) >= max(0.2 * fitting, 2) and differing >= max(0.4 * fitting, 4))


def _strands(telling: np.ndarray, flipped: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """For each row, the one strand that the SNPs of its group show, or those of the file if the group has too few."""

    def strand(total: np.ndarray, reverse: np.ndarray) -> np.ndarray:
        shown = [total < _ENOUGH_SNPS, reverse <= _STRAY_SHARE * total, reverse >= (1 - _STRAY_SHARE) * total]
        return np.select(shown, [_UNKNOWN, _FORWARD, _REVERSE], _UNKNOWN).astype(np.int8)

    overall = strand(np.array(np.count_nonzero(telling)), np.array(np.count_nonzero(flipped)))
    if groups is None:
        return np.broadcast_to(overall, len(telling))
    total, reverse = np.bincount(groups, telling), np.bincount(groups, flipped)
    return np.where(total < _ENOUGH_SNPS, overall, strand(total, reverse))[groups]


def _centred_frequencies(
    located: pl.DataFrame, index: VariantIndex, rows: np.ndarray, flags: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The file's and the reference's, of the same allele, less one half. NaN where either is unknown."""
    if index.dosage is None or not located["frequency"].count():
        return np.full(len(rows), np.nan), np.full(len(rows), np.nan)
    theirs = located["frequency"].gather(rows).to_numpy() - 0.5
    theirs = np.where(np.abs(theirs) <= 0.5, np.where(flags[rows] & SWAPPED, -theirs, theirs), np.nan)
    return theirs, index.dosage[located["variant"].gather(rows).to_numpy()] / 2 - 0.5


def _compare_frequencies(
    located: pl.DataFrame, index: VariantIndex, rows: np.ndarray, flags: np.ndarray, comparable: bool
) -> tuple[np.ndarray, np.ndarray]:
    """A number that is positive where both frequencies lie on one side of a half, and how far the nearer one does."""
    theirs, ours = _centred_frequencies(located, index, rows, flags)
    return theirs * ours, np.minimum(np.abs(theirs), np.abs(ours)) if comparable else np.full(len(rows), np.nan)


def _frequencies_agree(
    located: pl.DataFrame, index: VariantIndex, telling: np.ndarray, flags: np.ndarray, names: tuple[str, str]
) -> bool:
    """The correlation is taken about one half, so that it does not depend on which allele the reference counts."""
    step = np.count_nonzero(telling) // _FREQUENCIES_COMPARED + 1
    theirs, ours = _centred_frequencies(located, index, step * np.flatnonzero(telling[::step]), flags)
    theirs, ours = theirs[~np.isnan(theirs * ours)], ours[~np.isnan(theirs * ours)]
    if len(theirs) < _ENOUGH_SNPS or not (scale := math.sqrt((theirs**2).sum() * (ours**2).sum())):
        return True
    correlation = (theirs * ours).sum() / scale
    finding = f"{names[0]}: allele frequencies have a correlation of {correlation:.2f} with those of {names[1]}."
    if correlation * math.sqrt(len(theirs)) < -2:
        raise InputError(
            f"{finding} The two allele columns are probably the wrong way round, which would reverse every effect. "
            "Name the right one with --effect-allele-column; or, if the frequency is the other allele's, remove it."
        )
    if correlation < 0.9:
        logger.warning("%s Check that the ancestries match, and that the frequency is the effect allele's.", finding)
    return bool(correlation >= 0.6)
