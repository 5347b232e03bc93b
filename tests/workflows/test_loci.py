import gzip
import re
import shutil
import subprocess
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from genotype_files import make_bed, names
from polars.testing import assert_frame_equal

import kinlocus
from kinlocus.io.genotypes import open_genotypes
from kinlocus.io.genotypes.selection import find_variants
from kinlocus.options.genotypes import GenotypeOptions
from kinlocus.workflows.loci import genotypes as loci_genotypes
from kinlocus.workflows.loci import in_scan as loci_in_scan
from kinlocus.workflows.loci import linkage as loci_linkage

MODEL = {"pheno_name": "stage", "trait_type": "ordinal", "covar_name": ["age", "female"], "threads": 1}
CLUMPS = {"clump_p1": 1e-3, "clump_p2": 0.05}


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cohort")
    kinlocus.simulate.cohort(
        out=folder, people=401, variants=3000, chromosomes=2, effect=2, missing_rate=0.01, threads=1
    )
    bim = pl.read_csv(folder / "cohort.bim", separator="\t", has_header=False)
    bim = bim.with_columns(
        column_1=pl.format("rs9000{}", pl.int_range(pl.len())), column_3=5000 * pl.int_range(1, pl.len() + 1)
    )
    bim.write_csv(folder / "cohort.bim", separator="\t", include_header=False)
    return folder


@pytest.fixture(scope="module")
def study(cohort):
    return {"bfile": cohort / "cohort", "pheno": cohort / "phenotypes.tsv", "grm": cohort / "pedigree", **MODEL}


@pytest.fixture(scope="module")
def scan(study, tmp_path_factory):
    out = tmp_path_factory.mktemp("scan")
    kinlocus.gwas(**study, **CLUMPS, leave_out_loci=2, out=out)
    return out


@pytest.fixture(scope="module")
def found(scan):
    return kinlocus.loci(scan, **CLUMPS, name_families=True, threads=1)


@pytest.fixture(scope="module")
def sumstats(scan):
    return pl.read_csv(scan / "stage.tsv.gz", separator="\t", null_values="#NA")


def dosages(cohort, ids):
    return find_variants(open_genotypes(GenotypeOptions(bfile=cohort / "cohort")), ids).genotypes


def clumps(result):
    leads = dict(result.loci.select("locus", "id").rows())
    return {leads[locus]: set(ids) for locus, ids in result.variants.group_by("locus").agg("id").rows()}


@pytest.mark.skipif(not shutil.which("plink1.9"), reason="needs plink 1.9")
@pytest.mark.parametrize("kept", [1, 0.8, 0.3])
def test_loci_are_plinks_clumps(cohort, sumstats, tmp_path, kept):
    fam = pl.read_csv(cohort / "cohort.fam", separator="\t", has_header=False, infer_schema=False)
    fam[:, :2].sample(fraction=kept, seed=1).write_csv(tmp_path / "keep", separator=" ", include_header=False)
    sumstats.select(SNP="id", P="p_value").write_csv(tmp_path / "p", separator="\t")
    (tmp_path / "founders.fam").write_text("".join(f"{fid} {iid} 0 0 0 -9\n" for fid, iid in fam[:, :2].rows()))
    flags = "--clump p --clump-p1 0.01 --clump-p2 0.2 --clump-r2 0.2 --clump-kb 102 --keep keep --fam founders.fam"
    command = ["plink1.9", "--bfile", cohort / "cohort", "--memory", "500", *flags.split()]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    rows = [line.split() for line in (tmp_path / "plink.clumped").read_text().splitlines()[1:] if line.strip()]
    expected = {row[2]: {row[2], *re.findall(r"rs\d+", row[11])} for row in rows}
    settings = {"clump_p1": 0.01, "clump_p2": 0.2, "clump_r2": 0.2, "clump_kb": 102, "keep": tmp_path / "keep"}
    assert len(expected) > 10
    assert clumps(kinlocus.loci(sumstats, bfile=cohort / "cohort", **settings)) == expected


