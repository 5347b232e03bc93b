"""The column names of each program that writes summary statistics.

A name with one meaning everywhere is an alias. `A1`, `Allele2` or `ALT` name the effect allele only in a dialect, which
is recognised by the other columns. All names here are in lower case.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace

import polars as pl

from kinlocus.errors import InputError
from kinlocus.io.table_layout import column_key
from kinlocus.io.tables import Header

SCALES = ("log odds", "linear", "linear, of a binary trait", "standardised")
LOG_ODDS, LINEAR, LINEAR_BINARY, STANDARDISED = SCALES

Columns = Mapping[str, str | pl.Expr]
"""For each quantity, the columns that may hold it, or how to derive it."""

DIRECTIONS = ("direction", "dir", "sign", "effect_direction", "direction_of_effect", "effect_sign", "beta_sign")
HALF_EFFECTIVE = ("neff_half", "neffdiv2")
ALIASES = {
    quantity: names.split()
    for quantity, names in {
        "id": "rsid rs_id rsids rs rs_number snp markername markerid marker snpid snp_id id variant_id variant",
        "second_id": "id variant_id",
        "chromosome": "chromosome chr chrom chr_name x.chrom x.chr",
        "position": "base_pair_location position pos bp ps chr_position",
        "effect_allele": "effect_allele effectallele ea eff_allele tested_allele coded_allele",
        "other_allele": "other_allele otherallele non_effect_allele noneffect_allele nea oa non_coded_allele",
        "beta": "beta b effect effect_size log_odds logor log_or",
        "or": "odds_ratio or hazard_ratio hr",
        "se": "standard_error se stderr sebeta se_beta log(or)_se log.or._se",
        "lower": "ci_lower l95 or_95l beta_95l",
        "upper": "ci_upper u95 or_95u beta_95u",
        "z": "z zscore z_score z-score z_stat t_stat",
        "p": "p_value p pval pvalue p-value p.value p_val",
        "log10p": "neg_log_10_p_value log10p mlog10p mlogp log10_p neg_log10_p",
        "frequency": "effect_allele_frequency eaf effect_allele_freq freq_effect",
        "n": "n n_total sample_size samplesize",
        "cases": "n_case n_cases n.cases ncase nca n_cas ncas ncases",
        "controls": "n_control n_controls n_ctrl n.controls ncontrol nco n_con ncon ncontrols",
        "n_effective": "n_effective neff n_eff effective_n " + " ".join(HALF_EFFECTIVE),
        "info": "info impinfo imputationinfo info_score mach_r2 rsq r2hat",
        "strand": "strand",
    }.items()
}


@dataclass(frozen=True)
class Dialect:
    name: str
    marks: str
    """Columns that the header must have; after `=`, all of its columns in order."""
    columns: Columns = field(default_factory=dict)
    scale: str | None = None
    build: str | None = None
    complete: Callable[[Dialect, Header], Dialect] | None = None
    """For a dialect whose columns depend on the file."""

    def fits(self, keys: list[str]) -> bool:
        marks = self.marks.split()
        return keys == marks[1:] if marks[:1] == ["="] else set(marks) <= set(keys)


def _number(column: str) -> pl.Expr:
    return pl.col(column).cast(pl.Float64, strict=False)


def _complete_daner(dialect: Dialect, header: Header) -> Dialect:
    """The numbers of cases and controls are in the names of the frequency columns."""
    found = {name[4]: name for name in map(column_key, header.columns) if re.fullmatch(r"frq_[au]_\d+", name)}
    if len(found) < 2:
        return PLAIN
    stated = {"cases": pl.lit(float(found["a"][6:])), "controls": pl.lit(float(found["u"][6:]))}
    sizes = {} if header.find("nca", "n") else stated
    return replace(dialect, columns={**dialect.columns, "frequency": found["u"], **sizes})


def _complete_plink2(dialect: Dialect, header: Header) -> Dialect:
    """A1 is REF in some rows and ALT in others."""
    if not (header.find("ref") and (alt := header.find("alt", "alt1"))):
        return dialect
    other = pl.when(pl.col("a1") == pl.col("ref")).then(column_key(alt)).otherwise("ref")
    return replace(dialect, columns={**dialect.columns, "other_allele": other})


def _complete_vcf(dialect: Dialect, header: Header) -> Dialect:
    """Each row's FORMAT says which of the study's fields it has."""
    studies = header.columns[header.columns.index(header.require("format")) + 1 :]
    if len(studies) != 1:
        raise InputError(f"{header.name} holds {len(studies)} studies or people. Keep one study with bcftools view -s.")

    def value(key: str) -> pl.Expr:
        before = pl.col("format").str.extract(f"^((?:[^:]+:)*){key}(?::|$)").str.count_matches(":", literal=True)
        return pl.col(column_key(studies[0])).str.split(":").list.get(before, null_on_oob=True)

    keys = {"beta": "ES", "se": "SE", "z": "EZ", "log10p": "LP", "frequency": "AF", "n": "SS", "cases": "NC"}
    return replace(dialect, columns={**dialect.columns, **{name: value(key) for name, key in keys.items()}})


_A1 = {"effect_allele": "a1", "other_allele": "a2"}
_ALT = {"effect_allele": "alt", "other_allele": "ref"}
_ALLELE1 = {"effect_allele": "allele1", "other_allele": "allele0", "frequency": "a1freq af"}
_PLINK2 = {"effect_allele": "a1", "other_allele": "ax omitted", "frequency": "a1_freq", "n": "obs_ct", "test": "test"}
_PLINK1 = {**_A1, "z": "stat", "n": "nmiss", "test": "test"}
_PLINK_META = {**_A1, "n": ""}  # its N counts studies
_SAIGE = {"effect_allele": "allele2", "other_allele": "allele1", "frequency": "af_allele2"}
_GMMAT = {"effect_allele": "a2 alt", "other_allele": "a1 ref", "frequency": "af"}
_GMMAT_SCORE: Columns = {**_GMMAT, "beta": _number("score") / _number("var"), "se": _number("var") ** -0.5}
_METAL = {"effect_allele": "allele1", "other_allele": "allele2", "frequency": "freq1", "n": "n weight totalsamplesize"}
_NEALE: Columns = {
    "effect_allele": pl.col("variant").str.split_exact(":", 3).struct[3],
    "other_allele": pl.col("variant").str.split_exact(":", 3).struct[2],
    "frequency": _number("ac") / (2 * _number("n_complete_samples")),
    "n": "n_complete_samples",
}
_FINNGEN: Columns = {**_ALT, "id": pl.col("rsids").str.split_exact(",", 1).struct[0], "frequency": "af_alt"}
_HARMONISED = {
    **{"id": "hm_rsid", "second_id": "hm_variant_id", "chromosome": "hm_chrom", "position": "hm_pos"},
    **{"effect_allele": "hm_effect_allele", "other_allele": "hm_other_allele", "beta": "hm_beta"},
    **{"or": "hm_odds_ratio", "lower": "hm_ci_lower", "upper": "hm_ci_upper", "z": ""},
    "frequency": "hm_effect_allele_frequency",
}

DIALECTS = (
    Dialect("GWAS Catalog, harmonised (old)", "hm_effect_allele hm_other_allele hm_pos", _HARMONISED, build="GRCh38"),
    Dialect("GWAS Catalog, harmonised", "base_pair_location effect_allele hm_code", build="GRCh38"),
    Dialect("GWAS-SSF", "base_pair_location effect_allele other_allele"),
    Dialect("GWAS-VCF", "chrom pos id ref alt qual info format", _ALT, complete=_complete_vcf),
    Dialect("Neale lab", "variant minor_allele ac ytx expected_case_minor_ac", _NEALE, LINEAR_BINARY, "GRCh37"),
    Dialect("Neale lab", "variant minor_allele ac ytx", _NEALE, LINEAR, "GRCh37"),
    Dialect("FinnGen", "chrom ref alt rsids sebeta af_alt_cases", _FINNGEN, LOG_ODDS, "GRCh38"),
    Dialect("FinnGen", "chrom ref alt rsids sebeta", _FINNGEN, build="GRCh38"),
    Dialect("regenie", "genpos allele0 allele1 log10p", {**_ALLELE1, "position": "genpos", "test": "test"}),
    Dialect("BOLT-LMM", "allele1 allele0 p_bolt_lmm_inf", {**_ALLELE1, "p": "p_bolt_lmm p_bolt_lmm_inf"}, LINEAR),
    Dialect("BOLT-LMM", "allele1 allele0 p_linreg", {**_ALLELE1, "p": "p_linreg"}, LINEAR),
    Dialect("GEMMA", "rs ps n_miss allele1 allele0", {**_ALLELE1, "p": "p_wald p_lrt p_score"}, LINEAR),
    Dialect(
        "GEMMA", "rs ps n_mis n_obs allele1 allele0", {**_ALLELE1, "p": "p_wald p_lrt p_score", "n": "n_obs"}, LINEAR
    ),
    Dialect("SAIGE", "allele1 allele2 af_allele2 p.value.na", _SAIGE, LOG_ODDS),
    Dialect("SAIGE", "allele1 allele2 af_allele2", _SAIGE),
    Dialect("GMMAT", "snp af score var pval", _GMMAT_SCORE),
    Dialect("GMMAT", "snp af beta se pval converged", _GMMAT),
    Dialect("plink2", "a1 obs_ct t_stat", _PLINK2, LINEAR, complete=_complete_plink2),
    Dialect("plink2", "a1 obs_ct z_stat", _PLINK2, LOG_ODDS, complete=_complete_plink2),
    Dialect("plink2", "a1 obs_ct", _PLINK2, complete=_complete_plink2),
    Dialect("plink 1.9", "snp a1 c_a c_u a2", _A1),
    Dialect("plink 1.9", "snp a1 f_a f_u a2", {**_A1, "frequency": "f_u"}),
    Dialect("plink 1.9", "snp a1 test nmiss stat", _PLINK1),
    Dialect("plink meta-analysis", "snp n p p(r) q i", _PLINK_META),
    Dialect("GCTA .mlma", "= chr snp bp a1 a2 freq b se p", {**_A1, "frequency": "freq"}, LINEAR),
    Dialect("fastGWA", "snp a1 a2 af1 converge", {**_A1, "frequency": "af1"}, LOG_ODDS),
    Dialect("fastGWA", "snp a1 a2 af1", {**_A1, "frequency": "af1"}, LINEAR),
    Dialect("GCTA .ma", "= snp a1 a2 freq b se p n", {**_A1, "frequency": "freq"}),
    Dialect("METAL", "markername allele1 allele2 direction", _METAL),
    Dialect("Merlin", "al1 al2 freq1 effect", {"effect_allele": "al1", "other_allele": "al2", "frequency": "freq1"}),
    Dialect("SSGAC", "= markername chr pos a1 a2 eaf beta se pval", _A1),
    Dialect("GenoPred", "= snp a1 a2 p beta se n", _A1),
    Dialect("LDSC", "snp a1 a2 z n", {**_A1, "frequency": "frq"}),
    Dialect("daner", "snp a1 a2 or", _A1, complete=_complete_daner),
)
PLAIN = Dialect("plain", "")
KNOWN_NAMES = {
    *(name for names in ALIASES.values() for name in names),
    *(name for dialect in DIALECTS for name in dialect.marks.split()),
}


def are_on_one_scale(scales: Iterable[str | None]) -> bool:
    """An unstated scale passes for log odds or for the trait's own unit, but for no other."""
    distinct = set(scales)
    return len(distinct) == 1 or (len(distinct - {None}) == 1 and not distinct & {LINEAR_BINARY, STANDARDISED})
