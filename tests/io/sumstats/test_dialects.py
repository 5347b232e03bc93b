"""Every dialect gives the effect of the right allele."""

import math

import polars as pl
import pytest

from kinlocus.errors import InputError
from kinlocus.io.places import describe_place
from kinlocus.io.sumstats.reader import open_sumstats

# In each, G at 7:500 (rs9) has frequency 0.3 and the effect 0.2 with SE 0.1, against A.
OR, P = round(math.exp(0.2), 7), 0.0455
MADE_UP = {
    "GWAS-SSF": "chromosome base_pair_location effect_allele other_allele beta standard_error effect_allele_frequency "
    f"p_value rsid|7 500 G A 0.2 0.1 0.3 {P} rs9",
    "GWAS Catalog, harmonised (old)": "hm_rsid hm_chrom hm_pos hm_other_allele hm_effect_allele hm_beta chromosome "
    "base_pair_location effect_allele other_allele beta standard_error|rs9 7 500 A G 0.2 7 444 A G -0.2 0.1",
    "GWAS-VCF": "#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT study|7 500 rs9 A G . PASS . SE:AF:ES 0.1:0.3:0.2",
    "Neale lab": "variant minor_allele minor_AF n_complete_samples AC ytx beta se pval|"
    f"7:500:A:G A 0.3 1000 600 5 0.2 0.1 {P}",
    "FinnGen": "#chrom pos ref alt rsids beta sebeta af_alt|7 500 A G rs9,rs10 0.2 0.1 0.3",
    "regenie": "CHROM GENPOS ID ALLELE0 ALLELE1 A1FREQ TEST BETA SE LOG10P|7 500 rs9 A G 0.3 ADD 0.2 0.1 1.342",
    "BOLT-LMM": f"SNP CHR BP GENPOS ALLELE1 ALLELE0 A1FREQ BETA SE P_BOLT_LMM_INF|rs9 7 500 0.01 G A 0.3 0.2 0.1 {P}",
    "GEMMA": f"chr rs ps n_miss allele1 allele0 af beta se p_wald|7 rs9 500 0 G A 0.3 0.2 0.1 {P}",
    "SAIGE": f"CHR POS MarkerID Allele1 Allele2 AF_Allele2 BETA SE Tstat p.value|7 500 rs9 A G 0.3 0.2 0.1 20 {P}",
    "GMMAT": f"CHR SNP cM POS A1 A2 N AF SCORE VAR PVAL|7 rs9 0 500 A G 400 0.3 20 100 {P}",
    "plink2": f"#CHROM POS ID REF ALT A1 TEST OBS_CT OR LOG(OR)_SE Z_STAT P|7 500 rs9 G A G ADD 99 {OR} 0.1 2 {P}",
    "plink 1.9": f"CHR SNP BP A1 F_A F_U A2 CHISQ P OR|7 rs9 500 G 0.35 0.3 A 4 {P} {OR}",
    "plink meta-analysis": f"CHR BP SNP A1 A2 N P P(R) OR OR(R) Q I|7 500 rs9 G A 2 {P} 0.5 {OR} 1.1 0.2 40",
    "GCTA .mlma": f"Chr SNP bp A1 A2 Freq b se p|7 rs9 500 G A 0.3 0.2 0.1 {P}",
    "fastGWA": f"CHR SNP POS A1 A2 N AF1 BETA SE P|7 rs9 500 G A 99 0.3 0.2 0.1 {P}",
    "GCTA .ma": f"SNP A1 A2 freq b se p N|rs9 G A 0.3 0.2 0.1 {P} 99",
    "METAL": f"MarkerName Allele1 Allele2 Freq1 Effect StdErr P-value Direction|rs9 g a 0.3 0.2 0.1 {P} ++",
    "Merlin": f"SNP AL1 AL2 FREQ1 EFFECT SE PVALUE|rs9 G A 0.3 0.2 0.1 {P}",
    "SSGAC": f"MarkerName CHR POS A1 A2 EAF Beta SE Pval|rs9 7 500 G A 0.3 0.2 0.1 {P}",
    "GenoPred": f"SNP A1 A2 P BETA SE N|rs9 G A {P} 0.2 0.1 99",
    "LDSC": "SNP A1 A2 Z N|rs9 G A 2 99",
    "daner": f"CHR SNP BP A1 A2 FRQ_A_40 FRQ_U_60 OR SE P|7 rs9 500 G A 0.35 0.3 {OR} 0.1 {P}",
    "plain": f"Chromosome Position MarkerName Effect_allele Non_Effect_allele Beta SE Pvalue|7 500 rs9 G A 0.2 0.1 {P}",
}
OTHER_LAYOUTS = [
    ("plink2", f"#CHROM POS ID A1 AX TEST OBS_CT BETA SE T_STAT P|7 500 rs9 G A ADD 99 0.2 0.1 2 {P}"),
    ("plink2", f"X.CHROM POS ID REF ALT1 A1 TEST OBS_CT OR LOG.OR._SE P|7 500 rs9 G A G ADD 99 {OR} 0.1 {P}"),
    ("plink 1.9", f"CHR SNP BP A1 C_A C_U A2 CHISQ P OR|7 rs9 500 G 35 30 A 4 {P} {OR}"),
    ("GEMMA", f"chr rs ps n_mis n_obs allele1 allele0 af beta se p_wald|7 rs9 500 0 99 G A 0.3 0.2 0.1 {P}"),
]