def test_members_are_in_ld_with_their_lead_and_leads_are_not_with_each_other(cohort, found):
    def r2(first, second):
        pair = dosages(cohort, [first, second]).astype(float)
        a, b = pair[:, ~np.isnan(pair).any(axis=0)]
        p, q, unphased = a.mean() / 2, b.mean() / 2, ((a == 1) & (b == 1)).mean() / 2
        both = known = np.minimum(a, b).mean() / 2 - unphased
        for _ in range(500):  # EM for the frequency of the haplotype with both alleles
            together, apart = (both + 1e-9) * (1 - p - q + both), (p - both) * (q - both)
            both = known + unphased * together / (together + apart)
        return (both - p * q) ** 2 / (p * (1 - p) * q * (1 - q))

    members = found.variants.filter(locus=1)
    assert members.height > 3
    assert [r2(members["id"][0], name) for name in members["id"][1:]] == pytest.approx(
        members["r2"][1:].to_list(), abs=1e-4
    )
    leads = found.loci.sort("chromosome", "base_pair_location")["id"]
    assert max(r2(*pair) for pair in pairwise(leads)) < 0.1


def test_the_scans_own_tables_equal_the_commands(scan, tmp_path):
    kinlocus.loci(scan, **CLUMPS, leave_out_loci=2, regional_plots=0, out=tmp_path)
    for name in ("loci", "loci_variants", "loci_carriers", "loci_families"):
        ours, theirs = (pl.read_csv(at / f"{name}.tsv", separator="\t", null_values="NA") for at in (tmp_path, scan))
        assert_frame_equal(ours, theirs, rel_tol=1e-4, abs_tol=0)


def test_genotypes_too_large_to_hold_are_read_again(study, scan, tmp_path, monkeypatch):
    monkeypatch.setattr(loci_genotypes, "HELD_BYTES", 0)
    monkeypatch.setattr(loci_genotypes, "part_size", lambda source: 97)
    monkeypatch.setattr(loci_in_scan, "_HELD_ROWS", 0)
    kinlocus.gwas(**study, **CLUMPS, leave_out_loci=2, out=tmp_path)
    for name in ("loci.tsv", "loci_variants.tsv", "loci_carriers.tsv", "loci_families.tsv"):
        assert (tmp_path / name).read_text() == (scan / name).read_text()


def test_a_huge_window_is_measured_in_some_people(cohort, sumstats, found, monkeypatch, caplog):
    monkeypatch.setattr(loci_linkage, "WINDOW_BYTES", 800)
    with caplog.at_level("INFO", "kinlocus"):
        thinned = kinlocus.loci(sumstats, bfile=cohort / "cohort", **CLUMPS)
    assert "LD is measured in about" in caplog.text
    both = thinned.variants.filter(locus=1).join(found.variants.filter(locus=1), on="id")
    assert both.height > 3
    assert both["r2"].to_numpy() == pytest.approx(both["r2_right"].to_numpy(), abs=0.25)


def test_carriers_by_level(cohort, found):
    people = open_genotypes(GenotypeOptions(bfile=cohort / "cohort")).people
    stages = people.join(
        pl.read_csv(cohort / "phenotypes.tsv", separator="\t"), left_on="iid", right_on="IID", maintain_order="left"
    )["stage"].to_numpy()
    for lead, calls in zip(found.loci.iter_rows(named=True), dosages(cohort, found.loci["id"]), strict=True):
        minor = calls if lead["effect_allele_frequency"] <= 0.5 else 2 - calls
        expected = [
            tuple(int((minor[stages == stage] >= copies).sum()) for copies in range(3)) for stage in range(1, 5)
        ]
        assert found.carriers.filter(locus=lead["locus"]).select("people", "carriers", "homozygous").rows() == expected


def test_a_family_left_out_is_close_to_a_scan_without_it(cohort, study, found):
    people, lead = open_genotypes(GenotypeOptions(bfile=cohort / "cohort")).people, found.loci.row(0, named=True)
    families = found.families.filter(locus=1)
    assert families.height == lead["carrier_families"]
    assert families["carriers"].sum() == lead["carriers"]
    assert families["p_value"].max() == lead["p_value_without_family"] > lead["p_value"]
    for ours in (families.row(0, named=True), families.row(-1, named=True)):
        family = people.filter(fid=ours["family_id"]).select(FID="fid", IID="iid")
        theirs = kinlocus.gwas(**study, remove=family, extract=[lead["id"]], no_loci=True).variants.row(0, named=True)
        assert ours["beta"] == pytest.approx(theirs["beta"], abs=0.4 * theirs["standard_error"])
        assert ours["neg_log10_p"] == pytest.approx(-theirs["log10_p_value"], rel=0.06)


