"""One command's output as another's input, and one study in several forms."""

import numpy as np
import polars as pl
import pytest
from scipy.special import ndtri
from score_study import Study, flip, read, save, swap

import kinlocus
from kinlocus.errors import InputError

STUDY = Study.draw(seed=3)
COUNT, ROW = STUDY.variants.height, pl.int_range(pl.len())
RNG = np.random.default_rng(4)
WEIGHTS, Z = RNG.normal(size=(2, COUNT)), 2.5 * RNG.normal(size=COUNT)
GWAS, OTHER = STUDY.sumstats(Z), STUDY.sumstats(0.2 * Z + RNG.normal(size=COUNT))
ONLY_Z = GWAS.select("id", "effect_allele", "other_allele", z=Z)
PANEL = {"genotypes": (STUDY.dosages.T, [f"p{at}" for at in range(STUDY.dosages.shape[1])], STUDY.variants)}
LOOSE = {"clump_p1": 0.01, "clump_r2": 0.1, "clump_kb": 1000}


@pytest.fixture(scope="module")
def library():
    return kinlocus.library_import(weights=STUDY.weights(WEIGHTS, ["a", "-b"]), **PANEL)


def scanned(library, sumstats, **options):
    return kinlocus.bwas(library=library, sumstats=sumstats, **options).associations.sort("trait", descending=True)


@pytest.mark.parametrize(
    "table",
    [
        GWAS.drop("p").with_columns(log10p=GWAS["p"].log10()),
        GWAS.drop("se").with_columns(p=0.0, log10p=-GWAS["p"].log10()),
        GWAS.drop("se", "p").with_columns(log10p=-GWAS["p"].log10() * np.sign(Z)),
        GWAS.with_columns(pl.col("eaf") * 100),
    ],
    ids=["log10 P", "P of 0 beside its logarithm", "signed log10 P", "percentages"],
)
def test_other_notations_give_the_same_results(library, table):
    assert scanned(library, table)["z"].to_list() == pytest.approx(STUDY.z(WEIGHTS, Z))
    converted = kinlocus.sumstats(table).results
    assert converted["p_value"].to_list() == pytest.approx(GWAS["p"].to_list())
    assert converted["effect_allele_frequency"].to_list() == pytest.approx(GWAS["eaf"].to_list())


def test_a_sign_that_only_the_logarithm_of_p_has_is_refused(library):
    table = GWAS.drop("p").with_columns(pl.col("beta").abs(), log10p=-GWAS["p"].log10() * np.sign(Z))
    with pytest.raises(InputError, match="no effect is negative"):
        scanned(library, table)


@pytest.mark.parametrize(
    "table",
    [
        GWAS.with_columns(pl.col("beta").abs()),
        GWAS.drop("beta", "se").with_columns(OR=GWAS["beta"].abs().exp()),
        ONLY_Z.with_columns(pl.col("z").abs()),
    ],
    ids=["beta", "odds ratio", "z"],
)
def test_effects_without_a_sign_take_it_from_a_named_column(library, tmp_path, table):
    path = save(table.with_columns(Direction=np.where(Z < 0, "-", "+")), tmp_path / "unsigned.tsv")
    with pytest.raises(InputError, match="--direction-column Direction"):
        scanned(library, path)
    assert scanned(library, path, direction_column="Direction")["z"].to_list() == pytest.approx(STUDY.z(WEIGHTS, Z))


def test_a_meta_analysis_told_for_the_raising_alleles_may_keep_its_directions(library):
    table = swap(GWAS, pl.col("beta") < 0).with_columns(Direction=np.where(Z < 0, "--?", "+-+"))
    assert scanned(library, table)["z"].to_list() == pytest.approx(STUDY.z(WEIGHTS, Z))


@pytest.mark.parametrize("factor", [1, 100])
def test_the_unit_of_frequencies_shows_among_rare_variants_and_missing_values(factor):
    frequencies = np.where(np.arange(COUNT) % 20, 0.02, 1) * GWAS["eaf"].to_numpy()
    known = np.arange(COUNT) % 3 > 0
    found = kinlocus.sumstats(GWAS.with_columns(eaf=np.where(known, factor * frequencies, 99 if factor == 1 else 999)))
    assert found.results["effect_allele_frequency"].to_list() == pytest.approx(frequencies[known])


