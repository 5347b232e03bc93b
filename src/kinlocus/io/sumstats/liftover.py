"""Moving summary statistics to another genome build with a UCSC chain file."""

from pathlib import Path

import numpy as np
import polars as pl

from kinlocus.errors import InputError
from kinlocus.io.places import LARGEST_POSITION, POSITION_BITS, chromosome_number

_NOWHERE, _SEVERAL, _REVERSED = 0, -1, 1 << 62


def lift(rows: pl.DataFrame, chain: Path) -> pl.DataFrame:
    """Changes `place` and, on a reversed segment, the alleles. Rows that cannot be moved get a `reason`."""
    lifted = _lift_places(rows["place"].to_numpy(), chain)
    is_reversed = pl.Series(lifted > _REVERSED)
    is_snp = pl.all_horizontal(pl.col("effect_allele", "other_allele").str.len_bytes().fill_null(1) == 1)
    reason = (
        pl.when(pl.Series(lifted == _NOWHERE))
        .then(pl.lit("not in the chain file"))
        .when(pl.Series(lifted == _SEVERAL))
        .then(pl.lit("lifts to several places"))
        .when(is_reversed & ~is_snp)  # its first base would be one that only the genome's sequence could give
        .then(pl.lit("indel on a reversed segment"))
    )
    alleles = pl.col("effect_allele", "other_allele")
    return rows.with_columns(
        pl.when(is_reversed & is_snp).then(alleles.replace(list("ACGT"), list("TGCA"))).otherwise(alleles).name.keep(),
        place=np.maximum(lifted, 0) & ~_REVERSED,
        reason=pl.coalesce("reason", reason),
    )


def _lift_places(places: np.ndarray, chain: Path) -> np.ndarray:
    from liftover import ChainFile

    if not chain.is_file():
        raise InputError(f"{chain}: no such file. Check the path.")
    try:
        chains = ChainFile(str(chain), one_based=True)
    except (ValueError, RuntimeError, OSError, IndexError, OverflowError) as error:
        raise InputError(f"{chain} is not a UCSC chain file ({error}).") from None
    targets = {chromosome_number(name): target for name, target in chains.items() if chromosome_number(name)}
    origins: dict[str, int] = {}

    def move(place: int) -> int:
        target = targets.get(place >> POSITION_BITS)
        matches = [] if target is None else target[place & LARGEST_POSITION]
        if len(matches) != 1:
            return _SEVERAL if matches else _NOWHERE
        name, position, strand = matches[0]
        if name not in origins:
            origins[name] = chromosome_number(name) << POSITION_BITS
        return origins[name] and origins[name] | position | (_REVERSED if strand == "-" else 0)

    lifted = np.fromiter(map(move, places.data), np.int64, len(places))
    if not (lifted > 0).any():
        raise InputError(
            f"{chain} lifts none of the positions. Check that the file has some, and the chain's direction."
        )
    return lifted
