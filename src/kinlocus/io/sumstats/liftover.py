"""Moving summary statistics to another genome build with a UCSC chain file."""

from pathlib import Path

import numpy as np
import polars as pl

from kinlocus.errors import InputError
from kinlocus.io.places import LARGEST_POSITION, POSITION_BITS, chromosome_number, from_places, places_in_ids
from kinlocus.io.sumstats.cells import COMPLEMENTS

_NOWHERE, _SEVERAL, _REVERSED = 0, -1, 1 << 62
_PARTS_OF_ID = r"^(?<prefix>(?i:chr)?)[^:_]+(?<mark>[:_])[0-9]+(?<rest>.*)"


def lift(rows: pl.DataFrame, chain: Path, autosomes: int) -> pl.DataFrame:
    """Changes `place`, an ID that states it and, on a reversed segment, the alleles.

    Rows that cannot be moved get a `reason`.
    """
    lifted = _lift_places(rows["place"].to_numpy(), chain, autosomes)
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
    places = np.maximum(lifted, 0) & ~_REVERSED
    return rows.with_columns(
        pl.when(is_reversed & is_snp).then(alleles.replace(COMPLEMENTS)).otherwise(alleles).name.keep(),
        id=_lift_ids(rows, places, is_reversed, autosomes),
        place=places,
        reason=pl.coalesce("reason", reason),
    )


def _lift_ids(rows: pl.DataFrame, places: np.ndarray, is_reversed: pl.Series, autosomes: int) -> pl.Series:
    """On the new build, an ID such as `1:15791:C:T` would name another variant."""
    ids = rows["id"]
    at = np.flatnonzero((places_in_ids(ids, autosomes) == rows["place"].to_numpy()) & (places > 0))
    if not len(at):
        return ids
    parts = ids.gather(at).str.extract_groups(_PARTS_OF_ID).struct.unnest().hstack([*from_places(places[at])])
    rest = pl.col("rest")
    turned = pl.when(is_reversed.gather(at)).then(rest.str.replace_many(COMPLEMENTS)).otherwise(rest)
    renamed = parts.select(pl.concat_str("prefix", "chromosome", "mark", "position", turned))
    return ids.clone().scatter(at, renamed.to_series())


def _lift_places(places: np.ndarray, chain: Path, autosomes: int) -> np.ndarray:
    from liftover import ChainFile

    if not chain.is_file():
        raise InputError(f"{chain}: no such file. Check the path.")
    try:
        chains = ChainFile(str(chain), one_based=True)
    except (ValueError, RuntimeError, OSError, IndexError, OverflowError) as error:
        raise InputError(f"{chain} is not a UCSC chain file ({error}).") from None
    targets = {number: target for name, target in chains.items() if (number := chromosome_number(name, autosomes))}
    origins: dict[str, int] = {}

    def move(place: int) -> int:
        target = targets.get(place >> POSITION_BITS)
        matches = [] if target is None else target[place & LARGEST_POSITION]
        if len(matches) != 1:
            return _SEVERAL if matches else _NOWHERE
        name, position, strand = matches[0]
        if name not in origins:
            origins[name] = chromosome_number(name, autosomes) << POSITION_BITS
        return origins[name] and origins[name] | position | (_REVERSED if strand == "-" else 0)

    lifted = np.fromiter(map(move, places.data), np.int64, len(places))
    if not (lifted > 0).any():
        raise InputError(
            f"{chain} lifts none of the positions. Check that the file has some, and the chain's direction."
        )
    return lifted
