"""The people of a genotype file: .fam, .psam and .sample files, and bare lists of IDs."""

import logging
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from kinlocus.errors import InputError
from kinlocus.io.genotypes.source import FEMALE, MALE

logger = logging.getLogger(__name__)

_SEXES = dict.fromkeys(["1", "1.0", "m", "male"], MALE) | dict.fromkeys(["2", "2.0", "f", "female"], FEMALE)
_NO_SEX = ["0", "0.0", "-9", "na", "nan", ".", "u", "unknown", ""]
_NO_PARENT = ["0", "0.0", "-9", "-9.0", "NA", ".", "-", "?", "*", ""]
_FAM_COLUMNS = {"fid": 0, "iid": 1, "father": 2, "mother": 3, "sex": 4}
_PSAM_COLUMNS = {"fid": "FID", "iid": "IID", "father": "PAT", "mother": "MAT", "sex": "SEX"}

Row = tuple[int, list[str]]


def people_table(origin: Path | str, columns: dict[str, Sequence[str | None]]) -> pl.DataFrame:
    """The table of `GenotypeSource.people`, from `iid` and any of its other columns as text."""
    count = len(columns["iid"])
    if not count:
        raise InputError(f"{origin} lists no people.")
    text = pl.DataFrame([pl.Series(name, columns.get(name, [None] * count), pl.String) for name in _FAM_COLUMNS])
    if len(unnamed := (text["iid"].fill_null("") == "").arg_true()):
        raise InputError(f"{origin}: person {unnamed[0] + 1} has no ID. Give everybody one, and remove other rows.")
    repeated = text.filter(text.select("fid", "iid").is_duplicated())
    if repeated.height:
        name = " ".join(filter(None, repeated.row(0)[:2]))
        raise InputError(f"{origin} lists {name!r} more than once. Give each person an ID of their own.")
    if len(unread := unread_sexes(text["sex"])):
        logger.warning(
            "%s: the sex of %d people is neither 1 nor 2 (%s has %r), and is taken as unknown.",
            *(origin, len(unread), text["iid"][unread[0]], text["sex"][unread[0]]),
        )
    parents = pl.col("father", "mother")
    return text.with_columns(pl.when(~parents.is_in(_NO_PARENT)).then(parents), sex_codes(text["sex"]))


def sex_codes(written: pl.Series) -> pl.Series:
    """As in plink, whatever is neither male nor female is unknown, 0."""
    return written.str.to_lowercase().replace_strict(_SEXES, default=0, return_dtype=pl.Int8).fill_null(0)


def unread_sexes(written: pl.Series) -> pl.Series:
    """The rows that are neither a sex nor a usual mark for an unknown one."""
    return (~written.str.to_lowercase().is_in([*_SEXES, *_NO_SEX])).fill_null(False).arg_true()


def read_fam(path: Path) -> pl.DataFrame:
    """Columns after the fifth are ignored."""
    return _pick(path, _rows(path), _FAM_COLUMNS)


def read_psam(path: Path) -> pl.DataFrame:
    """With no header line, a .psam is a .fam."""
    rows = _rows(path)
    headers = [[name.upper() for name in fields] for _, fields in rows if fields[0].upper() in ("#FID", "#IID")]
    rows = [row for row in rows if not row[1][0].startswith("#")]
    if not headers:
        return _pick(path, rows, _FAM_COLUMNS)
    header = [name.removeprefix("#") for name in headers[0]]
    if "IID" not in header:
        raise InputError(f"{path} has no IID column. Start its header with '#FID IID' or '#IID'.")
    columns = {ours: header.index(name) for ours, name in _PSAM_COLUMNS.items() if name in header}
    return _pick(path, rows, columns, width=len(header))


def read_sample(path: Path) -> pl.DataFrame:
    """Oxford's format: a line of names, a line of column types, then people with one or two IDs.

    SAIGE's is only the IDs.
    """
    rows = _rows(path)
    if all(len(fields) == 1 for _, fields in rows) and [fields for _, fields in rows[1:2]] != [["0"]]:
        return _pick(path, rows, {"iid": 0})
    if len(rows) < 2 or rows[1][1][0] != "0" or not set(rows[1][1]) <= set("0DCPB"):
        raise InputError(f"{path} is not a .sample file: its second line must give the column types, such as '0 0 0'.")
    header = [name.lower() for name in rows[0][1]]
    has_two_ids = rows[1][1][:2] == ["0", "0"] and header[1:2] != ["missing"]
    columns = {"fid": 0, "iid": 1} if has_two_ids else {"iid": 0}
    columns |= {name: header.index(name) for name in ("father", "mother", "sex") if name in header}
    return _pick(path, rows[2:], columns)


def _rows(path: Path) -> list[Row]:
    try:
        lines = path.read_text(encoding="utf-8-sig").replace('"', "").split("\n")  # R adds quotes
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it uncompressed, as UTF-8.") from None
    numbered = [(number, line.strip()) for number, line in enumerate(lines, start=1) if line.strip()]
    rows = [(number, line.split()) for number, line in numbered]
    # Where tabs give even rows and spaces do not, an ID holds a space.
    if len({len(fields) for _, fields in rows}) > 1:
        tabs = {line.count("\t") for _, line in numbered if not line.startswith("##")}
        if len(tabs) == 1 and tabs != {0} and any(" " not in line for _, line in numbered):
            return [(number, [field.strip() for field in line.split("\t")]) for number, line in numbered]
    return rows


def _pick(path: Path, rows: list[Row], columns: dict[str, int], width: int = 0) -> pl.DataFrame:
    """`width` is that of a header. In a shorter row, an empty cell may have moved the others."""
    width = max(width, max(columns.values()) + 1)
    for number, fields in rows:
        if len(fields) < width:
            raise InputError(
                f"{path}, line {number}: {len(fields)} columns where at least {width} are expected, in "
                f"{' '.join(fields)[:80]!r}. Separate columns with tabs or spaces, and leave none empty."
            )
    return people_table(path, {name: [fields[index] for _, fields in rows] for name, index in columns.items()})
