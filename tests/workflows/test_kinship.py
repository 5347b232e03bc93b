import json
import shutil
import subprocess

import numpy as np
import polars as pl
import pytest
from scipy.sparse.csgraph import connected_components

import kinlocus
from kinlocus.errors import InputError
from kinlocus.io.genotypes import Block, open_genotypes
from kinlocus.io.genotypes.bed import write_bed
from kinlocus.io.kinship.files import read_kinship
from kinlocus.kernels.packed import PeopleSubset, decode
from kinlocus.options.genotypes import GenotypeOptions
from kinlocus.options.kinship import KinshipOptions
from kinlocus.relatedness import ancestry, sparse
from kinlocus.workflows.kinship import building as kinship_building
from kinlocus.workflows.model import relatedness
from kinlocus.workflows.model.relatedness import resolve_kinship


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    options = {"people": 61, "variants": 3000, "chromosomes": 3, "x": True, "missing_rate": 0.03}
    return kinlocus.simulate_cohort(**options, out=tmp_path_factory.mktemp("small"))


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    options = {"people": 900, "variants": 20_000, "populations": 3, "admixed": 0.4, "missing_rate": 0.02}
    return kinlocus.simulate_cohort(**options, spectrum="uniform", ld=0.5, out=tmp_path_factory.mktemp("mixed"))


def opened(bfile):
    return open_genotypes(GenotypeOptions(bfile=bfile))


def common_autosomal(bfile, people):
    source = opened(bfile)
    blocks = [part.load() for part in source.parts(10_000)]
    subset = PeopleSubset(people, source.people.height)
    dosages = np.concatenate([decode(block.genotypes, subset) for block in blocks]).astype(float)
    chromosomes = np.concatenate([block.variants["chromosome"] for block in blocks])
    frequency = np.nanmean(dosages, axis=1) / 2
    kept = (np.minimum(frequency, 1 - frequency) >= 0.01) & (chromosomes != "X")
    return dosages[kept], chromosomes[kept]


def standardised(dosages):
    mean = np.nanmean(dosages, axis=1, keepdims=True)
    return np.nan_to_num((dosages - mean) / np.sqrt(mean * (1 - mean / 2)))


def built(bfile, people=None, threads=1, needed=None, **options):
    source = opened(bfile)
    people = np.arange(source.people.height) if people is None else people
    return resolve_kinship(KinshipOptions(**options), source, people, threads, 1, needed=needed)


