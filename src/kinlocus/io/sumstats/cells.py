"""A batch of text by quantity, whatever the dialect and the notation."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from kinlocus.io.chromosomes import HUMAN_AUTOSOMES
from kinlocus.io.places import chromosome_number, chromosome_numbers, places_in_ids, to_places
from kinlocus.io.sumstats.dialects import HALF_EFFECTIVE
from kinlocus.io.table_layout import column_key
from kinlocus.io.tables import Table
from kinlocus.normal_tail import Z_OF_95_PERCENT

COMPLEMENTS = {"A": "T", "C": "G", "G": "C", "T": "A"}

_ADDITIVE = r"(?i)^ADD(-CONDTL|-WGR.*)?$"
_DIGIT_BASES = {"1": "A", "2": "C", "3": "G", "4": "T"}
_SIGNS = {"+": 1.0, "+1": 1.0, "1": 1.0, "-": -1.0, "\u2212": -1.0, "-1": -1.0, "0": 0.0}
_BEYOND_MITOCHONDRIA = 20_000


@dataclass(frozen=True)
class Notation:
    """How a file writes what its header does not explain."""

    autosomes: int = 22
    chromosome_codes: dict[str, str] = field(default_factory=dict)
    """Its numbers for X, Y and MT, where they may not be plink's."""
    digits: bool = False
    """Whether 1 to 4 stand for A, C, G and T."""
    divisors: Mapping[str, float] = field(default_factory=dict)
    """By quantity."""
    signed_logs: bool = False
    """Whether only the size of log10 P counts."""