# The first row of each, as its publisher's notes describe it: ID, effect allele, other allele, effect, frequency.
PUBLISHED = {
    "ALSvcf.vcf": ("rs58108140", "A", "G", 0.0312, 0.1589),
    "BODY04.gz": ("rs5748765", "A", "C", -0.0066, None),
    "bolt_example.stats.gz": ("rs143500173", "T", "A", 0.4854, 0.0096),
    "daner_full.txt": ("rs6439928", "T", "C", 0.1554, 0.0081),
    "daner_sumstats": ("rs185339560", "T", "C", 0.0357, 0.0076),
    "eduAttainOkbay.txt": ("rs12987662", "A", "C", 0.027, 0.3787),
    "finngen_R9_AB1_ACTINOMYCOSIS.gz": ("rs2691328", "A", "G", -0.3795, 0.0059),
    "gwaslab_clean_sumstats.tsv": ("1:1_G_A", "A", "G", 0.0603, 0.004),
    "gwaslab_dirty_sumstats.tsv": ("1:1_G_A", "A", "G", 0.0603, 0.004),
    "gwasssf_0000123.tsv": ("1_869388_A_G", "A", "G", -0.0166, 0.9972),
    "height.ma": ("rs131538", "A", "G", -0.0027, 0.0495),
    "igap_one_row.txt": ("rs28544273", "A", "T", -0.0146, None),
    "neale_head_21001_BMI_irnt.gwas.imputed_v3.both_sexes.tsv.bgz": ("1:15791:C:T", "T", "C", 206.103, 0),
    "neale_head_2443-Diabetes.gwas.imputed_v3.both_sexes.tsv.bgz": ("1:15791:C:T", "T", "C", -12.4771, 0),
    "new_format_GCST90293086.h.tsv.gz": ("rs3128126", "G", "A", 0.0337, 0.4573),
    "old_format_GCST006090.h.tsv.gz": ("rs4320883", "A", "G", -0.0662, 0.3592),
    "plink19.assoc": ("rs131538", "A", "G", 0.1664, 0.0619),
    "plink19.assoc.linear": ("rs131538", "A", None, -0.0644, None),
    "plink19.assoc.logistic": ("rs131538", "A", None, 0.1579, None),
    "plink2.B.glm.logistic.hybrid": ("rs131538", "A", "G", 0.1576, None),
    "plink2.Q.glm.linear": ("rs131538", "A", "G", -0.0644, None),
    "saige_example_binary.SAIGE.vcf.genotype.txt": ("rs4", "C", "A", -0.0389, 0.0095),
    "saige_genotype_100markers_marker_bgen_Firth.txt": ("rs4", "C", "A", -0.0672, 0.01),
    "test_bin_out_firth_Y1.regenie": ("1", "1", "2", 0.0776, 0.2146),
    "ukb_height_chr22.fastGWA.gz": ("rs131538", "A", "G", -0.0027, 0.0495),
    "yengo_2022_height_eur.txt.gz": ("rs7287144", "A", "G", 0.0012, 0.765),
    "../metal/DGI_three_regions.txt": ("rs2954939", "C", "T", 0.0828, 0.0617),
    "../metal/MAGIC_FUSION_Results.txt.gz": ("rs2954939", "T", "C", -0.018, 0.928),
    "../metal/magic_SARDINIA.tbl": ("rs2954939", "T", "C", 0.003, 0.856),
}