def save_dosages(prefix, dosages, chromosomes=22):
    index = np.arange(len(dosages))
    variants = pl.DataFrame({"chromosome": index * chromosomes // len(index) + 1, "position": index + 1}).with_columns(
        pl.col("chromosome").cast(pl.String),
        id=pl.format("v{}", "position"),
        effect_allele=pl.lit("A"),
        other_allele=pl.lit("G"),
    )
    people = pl.DataFrame({"iid": [f"p{at}" for at in range(dosages.shape[1])]})
    write_bed(prefix, people, [Block(variants, dosages.astype(np.float32))])
    return prefix


@pytest.mark.parametrize("in_place", [False, True])
def test_grm_and_ibs_equal_their_definitions(small, monkeypatch, in_place):
    if in_place:
        monkeypatch.setattr(kinship_building, "_MOST_PEOPLE_FOR_A_PRODUCT_A_THREAD", 0)
    dosages, _ = common_autosomal(small.bfile, np.arange(61))
    scaled, called = standardised(dosages), np.isfinite(dosages).astype(float)
    grm = kinlocus.kinship(bfile=small.bfile, pca=2)
    np.testing.assert_allclose(grm.relationship, scaled.T @ scaled / (called.T @ called), atol=1e-5)
    np.testing.assert_allclose(grm.eigenvalues, np.linalg.eigvalsh(grm.relationship)[:-3:-1], rtol=1e-4)
    distance = np.nanmean(np.abs(dosages[:, :, None] - dosages[:, None]), axis=0)
    np.testing.assert_allclose(kinlocus.kinship(bfile=small.bfile, method="ibs").relationship, 1 - distance / 2, 1e-5)


@pytest.mark.parametrize(
    ("program", "flags", "ending", "method"),
    [
        ("plink2", "--make-grm-bin", ".grm.bin", "grm"),
        ("plink2", "--make-grm-list", ".grm", "grm"),
        ("plink2", "--make-rel zs", ".rel.zst", "grm"),
        ("plink1.9", "--distance ibs flat-missing", ".mibs", "ibs"),
    ],
)
def test_agrees_with_plink(small, tmp_path, program, flags, ending, method):
    if not shutil.which(program):
        pytest.skip(f"{program} is absent")
    arguments = ["--bfile", small.bfile, "--nonfounders", "--maf", "0.01", "--autosome", "--memory", "1000"]
    subprocess.run([program, *arguments, *flags.split(), "--out", tmp_path / "x"], check=True, capture_output=True)
    ours = kinlocus.kinship(bfile=small.bfile, method=method).relationship
    np.testing.assert_allclose(ours, read_kinship(tmp_path / f"x{ending}").take(np.arange(61)), atol=2e-5)


@pytest.mark.parametrize("method", ["grm", "ibs", "pedigree", "sparse"])
def test_the_folder_reads_back_as_the_result(mixed, tmp_path, cli, method):
    keep = tmp_path / "keep.txt"
    mixed.people[:300].select("fid", "iid").write_csv(keep, include_header=False)
    outcome = cli("kinship", "--bfile", mixed.bfile, "--method", method, "--keep", keep, "--out", tmp_path / "k")
    assert outcome.code == 0
    assert json.loads((tmp_path / "k/run.json").read_text())["kinship"]["people"] == 300
    result = kinlocus.kinship(bfile=mixed.bfile, method=method, keep=keep)
    from_folder, from_result = (built(mixed.bfile, grm=grm) for grm in (tmp_path / "k", result))
    assert from_folder.people.tolist() == list(range(300))
    assert abs(from_folder.matrix(from_folder.people) - from_result.matrix(from_folder.people)).max() < 1e-5
    assert from_folder.on_grm_scale == (method != "ibs")
    assert (from_folder.components is not None) == (method == "sparse")
    if method == "sparse":
        np.testing.assert_allclose(from_folder.components[1], from_result.components[1], atol=1e-6)
        (tmp_path / "k/kinship.eigenvec").unlink()
        with pytest.raises(InputError, match="needs the components"):
            built(mixed.bfile, grm=tmp_path / "k")


def test_leave_one_chromosome_out(small):
    people, some = np.arange(5, 61), np.array([30, 7, 9])
    dosages, chromosomes = common_autosomal(small.bfile, people)
    kinship = built(small.bfile, people, threads=2, needed=some)
    assert kinship.loco_chromosomes == ("1", "2", "3")
    for without in ("2", "X", None):
        scaled = standardised(dosages[chromosomes != without])[:, some - 5]
        np.testing.assert_allclose(kinship.matrix(some, without), scaled.T @ scaled / len(scaled), atol=1e-5)
    assert built(small.bfile, loco=False).loco_chromosomes == ()
    assert built(small.bfile, no_kinship=True) is None


def test_one_chromosome_and_too_few_variants(tmp_path, caplog):
    dosages = np.random.default_rng(0).binomial(2, 0.3, (400, 30))
    kinship = built(save_dosages(tmp_path / "one", dosages, chromosomes=1))
    assert kinship.loco_chromosomes == ()
    assert "cannot be left out" in kinship.facts["loco"] and "cannot be left out" in caplog.text
    with pytest.raises(InputError, match=r"Only 40 autosomal variants.*--no-kinship"):
        built(save_dosages(tmp_path / "few", dosages[:40]))


def test_sparse_kinship_is_right_under_mixed_ancestry(mixed):
    result = kinlocus.kinship(bfile=mixed.bfile, method="sparse")
    truth, estimate = mixed.relationship.toarray(), result.relationship.toarray()
    for value in (1, 0.5, 0.25, 0.125):
        assert np.mean(estimate[truth == value] > 0) > 0.97
        assert estimate[truth == value].mean() == pytest.approx(value, abs=0.025)
    assert np.sum(estimate[truth == 0] > 0) < 40
    assert np.bincount(connected_components(estimate)[1]).max() < 120
    plain = kinlocus.kinship(bfile=mixed.bfile, method="grm", pca=0).relationship
    assert np.bincount(connected_components(plain > 0.05)[1]).max() > 200

    assert result.components.columns == ["FID", "IID", "PC1", "PC2"]
    design = np.column_stack([np.ones(900), result.components[:, 2:]])
    shares = mixed.people.select("^ancestry_.*$").to_numpy()
    assert np.all(np.linalg.lstsq(design, shares)[1] / 900 < 0.02 * shares.var(axis=0))


def test_sparse_entries_do_not_depend_on_who_is_needed(mixed, monkeypatch):
    monkeypatch.setattr(relatedness, "MOST_PEOPLE_FOR_DENSE", 100)
    monkeypatch.setattr(ancestry, "REFERENCE_PEOPLE", 300)
    monkeypatch.setattr(ancestry, "POOL_PEOPLE", 400)
    monkeypatch.setattr(sparse, "_PEOPLE_WORTH_TWO_STAGES", 100)
    some = np.arange(3, 200, 2)
    everybody, few = built(mixed.bfile, threads=2), built(mixed.bfile, needed=some)
    assert few.people.tolist() == some.tolist()
    np.testing.assert_array_equal(few.matrix(some).toarray(), everybody.matrix(some).toarray())
    np.testing.assert_array_equal(few.components[1][some], everybody.components[1][some])
    assert np.mean(everybody.matrix(everybody.people).toarray()[mixed.relationship.toarray() == 0.125] > 0) > 0.95


def test_thinning_does_not_depend_on_threads(mixed):
    options = {"bfile": mixed.bfile, "method": "sparse", "sparse_variants": 3000, "keep": mixed.people[:200]}
    one, two = (kinlocus.kinship(**options, threads=threads) for threads in (1, 2))
    assert one.facts["variants"] == 3000
    assert (one.relationship != two.relationship).nnz == 0


def test_neither_a_large_family_nor_long_range_ld_is_ancestry(tmp_path):
    random = np.random.default_rng(2)
    frequency = random.uniform(0.1, 0.9, (12_000, 1))
    dosages = random.binomial(2, frequency, (12_000, 400))
    dosages[:, :60] = random.binomial(1, dosages[:, [60]] / 2, (12_000, 60)) + random.binomial(
        1, frequency, (12_000, 60)
    )
    dosages[:100] = dosages[0]
    result = kinlocus.kinship(bfile=save_dosages(tmp_path / "sire", dosages), method="sparse")
    assert result.components is None
    assert result.relationship.toarray()[:60, :60][np.tril_indices(60, -1)].mean() == pytest.approx(0.25, abs=0.02)


def test_a_small_ancestry_group_is_not_a_family(tmp_path, monkeypatch):
    monkeypatch.setattr(ancestry, "REFERENCE_PEOPLE", 300)
    random = np.random.default_rng(4)
    frequency = random.uniform(0.1, 0.9, (12_000, 1))
    drifted = random.beta(6 * frequency, 6 * (1 - frequency))
    dosages = np.hstack([random.binomial(2, drifted, (12_000, 40)), random.binomial(2, frequency, (12_000, 860))])
    result = kinlocus.kinship(bfile=save_dosages(tmp_path / "few", dosages), method="sparse")
    assert (result.facts["components"], result.facts["related_pairs"]) == (1, 0)


@pytest.mark.parametrize("method", ["grm", "sparse"])
def test_dosages_give_what_hard_calls_give(method, tmp_path):
    options = {"people": 80, "variants": 3000, "missing_rate": 0.02}
    in_memory, on_disk = kinlocus.simulate_cohort(**options), kinlocus.simulate_cohort(**options, out=tmp_path)
    common = {"method": method, "keep": on_disk.people[:50]}
    from_dosages = kinlocus.kinship(genotypes=in_memory.genotypes, **common).relationship
    assert abs(from_dosages - kinlocus.kinship(bfile=on_disk.bfile, **common).relationship).max() < 1e-5


def test_diffuse_relatedness_gets_a_dense_matrix(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(relatedness, "MOST_PEOPLE_FOR_DENSE", 100)
    # A genome of only 440 independent segments, as in a population bred from a few founders.
    dosages = np.repeat(np.random.default_rng(3).binomial(2, 0.4, (440, 200)), 20, axis=0)
    bfile = save_dosages(tmp_path / "stock", dosages)
    assert len(built(bfile).loco_chromosomes) == 22
    kinlocus.kinship(bfile=bfile, method="sparse")
    assert "may inflate tests" in caplog.text


def test_pedigree_from_a_fam_and_from_a_table(small, tmp_path):
    assert abs(kinlocus.kinship(bfile=small.bfile, method="pedigree").relationship - small.relationship).max() < 1e-12
    # Parents without a row still link their children, within a family.
    (tmp_path / "tree.csv").write_text("fid,id,father,mother\nf,a,dad,mum\nf,b,dad,\ng,c,dad,NA\ng,d,c,a\n")
    result = kinlocus.kinship(pedigree=tmp_path / "tree.csv")
    assert result.relationship.toarray()[0].tolist() == [1, 0.25, 0, 0.5]
    assert result.relatives.row(-1) == ("f", "b", "g", "d", 0.125, "third")
    with pytest.raises(InputError, match="own ancestor"):
        kinlocus.kinship(pedigree={"iid": ["a", "b"], "father": ["b", "a"], "mother": ["0", "0"]})
    with pytest.raises(InputError, match="names no parents"):
        kinlocus.kinship(pedigree={"iid": ["a", "b"], "father": ["0", "0"], "mother": ["0", "0"]})


@pytest.mark.parametrize("unknown", ["", "0.0", "-", "?"])
def test_parents_as_pandas_and_people_write_them(tmp_path, unknown):
    (tmp_path / "tree.csv").write_text(f"id,father,mother\n1,{unknown},{unknown}\n2,{unknown},{unknown}\n3,1.0,2.0\n")
    matrix = kinlocus.kinship(pedigree=tmp_path / "tree.csv").relationship.toarray()
    assert matrix.tolist() == [[1, 0, 0.5], [0, 1, 0.5], [0.5, 0.5, 1]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id father mother\na none none\nb none none\nc a b\n", "'none' is named as a father and as a mother"),
        ("id father mother\n01 0 0\n02 0 0\n03 1 2\n", "leading zeros"),
        ("a 0 0 1\nb 0 0 2\nc a b 1\n", "Add a header"),
    ],
)
def test_pedigrees_that_would_give_other_families(tmp_path, text, message):
    (tmp_path / "tree").write_text(text)
    with pytest.raises(InputError, match=message):
        kinlocus.kinship(pedigree=tmp_path / "tree")


def two_populations(random, variants):
    """100 and 60 strangers, and last a child of the first two."""
    frequency = random.uniform(0.1, 0.9, (variants, 1))
    drifted = [random.beta(6 * frequency, 6 * (1 - frequency)) for _ in range(2)]
    strangers = np.hstack(
        [random.binomial(2, drifted[0], (variants, 100)), random.binomial(2, drifted[1], (variants, 60))]
    )
    return np.column_stack([strangers, random.binomial(1, strangers[:, :2] / 2).sum(axis=1)]).astype(float)


@pytest.mark.parametrize("method", ["grm", "ibs"])
def test_shared_ancestry_is_not_listed_as_relatives(tmp_path, method):
    bfile = save_dosages(tmp_path / "two", two_populations(np.random.default_rng(6), 10_000))
    result = kinlocus.kinship(bfile=bfile, method=method)
    listed = result.relatives.sort("IID1")
    assert listed.select("IID1", "IID2", "degree").rows() == [("p0", "p160", "first"), ("p1", "p160", "first")]
    assert listed["value"].to_list() == result.relationship[160, :2].tolist()


def test_sharing_an_inversion_makes_nobody_a_relative(tmp_path):
    random = np.random.default_rng(7)
    dosages = random.binomial(2, random.uniform(0.1, 0.9, (12_000, 1)), (12_000, 200))
    dosages[1000:1500] = np.where(random.random((500, 200)) < 0.9, random.binomial(2, 0.2, 200), dosages[1000:1500])
    facts = kinlocus.kinship(bfile=save_dosages(tmp_path / "inversion", dosages), method="sparse").facts
    assert (facts["related_pairs"], facts["cutoff"]) == (0, 0.05)


def test_merged_arrays_are_compared_on_their_shared_variants(tmp_path):
    random = np.random.default_rng(8)
    dosages, on_array = two_populations(random, 30_000), random.choice(3, 30_000, p=[0.4, 0.4, 0.2])
    dosages[on_array[:, None] == np.arange(161) % 2] = np.nan
    result = kinlocus.kinship(bfile=save_dosages(tmp_path / "merged", dosages), method="sparse", sparse_variants=8000)
    assert result.facts["components"] == 1
    assert result.facts["noise_sd"] < 0.017  # With a fifth of the sample shared, it would be 0.025.
    assert result.relatives["value"].to_list() == pytest.approx([0.5, 0.5], abs=0.06)
