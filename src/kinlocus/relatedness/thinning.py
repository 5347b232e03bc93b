"""An even sample of informative variants, drawn in one pass and held by person."""

import zlib
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from kinlocus.kernels.kinship import by_person, residuals

VARIANT_MULTIPLE = 1024
_WELL_CALLED, _ENOUGH_FOR_ANCESTRY = 0.95, 0.9
"""Call rates."""


def variant_lots(variants: pl.DataFrame, seed: int) -> np.ndarray:
    """A number from 0 to 1 for each variant that depends on its place, and not on the file that holds it."""
    names = variants["chromosome"].cast(pl.String)
    codes = {name: zlib.crc32(f"{seed}:{name}".encode()) << 32 for name in names.unique()}
    positions = variants["position"].fill_null(0).to_numpy()
    state = names.replace_strict(codes, return_dtype=pl.UInt64).to_numpy() + positions.astype(np.uint64)
    if np.any(positions <= 0):
        state = np.where(positions > 0, state, variants["id"].hash(seed).to_numpy())
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):  # SplitMix64's mixer
        state = (state ^ (state >> np.uint64(shift))) * np.uint64(factor)
    return (state >> np.uint64(11)) / 2.0**53


def priorities(lots: np.ndarray, mean: np.ndarray, call_rates: np.ndarray) -> np.ndarray:
    """Lowest first, and never below the lot. A variant's chance grows with its heterozygosity, as its use does.

    It falls steeply with missing calls: where arrays were merged, only their shared variants compare everybody.
    """
    return lots / (mean * (2 - mean) * np.minimum(call_rates / _WELL_CALLED, 1) ** 8)


@dataclass(frozen=True)
class VariantSample:
    packed: np.ndarray
    """Calls as `kernels.kinship.by_person` lays them out, with the variants in genome order."""
    mean: np.ndarray
    """Each variant's mean dosage, padded like the calls."""
    count: int
    used: np.ndarray | None = None
    """If set, a flag for each of the `count` variants that `centred` does not give as missing."""

    def centred(self, people: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Dosages less their mean, and their SDs, as [people, variants] with 0 where missing."""
        parts = residuals(self.packed[people], np.ones((len(people), 1), np.float32), self.mean[None])
        if self.used is not None:
            for part in parts:
                part *= self.used
        return parts

    @property
    def middle(self) -> int:
        """The column that parts the variants into halves."""
        return self.count // 2 if self.used is None else int(np.flatnonzero(self.used)[self.count // 2])

    def well_called(self, people: np.ndarray) -> VariantSample:
        """Without the variants that many of these people lack, if enough others are left."""
        calls = np.sum([np.count_nonzero(self.centred(some)[1], axis=0) for some in np.array_split(people, 8)], axis=0)
        used = calls >= _ENOUGH_FOR_ANCESTRY * np.quantile(calls[: self.count], 0.95)
        count = int(used.sum())
        return replace(self, used=used, count=count) if min(5000, self.count / 8) <= count < self.count else self


class Reservoir:
    """Keeps the variants of lowest priority among all that are offered."""

    def __init__(self, size: int) -> None:
        self._size = size
        self.threshold = np.inf
        """No variant of a higher priority can be kept. It only falls, so other threads may read it at any time."""
        self._rows: list[np.ndarray] = []
        self._labels: list[pl.DataFrame] = []

    def offer(self, variants: pl.DataFrame, rows: np.ndarray) -> None:
        """`variants` has `chromosome`, `position`, `mean` and `priority`; `rows` are their packed calls."""
        # A copy for each row lets those that lose their place be freed singly.
        self._rows += [row.copy() for row in rows]
        self._labels.append(variants)
        if len(self._rows) > 1.2 * self._size:
            self._trim()

    def _trim(self) -> pl.DataFrame:
        labels = pl.concat(self._labels).with_row_index("row").sort("priority", "row").head(self._size)
        if labels.height == self._size:
            self.threshold = labels["priority"][-1]
        labels = labels.sort("chromosome", "position", "row")
        self._rows = [self._rows[row] for row in labels["row"].to_list()]
        self._labels = [labels.drop("row")]
        return labels

    def __len__(self) -> int:
        return min(len(self._rows), self._size)

    def finish(self, people: np.ndarray) -> VariantSample:
        """The sample for these columns of the rows."""
        mean = self._trim()["mean"].to_numpy().astype(np.float32)
        padding = -len(mean) % VARIANT_MULTIPLE
        rows, self._rows = np.stack(self._rows), []
        packed = by_person(rows, people, (len(mean) + padding) // 4)
        return VariantSample(packed, np.pad(mean, (0, padding), constant_values=1), len(mean))