@pytest.fixture(scope="module")
def private_allele():
    """An allele that only one family has, all of whom have a high trait, and a person who has another."""
    random, count = np.random.default_rng(3), 300
    genotypes, trait = random.binomial(2, 0.3, (count, 3)).astype(float), random.normal(size=count)
    genotypes[:, :2] = 0
    genotypes[:6, 0], genotypes[[0, 1, 2, 3, 4, 5, 299], 1] = 0.9, 1
    trait[:6] += 4
    people = pl.DataFrame(
        {"fid": [f"Smith{at // 6}" for at in range(count)], "iid": [f"Anna{at}" for at in range(count)]}
    )
    variants = pl.DataFrame(
        {
            "chromosome": ["1", "2", "X"],
            "position": 1000,
            "id": ["a", "<script>b", "c"],
            "effect_allele": ["A", "I", "A"],
            "other_allele": ["C", "D", "C"],
        }
    )
    pheno = people.select(FID="fid", IID="iid", y=trait)
    return {"genotypes": (genotypes, people, variants), "pheno": pheno, "pheno_name": "y", "threads": 1}


def test_a_signal_from_one_family_is_flagged_and_the_family_is_not_named(private_allele, tmp_path):
    kinlocus.gwas(**private_allele, no_kinship=True, out=tmp_path)
    loci = pl.read_csv(tmp_path / "loci.tsv", separator="\t", null_values="NA").sort("id")
    assert loci["id"].to_list() == ["<script>b", "a"]
    assert loci["carrier_families"].to_list() == [2, 1]
    assert loci["p_value_without_family"].min() > 0.01
    page = (tmp_path / "report.html").read_text()
    assert "one family gives over a third" in page
    assert "under 5 of 75" in page
    assert "<script>b" not in page
    assert not re.search(r"\b[1-46-9] of 75", page)
    for path in tmp_path.iterdir():
        assert not re.search(
            b"Smith|Anna", gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        )


def test_families_come_from_kinship_where_fids_group_nobody(private_allele):
    genotypes, people, variants = private_allele["genotypes"]
    kinship = np.kron(np.eye(50), np.full((6, 6), 0.5)) + np.eye(300) / 2
    unnamed = {"genotypes": (genotypes, people.drop("fid"), variants), "pheno": private_allele["pheno"].drop("FID")}
    scan = kinlocus.gwas(**private_allele | unnamed, grm=kinship, no_loci=True)
    families = kinlocus.loci(scan, clump_p1=1e-3, name_families=True).families
    assert families.select("family_id", "people", "carriers").unique().sort("family_id").rows() == [
        ("Anna0", 6, 6),
        ("Anna294", 6, 1),
    ]


def test_a_fault_in_loci_does_not_fail_the_scan(private_allele, tmp_path, monkeypatch):
    monkeypatch.setattr(loci_in_scan, "find_loci", lambda *_: 1 / 0)
    assert kinlocus.gwas(**private_allele, no_kinship=True, out=tmp_path).variants.height == 2
    assert "its loci could not be listed" in (tmp_path / "report.html").read_text()


def test_a_lead_that_the_panel_lacks_is_not_lost(cohort, sumstats, caplog):
    extra = sumstats.sort("p_value").head(1).with_columns(id=pl.lit("rs1"), rsid=pl.lit("rs1"), chromosome=9)
    result = kinlocus.loci(pl.concat([sumstats, extra], how="vertical_relaxed"), bfile=cohort / "cohort")
    assert result.loci.filter(~pl.col("has_ld"))["id"].to_list() == ["rs1"]
    assert "not in the panel" in caplog.text
    assert kinlocus.loci(extra, bfile=cohort / "cohort").loci["id"].to_list() == ["rs1"]


def test_several_traits_and_chromosome_x(private_allele, tmp_path):
    random = np.random.default_rng(5)
    on_x = private_allele["genotypes"][0][:, 2] + random.normal(size=300)
    pheno = private_allele["pheno"].with_columns(null=random.normal(size=300), x=on_x)
    study = private_allele | {"pheno": pheno, "pheno_name": "null,x", "no_kinship": True}
    scan = kinlocus.gwas(**study, out=tmp_path)
    for found in (scan.loci, kinlocus.loci(scan)):
        assert found.loci.select("trait", "chromosome", "id", "has_ld").rows() == [("x", "X", "c", True)]
        assert found.carriers["carriers"].is_sorted()
        assert "null: 0 loci" in found.summary()
        assert list(found.plots) == ["x.effect_frequency", "x.locus1"]


