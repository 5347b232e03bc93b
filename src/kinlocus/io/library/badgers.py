"""The files of the original BADGERS. Its covariance files hold the panel's dosages, so they need no other panel."""

import logging
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from kinlocus import progress
from kinlocus.errors import InputError
from kinlocus.io.library.contents import OK, Score, require_weights, weigh
from kinlocus.io.library.databases import read_database
from kinlocus.io.library.panel import Panel
from kinlocus.io.places import POSITION_BITS, chromosome_number
from kinlocus.io.sumstats.duplicates import judge_repeats
from kinlocus.io.table_source import is_path, open_bytes, stored_form
from kinlocus.io.tables import read_table
from kinlocus.parallel import ordered_map
from kinlocus.scores.genotypes import PanelGenotypes, from_dosages

logger = logging.getLogger(__name__)

_SEPARATOR = re.compile("[,;\t]")
_HEADING = re.compile(
    r'#.*|sep=.?|"?(trait[ _]?)?(id)?"?\s*[,;\t]\s*"?(trait[ _]?)?(name|description)?"?', re.IGNORECASE
)
_IDENTIFIER = re.compile(r"[^\0/]+")
_DIGIT_OF_LETTER = str.maketrans("ABCDEFGHIJ", "0123456789")
_VARIANT = ["chromosome", "id", "effect_allele", "other_allele"]


@dataclass(frozen=True)
class _Trait:
    facts: dict[str, Any]
    weights: pl.DataFrame
    genotypes: PanelGenotypes


def read_trait_list(source: Any, databases: Path | None = None) -> list[tuple[str, str]]:
    """Each ID with its name: from a file, a mapping of ID to name, or the first two columns of a table."""
    traits = _listed_in_file(Path(source), databases) if is_path(source) else _listed_in_memory(source)
    if not traits:
        raise InputError(f"{source if is_path(source) else 'The trait list'} lists no traits.")
    return [(identifier, name or identifier) for identifier, name in traits]


def _listed_in_memory(source: Any) -> list[tuple[str, str]]:
    if isinstance(source, Mapping) and all(isinstance(name, str) for name in source.values()):
        source = {"id": list(source), "name": list(source.values())}
    table = read_table(source, name="The trait list")
    ids, names = (table.raw(column) for column in (table.columns * 2)[:2])
    for row, identifier in enumerate(ids):
        if not _IDENTIFIER.fullmatch(identifier or ""):
            raise table.error(ids.name, row, "is no ID. An ID names a file, ID.db.")
    return list(zip(ids, names, strict=True))


def _listed_in_file(path: Path, databases: Path | None) -> list[tuple[str, str]]:
    """The name is everything after the first comma, semicolon or tab. Comments, headings and titles may come first.

    The original needs a name on every line. So above named traits, a line without one is a title, unless it is the ID
    of one of the `databases`; or, without those, a single word.
    """
    with open_bytes(stored_form(path), str(path)) as stream:
        lines = [line.strip().rstrip(",;\t") for line in stream.read().decode("utf-8-sig").splitlines()]
    traits: list[tuple[str, str]] = []
    has_names = any(map(_SEPARATOR.search, lines))
    stored = {file.stem for file in databases.glob("*.db")} if databases else None
    for number, line in enumerate(lines, start=1):
        if not line or (not traits and _HEADING.fullmatch(line)):
            continue
        identifier, name, *_ = (part.strip() for part in [*_SEPARATOR.split(line, maxsplit=1), ""])
        identifier = identifier.strip('"')
        is_id = not re.search("[ :]", identifier) if stored is None else identifier in stored
        if not traits and has_names and not name and not is_id:
            logger.info("%s, line %d: %r is taken for a title.", path, number, line[:60])
            continue
        if re.fullmatch(r'"([^"]|"")*"', name):
            name = name[1:-1].replace('""', '"')
        if not _IDENTIFIER.fullmatch(identifier):
            raise InputError(f"{path}, line {number}: {line[:60]!r} is not `ID,name`. The ID names a file, ID.db.")
        traits.append((identifier, name))
    return traits


def read_badgers(databases: Mapping[str, Path], covariance: Path, threads: int) -> tuple[Panel, list[Score]]:
    """The panel that the traits' dosages make up, and a score for each trait. It is an error if all of them fail."""

    def read(trait: str) -> _Trait | Score:
        try:
            return _read_trait(trait, databases[trait], covariance)
        except InputError as error:
            return Score.failed({"trait": trait, "source": None}, error)

    results: list[_Trait | Score] = []
    with progress.track("Reading weights and dosages", len(databases)) as advance:
        for result in ordered_map(read, databases, threads):
            results.append(result)
            advance(1)
    traits = [result for result in results if isinstance(result, _Trait)]
    if not traits:
        require_weights([result for result in results if isinstance(result, Score)])
    for trait in traits:
        if trait.genotypes.people != traits[0].genotypes.people:
            first, second = (f"{one.facts['trait']} ({one.genotypes.people})" for one in (traits[0], trait))
            raise InputError(f"{covariance}: the dosages of {first} and {second} are of different numbers of people.")
    panel, rows = _unite(traits)
    spans = iter(np.split(rows, np.cumsum([trait.weights.height for trait in traits])))

    def score(trait: _Trait) -> Score:
        order = np.argsort(variants := next(spans))
        return Score(trait.facts, variants[order], trait.weights["weight"].to_numpy()[order])

    return panel, [score(result) if isinstance(result, _Trait) else result for result in results]