def test_a_bound_on_p_stands_for_its_own_z(library):
    p = GWAS["p"].to_numpy()
    bounds = np.select([p < 1e-6, (p > 0.01) & (p < 0.05)], [1e-6, 0.05], np.nan)
    table = GWAS.with_columns(p=np.where(np.isnan(bounds), p.astype(str), np.char.add("< ", bounds.astype(str))))
    z = np.where(np.isnan(bounds), Z, -ndtri(bounds / 2) * np.sign(Z))
    assert scanned(library, table.drop("se"))["z"].to_list() == pytest.approx(STUDY.z(WEIGHTS, z))
    assert scanned(library, table)["z"].to_list() == pytest.approx(STUDY.z(WEIGHTS, Z))


def test_an_option_for_one_file_cannot_reverse_another(library):
    first = GWAS.rename({"effect_allele": "ALT", "other_allele": "REF"})
    second = OTHER.with_columns(ALT="other_allele", REF="effect_allele").drop("other_allele")
    with pytest.raises(InputError, match="ALT is not the effect allele"):
        scanned(library, [first, second], effect_allele_column="ALT")


def test_positions_on_another_build_do_not_match_by_chance():
    """Nothing names the build, and the file has an unrelated SNP at a seventh of the panel's positions."""
    strangers = flip(OTHER, ROW % 3 == 0)[np.random.default_rng(1).permutation(COUNT)].with_columns(
        *OTHER.select("chromosome", "position")
    )
    strangers = strangers.with_columns(pl.col("position") + (ROW % 7 > 0)).drop("id", "eaf")
    with pytest.raises(InputError, match="has only 0 of"):
        kinlocus.mr(exposure=GWAS, outcome=strangers, **LOOSE, **PANEL)
    mixed = flip(OTHER, ROW % 3 == 0).drop("id")
    assert kinlocus.mr(exposure=GWAS, outcome=mixed, **LOOSE, **PANEL).ivw["effect"][0] == pytest.approx(0.2, abs=0.06)


def test_lifted_ids_name_the_new_places(tmp_path):
    """Each variant moves to where the next but three was, which has the same alleles."""
    chains = (
        f"chain 1 chr{n} 90000000 + 0 60000000 chr{n} 90000000 + 800000 60800000 {n}\n60000000\n\n" for n in (1, 6, 19)
    )
    (tmp_path / "a.chain").write_text("".join(chains))
    named = pl.format("{}:{}:{}:{}", "chromosome", "position", "other_allele", "effect_allele")
    moved = Study(STUDY.variants.with_columns(pl.col("position") + 800_000).with_columns(id=named), STUDY.dosages)
    library = kinlocus.library_import(weights=moved.weights(WEIGHTS), bfile=moved.write(tmp_path / "panel"))
    lifted = kinlocus.sumstats(GWAS.with_columns(id=named), chain=tmp_path / "a.chain", build="GRCh38")
    assert lifted.results["id"].to_list() == moved.variants["id"].to_list()
    assert scanned(library, lifted)["z"].to_list() == pytest.approx(STUDY.z(WEIGHTS, Z)[::-1])


def test_gwas_ssf_keeps_its_mitochondrial_variants(tmp_path):
    table = GWAS[:4].with_columns(chromosome=pl.Series(["22", "X", "Y", "MT"]), position=16_000)
    once = kinlocus.sumstats(table, out=tmp_path)
    assert kinlocus.sumstats(once.path).results["chromosome"].to_list() == [22, 23, 24, 25]


def test_chromosome_25_beyond_the_mitochondrial_genome_is_plinks_part_of_x():
    table = GWAS[:2].drop("position").with_columns(chromosome=25, base_pair_location=pl.Series([60_425, 16_000]))
    assert kinlocus.sumstats(table).results["chromosome"].to_list() == [23, 25]