def test_other_forms_of_summary_statistics(cohort, sumstats, found):
    bare = sumstats.select("id", "effect_allele", "other_allele", "beta", "standard_error", "p_value")
    result = kinlocus.loci(sumstats=bare, bfile=cohort / "cohort", **CLUMPS)
    assert result.loci["base_pair_location"].equals(found.loci["base_pair_location"])
    moved = sumstats.with_columns(pl.col("base_pair_location") + 5000)
    assert clumps(kinlocus.loci(moved, bfile=cohort / "cohort", **CLUMPS)) == clumps(found)
    assert clumps(kinlocus.loci(sumstats.drop("id", "rsid"), bfile=cohort / "cohort", **CLUMPS)).keys() <= {None}
    with pytest.raises(kinlocus.InputError, match="another genome build"):
        kinlocus.loci(moved.drop("id", "rsid").with_columns(pl.col("base_pair_location") + 1), bfile=cohort / "cohort")
    assert kinlocus.loci(sumstats, bfile=cohort / "cohort", clump_p1=1e-200).loci.is_empty()


def test_the_command_line(cli, scan, tmp_path):
    code, stdout, _ = cli("loci", scan, "--out", tmp_path, "--leave-out-loci", "0", "--regional-plots", "1")
    assert (code, stdout.split(":")[0]) == (0, "stage")
    assert (tmp_path / "stage.locus1.svg").exists()
    assert cli("loci", "--out", tmp_path).code == cli("loci", scan, "--bfile", "x", "--out", tmp_path).code == 2


@pytest.mark.parametrize(("position", "male_copies"), [(50_000_000, 1), (100_000, 2)])
def test_ld_on_x_counts_each_chromosome_once(tmp_path, position, male_copies):
    random, sex = np.random.default_rng(3), np.repeat([1, 2], 60)
    first = random.random(120) < 0.4
    # Without heterozygotes the haplotypes are known. The two variants agree in males, and less so in females.
    haplotypes = np.array([first, np.where((sex == 2) & (random.random(120) < 0.3), ~first, first)])
    rows = [("X", position + at, f"v{at}", "A", "G") for at in range(2)]
    table = pl.DataFrame(rows, ["chromosome", "position", "id", "effect_allele", "other_allele"], orient="row")
    table = table.with_columns(beta=pl.Series([9.0, 8.0]), standard_error=1.0)
    found = kinlocus.loci(table, bfile=make_bed(tmp_path / "x", 2 * haplotypes, rows, sex=sex), build="GRCh38")
    expected = np.corrcoef(np.repeat(haplotypes, np.where(sex == 1, male_copies, 2), axis=1))[0, 1] ** 2
    assert found.variants["r2"].to_list() == pytest.approx([1, expected], abs=1e-5)


@pytest.mark.parametrize("order", [[0, 1, 2], [1, 0, 2]])
def test_probes_with_one_name_keep_their_own_genotypes(tmp_path, order):
    random = np.random.default_rng(5)
    good, failed = random.binomial(2, 0.3, 200), random.binomial(2, 0.1, 200)
    rows = [("1", position, ".", "A", "G") for position in (100, 100, 200)]
    bfile = make_bed(tmp_path / "twice", np.array([good, failed, good])[order], rows)
    pheno = pl.DataFrame({"IID": names(200), "y": good + random.normal(size=200)})
    scan = kinlocus.gwas(bfile=bfile, pheno=pheno, pheno_name="y", trait_type="quantitative", no_kinship=True)
    found = kinlocus.loci(scan, clump_p2=1)
    assert found.variants.select("base_pair_location", "r2").rows() == [(100, 1), (200, 1)]
    assert found.loci["carriers"].to_list() == [np.count_nonzero(good)]


def test_options_without_effect_are_named(sumstats, tmp_path, caplog):
    kinlocus.loci(sumstats, clump_r2=0.5, name_families=True)
    assert "--clump-r2 has no effect without genotypes" in caplog.text
    assert "--name-families has no effect" in caplog.text