def _read_trait(trait: str, database: Path, covariance: Path) -> _Trait:
    listed = read_database(database)
    if "cho" not in listed.columns:
        raise InputError(f"{database} is a PredictDB database, which needs a panel. Add --bfile.")
    # With the alleles in alphabetical order, a variant is the same in every database.
    swapped = pl.col("effect_allele") > pl.col("other_allele")
    numbers = {code: _chromosome(code) for code in listed["cho"].unique().drop_nulls()}
    weights = listed.drop_nulls(_VARIANT[1:]).select(
        "id",
        chromosome=pl.col("cho").replace_strict(numbers, default=0, return_dtype=pl.UInt16),
        effect_allele=pl.min_horizontal("effect_allele", "other_allele"),
        other_allele=pl.max_horizontal("effect_allele", "other_allele"),
        weight=pl.when(swapped).then(-pl.col("weight")).otherwise("weight"),
        swapped=swapped,
    )
    if weights["id"].is_duplicated().any():
        weights = weights.filter(judge_repeats(weights.select(key="id", value="weight", rank=0)).is_null())
    variance_path = covariance / f"{trait}_cov.txt.gz"
    table = read_table(variance_path, ["RSID1", "RSID2", "VALUE"])
    variances = pl.DataFrame({"id": table.raw("RSID1"), "variance": table.numbers("VALUE")})
    variances = variances.filter(table.raw("RSID1") == table.raw("RSID2")).drop_nulls().unique("id", keep="first")
    ids, dosages = _read_dosages(covariance / f"{trait}_cov_tn.txt.gz")
    rows = ids.to_frame("id").with_row_index("row").unique("id", keep="first")
    found = weights.join(variances, on="id").join(rows, on="id").sort("row")
    if found.is_empty():
        raise InputError(f"None of the variants of {database} is in {variance_path}.")
    dosages = dosages[found["row"].to_numpy()]
    dosages[found["swapped"].to_numpy()] *= -1
    dosages[found["swapped"].to_numpy()] += 2
    genotypes = from_dosages(dosages)
    if len(wrong := np.flatnonzero(~np.isclose(found["variance"], genotypes.variance, rtol=0.02, atol=1e-5))):
        name, variance = found.select("id", "variance").row(int(wrong[0]))
        raise InputError(
            f"{variance_path}: {name} has the variance {variance:.4g}, but its dosages have "
            f"{genotypes.variance[wrong[0]]:.4g}. Use two covariance files that were made together."
        )
    lost = weights.filter(~pl.col("id").is_in(found["id"].implode()))["weight"].to_numpy()
    facts = {"trait": trait, "status": OK, "source": None, "n_listed": listed.height, "n_not_in_panel": len(lost)}
    weighed = weigh(found["weight"].to_numpy(), genotypes.variance, lost, np.full(len(lost), np.nan))
    return _Trait({**facts, **weighed}, found.select(*_VARIANT, "weight"), genotypes)


def _chromosome(code: str) -> int:
    """BADGERS writes the digits as letters, from A for 0."""
    return chromosome_number(code.translate(_DIGIT_OF_LETTER)) or chromosome_number(code)


def _read_dosages(path: Path) -> tuple[pl.Series, np.ndarray]:
    """A matrix of millions of cells, which is parsed as numbers at once and not as a table of text."""
    with open_bytes(stored_form(path), str(path)) as stream:
        text = stream.read()
    first = text[: text.find(b"\n")].strip()
    separator = "\t" if b"\t" in first else " "
    width = first.count(separator.encode()) + 1
    schema = {"id": pl.String} | {str(person): pl.Float32 for person in range(1, width)}
    try:
        table = pl.read_csv(text, has_header=False, separator=separator, quote_char=None, schema=schema)
    except pl.exceptions.PolarsError as error:
        raise InputError(f"{path} is not an rsID and its dosages on each line: {str(error).splitlines()[0]}") from None
    table = table.drop_nulls("id")
    dosages = table.drop("id").to_numpy(order="c", writable=True)
    if width < 3 or not 0 <= dosages.min() <= dosages.max() <= 2:
        raise InputError(f"{path} has a dosage that is missing or outside 0 to 2, or is truncated.")
    return table["id"], dosages


def _unite(traits: list[_Trait]) -> tuple[Panel, np.ndarray]:
    """The distinct variants, and the index among them of each trait's weights in turn."""
    listed = pl.concat(trait.weights.select(_VARIANT) for trait in traits).with_row_index("row").sort(_VARIANT)
    starts = listed.select(pl.any_horizontal(pl.col(_VARIANT).ne_missing(pl.col(_VARIANT).shift()))).to_series()
    rows = np.empty(listed.height, dtype=np.int32)
    rows[listed["row"].to_numpy()] = starts.cum_sum().to_numpy() - 1
    parts = [trait.genotypes for trait in traits]
    are_packed = all(part.is_packed for part in parts)
    genotypes = PanelGenotypes(
        np.concatenate([part.rows if are_packed else part.dosages() for part in parts]),
        parts[0].people,
        *(np.concatenate([getattr(part, name) for part in parts]) for name in ("mean", "variance", "incomplete")),
    )
    distinct = listed.filter(starts)
    variants = distinct.with_columns(place=pl.col("chromosome").cast(pl.Int64) * (1 << POSITION_BITS))
    return Panel.of(variants, genotypes.take(distinct["row"].to_numpy())), rows