def test_a_species_with_more_autosomes_matches_by_position():
    cattle = Study(STUDY.variants.with_columns(pl.col("chromosome").replace({"6": "23", "19": "29"})), STUDY.dosages)
    weights = cattle.variants.drop("id").with_columns(weight=WEIGHTS[0])
    panel = (*PANEL["genotypes"][:2], cattle.variants)
    library = kinlocus.library_import(weights=weights, genotypes=panel, autosome_num=29)
    converted = kinlocus.sumstats(cattle.sumstats(Z).drop("id"), autosome_num=29)
    assert scanned(library, converted).select("n_variants", "z").row(0) == pytest.approx(
        (COUNT, cattle.z(WEIGHTS[0], Z))
    )


@pytest.mark.parametrize("is_written", [False, True])
def test_a_table_without_positions_keeps_its_scale(library, tmp_path, is_written):
    table = ONLY_Z.with_columns(n=10_000)
    converted = kinlocus.sumstats(table, out=tmp_path if is_written else None, parquet=True)
    assert not is_written or pl.read_parquet(tmp_path / "sumstats.parquet").equals(converted.results)
    assert scanned(library, converted)["effect"].to_list() == pytest.approx(scanned(library, table)["effect"].to_list())
    with pytest.raises(InputError, match="different scales"):
        kinlocus.bwas(library=library, sumstats=converted, replication=OTHER, n=[10_000, 10_000])


def test_pooling_by_size_counts_cases_as_meta_does(library):
    rare, even = GWAS.with_columns(n_case=1000, n_control=99_000), OTHER.with_columns(n_case=5000, n_control=5000)
    pooled = kinlocus.bwas(library=library, sumstats=rare, replication=even, meta_weights="sample-size").meta
    first = scanned(library, kinlocus.meta(sumstats=[rare, even], method="sample-size"))
    assert pooled.sort("trait", descending=True)["z"].to_list() == pytest.approx(first["z"].to_list())


def test_z_scores_of_a_disease_give_effects_that_do_not_depend_on_the_share_of_cases(library):
    """Both are half the log odds ratio, whose variance is 4 / (effective N times the variant's)."""
    log_odds = 0.01 * WEIGHTS[0]

    def study(cases, controls):
        z = log_odds * np.sqrt(cases * controls / (cases + controls) * STUDY.dosages.var(axis=1))
        return ONLY_Z.with_columns(z=z, n_case=cases, n_control=controls)

    found = kinlocus.bwas(library=library, sumstats=study(1000, 199_000), replication=study(5000, 5000))
    expected = scanned(library, GWAS.drop("p").with_columns(beta=log_odds / 2))["effect"][0]
    assert found.associations.filter(trait="a")["effect"].to_list() == pytest.approx([expected] * 2)
    assert found.meta["cochran_q"].to_list() == pytest.approx([0, 0], abs=1e-9)


def test_half_of_the_effective_n_is_not_taken_for_the_whole():
    """The sizes of the PGC's GWAS of ADHD, whose cases and controls allow an effective N of up to 49,017."""
    sizes = {"Nca": 19_099, "Nco": 34_194, "Neff": 22_842.0}
    daner = GWAS.select(SNP="id", A1="effect_allele", A2="other_allele", OR=pl.col("beta").exp(), SE="se", **sizes)
    daner = daner.with_columns(FRQ_A_19099=GWAS["eaf"], FRQ_U_34194=GWAS["eaf"])

    def effective(table, **options):
        return (
            kinlocus.meta(sumstats=[OTHER.with_columns(Neff=1000), table], **options).results["n_effective"][0] - 1000
        )

    assert effective(daner) == effective(kinlocus.sumstats(daner)) == 45_684
    assert effective(daner.with_columns(Neff=45_684)) == 45_684
    with pytest.raises(InputError, match="rename it Neff_half"):
        effective(GWAS.with_columns(**sizes))
    assert effective(GWAS.with_columns(**sizes).rename({"Neff": "Neff_half"})) == 45_684
    assert effective(GWAS.with_columns(**sizes), n_column="Neff") == 22_842


