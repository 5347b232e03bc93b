"""One spelling for each chromosome, and where X is diploid in males."""

import logging
import re
from functools import lru_cache

import polars as pl

from kinlocus.errors import InputError
from kinlocus.options.common import Names

logger = logging.getLogger(__name__)

HUMAN_AUTOSOMES = 22
_PSEUDOAUTOSOMAL_NAMES = ("XY", "PAR1", "PAR2")
_PSEUDOAUTOSOMAL_REGIONS = {
    "GRCh37": ((60_001, 2_699_520), (154_931_044, 155_260_560)),
    "GRCh38": ((10_001, 2_781_479), (155_701_383, 156_030_895)),
}


def names_in(column: pl.Series) -> list[str]:
    """The distinct names, in order. Nearly every block has only one, which a comparison finds faster than hashing."""
    if len(column) and column.equals(column.new_from_index(0, len(column))):
        return [column[0]]
    return column.unique(maintain_order=True).to_list()


def normalise_name(name: str, autosomes: int = HUMAN_AUTOSOMES) -> str:
    """1 to 22, X, Y or MT, from `chr1`, `01`, `23`, `XY`, `PAR1`, `chrM` and so on. Other names stay."""
    return _spellings(autosomes).get(name, name)


def names_pseudoautosomal(name: str, autosomes: int = HUMAN_AUTOSOMES) -> bool:
    """Whether this is one of plink's names for the part of X that males carry twice."""
    return name.upper().removeprefix("CHR") in (*_PSEUDOAUTOSOMAL_NAMES, str(autosomes + 3))


def is_pseudoautosomal(positions: pl.Expr, build: str | None) -> pl.Expr:
    """Whether a position on X is in a pseudoautosomal region. In another build, null wherever it could be."""
    if build not in _PSEUDOAUTOSOMAL_REGIONS:
        before = max(first[1] for first, _ in _PSEUDOAUTOSOMAL_REGIONS.values())
        after = min(second[0] for _, second in _PSEUDOAUTOSOMAL_REGIONS.values())
        return pl.when(positions.is_between(before, after, closed="none")).then(False)
    first, second = _PSEUDOAUTOSOMAL_REGIONS[build]
    return positions.is_between(*first) | positions.is_between(*second)


def parse_chromosomes(given: Names, autosomes: int) -> list[str]:
    """The value of --chr."""
    text = str(given) if isinstance(given, str | int) else ",".join(map(str, given))
    numbered = [normalise_name(str(number), autosomes) for number in range(autosomes + 5)]

    def number_of(name: str) -> int:
        """plink's, where XY follows Y. -1 for a contig."""
        if names_pseudoautosomal(name, autosomes):
            return autosomes + 3
        return numbered.index(normal) if (normal := normalise_name(name, autosomes)) in numbered else -1

    names: list[str] = []
    for word in re.findall(r"[^\s,]+", re.sub(r"\s*-\s*", "-", text)):
        ends = [number_of(end) for end in word.split("-")]
        if len(ends) == 2 and ends[0] >= 0:
            if ends[0] > ends[1]:
                raise InputError(f"--chr has the range {word!r}. Give two chromosomes in order, such as 1-22.")
            names += numbered[ends[0] : ends[1] + 1]
            continue
        if names_pseudoautosomal(word, autosomes):
            logger.info("--chr %s selects all of X, of which the pseudoautosomal regions are read as a part.", word)
        names.append(normalise_name(word, autosomes))
    if not names:
        raise InputError("--chr is empty. Give chromosomes such as 1-4,22,X.")
    return list(dict.fromkeys(names))


@lru_cache
def _spellings(autosomes: int) -> dict[str, str]:
    names = {str(number): str(number) for number in range(autosomes + 1)}
    names |= {str(autosomes + offset): name for offset, name in enumerate(["X", "Y", "X", "MT"], start=1)}
    names |= {f"{number}.0": name for number, name in names.items()}  # a column that passed through floats
    names |= {f"0{number}": str(number) for number in range(1, min(autosomes, 9) + 1)}
    names |= {"X": "X", "0X": "X", "Y": "Y", "0Y": "Y", "M": "MT", "MT": "MT"}
    names |= dict.fromkeys(_PSEUDOAUTOSOMAL_NAMES, "X")
    return {
        prefix + spelling: name
        for bare, name in names.items()
        for spelling in (bare, bare.lower(), bare.title())
        for prefix in ("", "chr", "Chr", "CHR")
    }
