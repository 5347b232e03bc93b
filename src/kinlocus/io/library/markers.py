"""The variants at which a library keeps every training GWAS whatever its P, so that sample overlap can be estimated."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from kinlocus.io.library.panel import Panel
from kinlocus.io.sieve import Sieve
from kinlocus.io.sumstats.harmonise import NAMES, VariantIndex, align, base_numbers, hash_names
from kinlocus.scores.overlap_pairs import Pairs, choose_pairs

MARKER_COLUMNS = ("place", *NAMES, "z")
_SIEVE_BITS = 22


@dataclass(frozen=True)
class Markers:
    variants: pl.DataFrame
    """`place` and the names, in genome order."""
    pairs: Pairs
    """Of rows of `variants`."""

    @staticmethod
    def choose(panel: Panel, preferred: pl.Series | None = None, threads: int = 1) -> Markers | None:
        """SNPs whose strand is plain. Those with a `preferred` ID are taken if they are enough."""
        names = panel.names.collect()
        effect, other = base_numbers(names["effect_allele"]), base_numbers(names["other_allele"])
        eligible, pairs = (effect < 4) & (other < 4) & (effect + other != 3), None
        if preferred is not None:
            is_preferred = names["id"].is_in(preferred.implode()).fill_null(False).to_numpy()
            pairs = choose_pairs(panel.genotypes, panel.places, eligible & is_preferred, threads)
        if (pairs := pairs or choose_pairs(panel.genotypes, panel.places, eligible, threads)) is None:
            return None
        rows = np.sort(pairs.variants, axis=None)
        variants = names[rows].with_columns(place=panel.places[rows])
        return Markers(variants, replace(pairs, variants=np.searchsorted(rows, pairs.variants)))

    @property
    def strata_places(self) -> np.ndarray:
        """Where each stratum after the first begins."""
        return np.sort(self.variants["place"].to_numpy()[self.pairs.variants[self.pairs.strata[1:-1], 0]])

    def fingerprint(self) -> str:
        places = self.variants["place"].to_numpy()[self.pairs.variants]
        return hashlib.sha256(places.tobytes() + self.pairs.r.tobytes()).hexdigest()

    @cached_property
    def sieve(self) -> Callable[[pl.Series, np.ndarray], np.ndarray]:
        """From rows' IDs and places, quickly flags all that may be markers, and about a tenth of the others."""
        by_id = Sieve(self.variants["id"], bits=_SIEVE_BITS)
        by_place = Sieve(self.variants["place"].to_numpy(), bits=_SIEVE_BITS)
        return lambda ids, places: by_id.passes(ids) | by_place.passes(places)

    def contrasts(self, rows: pl.DataFrame | None, builds: tuple[str | None, str | None]) -> np.ndarray:
        """From a GWAS's rows with the `MARKER_COLUMNS`, in any order. `builds` are its own and the panel's."""
        return self.pairs.contrasts(*self._values(rows, builds))

    def weighted_contrasts(
        self, rows: pl.DataFrame, builds: tuple[str | None, str | None]
    ) -> tuple[np.ndarray, np.ndarray]:
        """An outcome's `contrasts` and each pair's weight, from rows that also have `information` and `variance`."""
        z, *precision = self._values(rows, builds, "information", "variance")
        weights = self.pairs.weights(*precision)
        return np.where(weights > 0, self.pairs.contrasts(z), np.nan), weights

    def _values(self, rows: pl.DataFrame | None, builds: tuple[str | None, str | None], *further: str) -> np.ndarray:
        """[columns, variants]: z, and then the `further` ones."""
        values = np.full((1 + len(further), self.variants.height), np.nan)
        if rows is not None and rows.height:
            located = self._index.locate(rows.with_columns(frequency=pl.lit(None, pl.Float64)))
            alignment = align(located, self._index, "", value="z", builds=builds)
            values[:, alignment.variants] = [located[name].to_numpy()[alignment.rows] for name in ("z", *further)]
            values[0, alignment.variants] *= alignment.signs
        return values

    @cached_property
    def _index(self) -> VariantIndex:
        return VariantIndex(hash_names(self.variants), self.variants["place"].to_numpy())


@dataclass(frozen=True)
class Contrasts:
    """The training GWAS at the markers."""

    markers: Markers
    values: np.ndarray
    """[built traits, 2, pairs] as bytes. A choice of scores keeps all, so that it cannot hide an overlap."""
    rows: np.ndarray
    """Each score's row of `values`, or -1."""

    @staticmethod
    def join(markers: Markers | None, of_scores: list[np.ndarray | None]) -> Contrasts | None:
        has = np.array([contrasts is not None for contrasts in of_scores])
        if markers is None or not has.any():
            return None
        values = np.stack([contrasts for contrasts in of_scores if contrasts is not None])
        return Contrasts(markers, values, np.where(has, np.cumsum(has) - 1, -1))

    def of(self, score: int) -> np.ndarray | None:
        return self.values[self.rows[score]] if self.rows[score] >= 0 else None

    def arrays(self) -> dict[str, np.ndarray]:
        pairs = {f"pair_{name}": array for name, array in vars(self.markers.pairs).items()}
        return pairs | {"contrasts": self.values, "contrast_rows": self.rows}

    @staticmethod
    def read(variants: pl.DataFrame, array: Callable[..., np.ndarray], scores: int) -> Contrasts:
        """`array` opens one of `arrays`, given its name and type."""
        r, strata = array("pair_r", np.float64), array("pair_strata", np.int64)
        noise, ld = (array(f"pair_{name}", np.float64).reshape(2, len(r)) for name in ("noise", "ld"))
        pairs = Pairs(array("pair_variants", np.int64).reshape(len(r), 2), r, noise, ld, strata)
        values, rows = array("contrasts", np.int8), array("contrast_rows", np.int64, length=scores)
        fits = values.shape[1:] == (2, len(r)) and rows.max() < len(values) and pairs.variants.max() < len(variants)
        if not fits or (strata[0], strata[-1]) != (0, len(r)) or (np.diff(strata) <= 0).any():
            raise ValueError("its markers do not fit each other")
        return Contrasts(Markers(variants, pairs), values, rows)