def test_a_mapping_names_files_as_it_does_tables(library, tmp_path):
    path = save(GWAS, tmp_path / "gwas.tsv")
    named = {"a": str(path), "b": OTHER}
    expected = kinlocus.library_build(manifest=named, **PANEL).weights
    assert kinlocus.library_build(sumstats=named, **PANEL).weights.equals(expected)
    assert scanned(library, named, out=tmp_path / "scan")["outcome"].unique().sort().to_list() == ["a", "b"]
    assert kinlocus.mr(exposure={"a": path}, outcome=OTHER, **LOOSE, **PANEL).ivw["exposure"].to_list() == ["a"]
    save(OTHER[1:], path)
    with pytest.raises(InputError, match="different run"):
        scanned(library, named, out=tmp_path / "scan")


def test_a_replication_that_repeats_the_outcome_is_named(library, caplog):
    kinlocus.bwas(library=library, sumstats=GWAS, replication=OTHER)
    assert "share people" not in caplog.text
    kinlocus.bwas(library=library, sumstats=GWAS, replication=STUDY.sumstats(1.2 * Z))
    assert "correlation of 1.00" in caplog.text


def test_a_scan_chooses_the_scores_of_the_next_command(library, tmp_path):
    found = kinlocus.bwas(library=library, sumstats=STUDY.sumstats(WEIGHTS[1]), out=tmp_path)
    for source in (found, tmp_path / "associations.tsv"):
        assert kinlocus.score(library=library, traits_from=source, **PANEL).scores.columns[2:] == ["-b"]


def test_instruments_from_z_scores_need_a_size(tmp_path):
    """The true effect is 0.2 SD per SD."""
    path, panel = save(ONLY_Z, tmp_path / "z.tsv"), {"bfile": STUDY.write(tmp_path / "panel")}

    def estimate(**sizes):
        manifest = pl.DataFrame({"trait": ["z"], "path": [str(path)]}).with_columns(**sizes)
        built = kinlocus.library_build(manifest=manifest, out=tmp_path / "library", **panel)
        return kinlocus.bwas(library=built, sumstats=OTHER, mr_preset="paper").mr.estimates.row(0, named=True)

    assert "neither effects nor a sample size" in estimate()["status"]
    alone = kinlocus.mr(exposure=path, outcome=OTHER, exposure_n=9600, preset="paper", **panel).ivw["effect"][0]
    assert estimate(n_cases=4000, n_controls=6000)["effect"] == pytest.approx(alone)
    assert alone == pytest.approx(0.2, abs=0.06)


def test_a_size_for_each_file_beats_the_manifests_counts(tmp_path):
    paths = [str(save(table, tmp_path / f"{at}.tsv")) for at, table in enumerate((GWAS, OTHER))]
    manifest = pl.DataFrame({"trait": ["a", "b"], "path": paths, "n_cases": 100, "n_controls": 900})
    assert kinlocus.meta(manifest=manifest, n=[5000, float("nan")]).studies["n"].to_list() == [5000, 1000]


def test_a_t_snps_follow_the_strand_of_the_file_that_brought_them():
    """The second file is on the other strand, and alone has brought a few variants when the third is read."""
    rest = ROW >= COUNT - 30
    studies = [table.drop("eaf") for table in (OTHER, GWAS, GWAS)]
    found = kinlocus.meta(sumstats=[studies[0].filter(~rest), flip(studies[1]), studies[2]]).results[-30:]
    assert set(found["direction"]) == {"?++", "?--"}


def test_an_allele_that_nobody_carries_may_be_unnamed(library):
    dosages, variants = STUDY.dosages[:, :10].copy(), STUDY.variants
    dosages[1::7], dosages[2::7] = 0, 2
    unnamed = variants.with_columns(
        effect_allele=pl.when(ROW % 7 == 1).then(pl.lit("0")).otherwise("effect_allele"),
        other_allele=pl.when(ROW % 7 == 2).then(pl.lit(".")).otherwise("other_allele"),
    )
    found = kinlocus.score(library=library, genotypes=(dosages.T, list("abcdefghij"), unnamed))
    assert found.scores["a"].to_list() == pytest.approx(WEIGHTS[0] @ dosages)