def opened(tmp_path, text, **columns):
    path = tmp_path / "gwas.txt"
    path.write_text(text.replace(" ", "\t").replace("|", "\n") + "\n")
    return open_sumstats(path, columns)


@pytest.mark.parametrize(("dialect", "text"), [*MADE_UP.items(), *OTHER_LAYOUTS], ids=lambda text: text[:20])
def test_a_dialect_is_known_by_its_header(tmp_path, dialect, text):
    file = opened(tmp_path, text)
    row = file.read(extras=["p", "n"]).rows.row(0, named=True)
    assert row["n"] in (None, 99, 100, 400, 1000)
    assert (file.dialect.name, row["effect_allele"], row["other_allele"]) == (dialect, "G", "A")
    assert (row["z"], 10 ** -row["neg_log10_p"]) == pytest.approx((2, P), rel=1e-3)
    assert row["beta"] == (None if dialect == "LDSC" else pytest.approx(0.2))
    assert row["frequency"] == (0.3 if " 0.3" in text or ":0.3" in text else None)
    assert describe_place(row["place"]) == "7:500" if "500" in text else row["place"] == 0
    assert row["id"] == ("7:500:A:G" if dialect == "Neale lab" else "rs9")


@pytest.mark.parametrize("name", PUBLISHED)
def test_published_files_need_no_options(shared_data, name):
    rows = open_sumstats(shared_data / "sumstats" / name, {}).read().rows
    first = rows.select("id", "effect_allele", "other_allele", "beta", "frequency").row(0)
    assert first == pytest.approx(PUBLISHED[name], abs=1e-4)
    assert (rows["z"].sign() == rows["beta"].sign()).all()


def test_every_published_file_is_listed(shared_data):
    assert {path.name for path in (shared_data / "sumstats").iterdir() if path.suffix != ".yaml"} <= PUBLISHED.keys()


@pytest.mark.parametrize("pair", ["A1 A2", "Allele1 Allele2", "REF ALT"])
def test_bare_allele_names_in_an_unknown_header_are_not_guessed(tmp_path, pair):
    text, second = f"SNP {pair} BETA SE P|rs9 A G 0.2 0.1 {P}", pair.split()[1]
    with pytest.raises(InputError, match="--effect-allele-column"):
        opened(tmp_path, text)
    rows = opened(tmp_path, text, effect_allele=second).read().rows
    assert rows.select("effect_allele", "other_allele", "beta").row(0) == ("G", "A", 0.2)


def test_any_header_can_be_named(tmp_path):
    names = {"id": "who", "effect_allele": "up", "other_allele": "down", "or": "ratio", "log10p": "strength"}
    rows = opened(tmp_path, f"who up down ratio strength beta|rs9 G A {1 / OR} 1.342 7", **names).read().rows
    assert rows.select("beta", "z").row(0) == pytest.approx((-0.2, -2), rel=1e-3)
    with pytest.raises(InputError, match=r"no column 'rato'.*Did you mean 'ratio'"):
        opened(tmp_path, "who up ratio p|rs9 G 1 1", **{"or": "rato"})


def test_naming_the_other_allele_of_a_dialect_discards_its_frequency(tmp_path):
    rows = opened(tmp_path, MADE_UP["fastGWA"], effect_allele="A2").read().rows
    assert rows.select("effect_allele", "other_allele", "frequency").row(0) == ("A", "G", None)


def test_rows_of_covariates_are_not_taken_for_the_variant(tmp_path):
    text = f"CHR SNP BP A1 TEST NMISS BETA STAT P|7 rs9 500 G ADD 99 0.2 2 {P}|7 rs9 500 G AGE 99 0.01 0.1 0.92"
    for read in (opened(tmp_path, text).read(), opened(tmp_path, text).read_significant(0.05)):
        assert read.rows.select("beta", "standard_error").rows() == [(0.2, 0.1)]


def test_the_scale_is_carried(tmp_path):
    scales = {name: opened(tmp_path, MADE_UP[name]).dialect.scale for name in ("daner", "Neale lab", "LDSC", "plain")}
    assert scales == {"daner": "log odds", "Neale lab": "linear", "LDSC": "standardised", "plain": None}


def test_a_table_in_memory_is_read_like_a_file():
    table = pl.DataFrame({"rsid": ["rs9"], "ea": ["g"], "nea": ["a"], "beta": [0.2], "se": [0.1]})
    assert open_sumstats(table, {}).read().rows.select("effect_allele", "z").row(0) == ("G", 2.0)