class Cells:
    """A batch's cells by quantity. Nothing is cast until it is asked for."""

    def __init__(self, table: Table, columns: Mapping[str, str | pl.Expr], notation: Notation) -> None:
        self.table, self._sources, self._notation = table, columns, notation
        keyed = {column_key(column.name): column for column in table.frame}
        named = {name: keyed[source] for name, source in columns.items() if isinstance(source, str)}
        if derived := {name: source for name, source in columns.items() if isinstance(source, pl.Expr)}:
            named |= pl.DataFrame(keyed).with_columns(**derived).select(*derived).to_dict()
        self._named = replace(table, columns=list(named), frame=pl.DataFrame(named))

    def __len__(self) -> int:
        return len(self.table)

    def __contains__(self, quantity: str) -> bool:
        return quantity in self._sources

    def of(self, table: Table) -> Cells:
        """Another batch of the same file."""
        return Cells(table, self._sources, self._notation)

    def without(self, quantities: Collection[str]) -> Cells:
        sources = {quantity: source for quantity, source in self._sources.items() if quantity not in quantities}
        keys = keys_in(sources)
        kept = [name for name in self.table.columns if column_key(name) in keys]
        return Cells(replace(self.table, columns=kept, frame=self.table.frame[kept]), sources, self._notation)

    def filter(self, rows: pl.Series | np.ndarray) -> Cells:
        return self if rows.all() else self.of(self.table.filter(rows))

    def raw(self, quantity: str) -> pl.Series:
        return self._named.raw(quantity) if quantity in self else self._nulls(pl.String)

    def text(self, quantity: str) -> pl.Series:
        return self._named.text(quantity) if quantity in self else self._nulls(pl.String)

    def numbers(self, quantity: str, rows: pl.Series | None = None) -> pl.Series:
        """Null where a cell is no number, and outside `rows`."""
        if quantity not in self or (rows is not None and not rows.any()):
            return self._nulls(pl.Float64)
        if rows is None or rows.all():
            values = self._named.numbers(quantity, strict=False)
        else:
            some = replace(self._named, frame=self.raw(quantity).filter(rows).to_frame())
            values = self._nulls(pl.Float64).scatter(rows.arg_true(), some.numbers(quantity, strict=False))
        if quantity == "log10p" and self._notation.signed_logs:
            return values.abs()
        if quantity == "z":
            return self._directed(values)
        return values / divisor if (divisor := self._notation.divisors.get(quantity)) else values

    def directions(self) -> pl.Series:
        """Null where a cell is not one sign."""
        return self.raw("direction").str.strip_chars("' ").replace_strict(_SIGNS, default=None, return_dtype=pl.Float64)

    def has_no_negative_effect(self) -> bool:
        beta, z = self.effects()[0], self.numbers("z")
        return not (beta.fill_null(z) < 0).any()

    def _directed(self, values: pl.Series) -> pl.Series:
        return values.abs() * self.directions() if "direction" in self else values

    def is_additive(self) -> pl.Series:
        """plink and regenie also print rows for covariates and for other models."""
        return self.raw("test").str.contains(_ADDITIVE).fill_null(True)

    def ids(self) -> pl.Series:
        ids = self.raw("id")
        ids = ids if ids.str.starts_with("rs").all() else self.text("id")
        return ids.fill_null(self.text("second_id")) if ids.has_nulls() and "second_id" in self else ids

    def places(self, ids: pl.Series) -> np.ndarray:
        autosomes, codes = self._notation.autosomes, self._notation.chromosome_codes
        if "chromosome" not in self or "position" not in self:
            return places_in_ids(ids, autosomes)
        chromosomes = chromosome_numbers(self.raw("chromosome"), autosomes)
        positions, written = self._named.integers("position", strict=False), self.raw("position")
        if positions.null_count() > written.null_count():
            grouped = written.str.extract(r"^(\d{1,3}([,.\s]\d{3})+)$").str.replace_all(r"\D", "")
            positions = grouped.cast(pl.Int64, strict=False).fill_null(positions)
        if codes and chromosomes.max(initial=0) > autosomes:
            recoded = chromosome_numbers(self.raw("chromosome").replace(codes), autosomes)
            # A file that was converted from plink's may have kept its code for the pseudoautosomal region.
            is_far = (positions > _BEYOND_MITOCHONDRIA).fill_null(False).to_numpy() & (autosomes == HUMAN_AUTOSOMES)
            chromosomes = np.where(is_far & (recoded == chromosome_number("MT")), chromosomes, recoded)
        return to_places(chromosomes, positions)

    def alleles(self, quantity: str) -> pl.Series:
        """As bases, in upper case."""
        alleles = self.raw(quantity)
        if self._notation.digits:
            return alleles.replace(_DIGIT_BASES)
        # Most files need no change, and finding that out costs far less than changing case.
        if not alleles.str.join("").cast(pl.Binary).item().translate(None, b"ACGT"):
            return alleles
        return self.text(quantity).str.to_uppercase()

    def on_forward_strand(self, effect: pl.Series, other: pl.Series) -> tuple[pl.Series, pl.Series]:
        """Old files mark each SNP's strand, which settles even A/T and C/G."""
        if "strand" not in self:
            return effect, other
        is_snp = (effect.str.len_bytes() == 1) & (other.str.len_bytes().fill_null(1) == 1)
        turned = (self.raw("strand").is_in(["-", "rev", "reverse"]) & is_snp).fill_null(False)
        return effect.replace(COMPLEMENTS).zip_with(turned, effect), other.replace(COMPLEMENTS).zip_with(turned, other)

    def notation_shown(self) -> Notation:
        """From a sample: digits for bases, half of N, frequencies in percent, and log10 P with a sign."""
        seen = {*self.text("effect_allele").unique(), *self.text("other_allele").unique()} - {None}
        digits = seen <= _DIGIT_BASES.keys() and bool(seen & {"3", "4"})  # plink's 1 and 2 alone are only labels
        frequencies, logs = (self.numbers(quantity).drop_nulls().to_numpy() for quantity in ("frequency", "log10p"))
        divisors = {"n_effective": 0.5} if self._sources.get("n_effective") in HALF_EFFECTIVE else {}
        # Distinct values are counted, since a code for a missing one, such as 99 or -9, may fill many rows.
        percentages, beyond = np.histogram(np.unique(frequencies), [2 + 1e-9, 100 + 1e-9, np.inf])[0].tolist()
        if percentages > max(1, beyond, 0.01 * len(np.unique(frequencies))):
            divisors["frequency"] = 100.0
        signed_logs = varies_below_zero(logs) and (logs.max() <= 0 or not self.has_no_negative_effect())
        return replace(self._notation, digits=digits, divisors=divisors, signed_logs=bool(signed_logs))

    def neg_log10_p(self) -> pl.Series:
        """Infinite for a P of 0, and negative for one outside 0 to 1. One too small for a float keeps its value."""
        values = self.numbers("p")
        logs = -values.log10()
        if (values < 1e-300).any():
            tiny = (values < 1e-300).arg_true()
            parts = self.raw("p").gather(tiny).str.replace(",", ".").str.extract_groups(r"^([^eE]+)[eE](.+)$")
            mantissa, exponent = parts.struct.unnest().cast(pl.Float64, strict=False)
            logs = logs.scatter(tiny, (-mantissa.log10() - exponent).fill_null(logs.gather(tiny))).fill_nan(-1.0)
        if "log10p" in self and (is_unknown := logs.is_infinite().fill_null(True)).any():
            logs = self.numbers("log10p", is_unknown).fill_null(logs)
        return logs

    def neg_log10_bounds(self) -> pl.Series:
        """Of a P such as `<2e-16`. Null for any other."""
        bounds = self.raw("p").str.extract(r"^<=?\s*(.+)").alias("p").to_frame()
        return Cells(replace(self.table, columns=["p"], frame=bounds), {"p": "p"}, self._notation).neg_log10_p()

    def effects(self) -> tuple[pl.Series, pl.Series]:
        """Beta and its standard error, from a ratio or a 95% interval where they are not given."""
        beta, error = self.numbers("beta"), self.numbers("se")
        if "or" in self and beta.has_nulls():
            beta = beta.fill_null(self.numbers("or").log().fill_nan(None))
        if "lower" in self and error.has_nulls():
            lower, upper = (self.numbers(end, error.is_null()) for end in ("lower", "upper"))
            # Files give the interval of either beta or the ratio under the same names; its middle tells which.
            of_ratio = ((lower * upper).log() / 2 - beta).abs() < ((lower + upper) / 2 - beta).abs()
            width = (upper / lower).log().zip_with((of_ratio & (lower > 0) & (upper > 0)), upper - lower)
            error = error.fill_null(width.abs() / (2 * Z_OF_95_PERCENT))
        return self._directed(beta), error

    def sample_sizes(self) -> pl.Series:
        sizes = (
            self.numbers("n")
            if "cases" not in self or "n" in self
            else self.numbers("cases") + self.numbers("controls")
        )
        return null_unless(sizes, sizes.is_between(1, 1e10))

    def _nulls(self, kind: type[pl.DataType]) -> pl.Series:
        return pl.repeat(None, len(self), dtype=kind, eager=True)


def keys_in(columns: Mapping[str, str | pl.Expr]) -> list[str]:
    """The file's columns that these quantities come from."""
    needed = ([source] if isinstance(source, str) else source.meta.root_names() for source in columns.values())
    return [key for keys in needed for key in keys]


def varies_below_zero(values: np.ndarray) -> bool:
    """Whether the negative values are more than a code for a missing one."""
    return len(np.unique(values[values < 0])) > 2


def null_unless(values: pl.Series, condition: pl.Series) -> pl.Series:
    return values if condition.all() else values.set(~condition.fill_null(False), None)