def test_tables_in_memory_build_the_library_of_their_files(tmp_path, monkeypatch):
    files = [save(table, tmp_path / f"{name}.tsv") for name, table in (("a", GWAS), ("b", OTHER))]
    expected = kinlocus.library_build(sumstats=files, **PANEL).weights
    monkeypatch.chdir(tmp_path)
    for given in ({"manifest": {"a": GWAS, "b": files[1]}}, {"sumstats": {"a": kinlocus.sumstats(GWAS), "b": OTHER}}):
        assert kinlocus.library_build(**given, **PANEL).weights.equals(expected)
    assert sorted(tmp_path.iterdir()) == files
    for _ in range(2):
        kinlocus.library_build(sumstats={"a": GWAS}, out="library", **PANEL)
    with pytest.raises(InputError, match="already has the trait 'a'"):
        kinlocus.library_build(sumstats={"a": OTHER}, out="library", **PANEL)
    named = {name: expected.filter(trait=name).drop("trait") for name in "ab"}
    kinlocus.library_import(weights=named, names={"a": "Height"}, out="imported", **PANEL)
    assert read("imported/traits.tsv").select("trait", "name").rows() == [("a", "Height"), ("b", None)]


def test_a_named_region_is_taken_on_the_build_of_the_ld_scores():
    """rs7412 shows GRCh37, where 19:45.2-45.4 Mb is APOE. --build describes the GWAS."""
    variants = STUDY.variants.with_columns(
        id=pl.when(chromosome="19", position=45_400_000).then(pl.lit("rs7412")).otherwise("id"),
        position=pl.col("position").replace(45_400_000, 45_412_079),
    )
    ld = variants.select(CHR="chromosome", SNP="id", BP="position", L2=1 + ROW % 9)
    given = {"sumstats": GWAS.with_columns(variants["id"], n=5000), "ref_ld": ld, "m": COUNT, "build": "GRCh38"}
    counts = dict(kinlocus.ldsc_h2(**given, exclude_region="apoe").matching.select("rows", "count").rows())
    assert counts["in an excluded region"] == 2
    with pytest.raises(InputError, match="LD scores is on GRCh37"):
        kinlocus.ldsc_h2(**given, exclude_region="19:44644000-45091400")


def test_a_file_is_not_lifted_to_the_build_that_it_is_on(tmp_path):
    with pytest.raises(InputError, match="on GRCh38 already"):
        kinlocus.sumstats(kinlocus.sumstats(GWAS, build="GRCh38"), chain=tmp_path / "a.chain", build="GRCh38")


def test_rare_variants_do_not_hide_a_studys_inflation():
    is_rare = np.arange(COUNT) % 3 > 0
    study = STUDY.sumstats(np.where(is_rare, 0.1, Z)).with_columns(eaf=np.where(is_rare, 0.001, GWAS["eaf"]))
    found = kinlocus.meta(sumstats=[study, study.drop("eaf")], genomic_control=True).studies["lambda_gc"]
    assert found[0] == pytest.approx(np.median(Z[~is_rare] ** 2) / 0.454936, rel=1e-5)


def test_a_size_in_a_manifest_is_not_read_a_thousand_times_too_small():
    with pytest.raises(InputError, match="thousands separator"):
        kinlocus.meta(manifest={"trait": ["a", "b"], "path": ["a.txt", "b.txt"], "n": ["343.621", "900"]})


def test_a_gwas_vcf_gives_its_cases_and_its_build(tmp_path):
    header = (
        "##fileformat=VCFv4.2\n##contig=<ID=1,length=249250621>\n##SAMPLE=<ID=s,TotalControls=900.0,TotalCases=100.0>\n"
    )
    fields = pl.format("{}:{}:1000", "beta", "se")
    rows = GWAS.select(CHROM="chromosome", POS="position", ID="id", REF="other_allele", ALT="effect_allele")
    rows = rows.with_columns(QUAL=0, FILTER=0, INFO=0, FORMAT=pl.lit("ES:SE:SS"), s=GWAS.select(fields).to_series())
    (tmp_path / "s.vcf").write_text(f"{header}#{rows.write_csv(separator=chr(9))}")
    studies = kinlocus.meta(sumstats=[tmp_path / "s.vcf", OTHER]).studies
    assert studies.select("n", "case_share").row(0) == (1000, 0.1)
    assert kinlocus.sumstats(tmp_path / "s.vcf").build == "GRCh37"
