"""`--device gpu`. JAX's processor backend stands in for the card, unless pytest is given `--gpu`."""

import os
import subprocess
import sys
from contextlib import contextmanager

import jax
import numpy as np
import polars as pl
import pytest
from family_data import REFERENCE, null_of, scan, sibships
from genotype_files import names, sites
from visit_study import simulate_visits

import kinlocus
from kinlocus.errors import InputError
from kinlocus.kernels import device, device_kinship, device_moments
from kinlocus.mixed import device_sums
from kinlocus.mixed.sampler import Settings, compiled, schedule

KINDS = {"stage": "ordinal", "case": "binary", "score": "quantitative"}
ON_REFERENCE = {"bfile": REFERENCE / "cohort", "pheno": REFERENCE / "phenotypes.tsv", "grm": REFERENCE / "kinship"}
IN_STANDARD_ERRORS = ["beta", "standard_error", "posterior_mean", "posterior_sd", "posterior_lower", "posterior_upper"]
LOGS = ["log10_p_value", "log10_tail_probability", "log10_bf"]


@pytest.fixture(autouse=True)
def stand_in(monkeypatch, pytestconfig):
    if not pytestconfig.getoption("gpu"):
        monkeypatch.setattr(device, "find_gpu", lambda: jax.devices("cpu")[0])
    # Small batches are quicker here, and make these few variants span several of each size.
    monkeypatch.setattr(device_sums, "_MOST_VARIANTS", 128)
    monkeypatch.setattr(device_kinship, "_MOST_ROWS", 256)
    monkeypatch.setattr(device_kinship, "_PEOPLE_IN_A_TILE", 64)


@contextmanager
def calls_of(module, *functions):
    """The names of those that were called."""
    called = set()
    with pytest.MonkeyPatch.context() as patch:
        for name in functions:

            def spy(*arguments, name=name, function=getattr(module, name)):  # noqa: B008
                called.add(name)
                return function(*arguments)

            patch.setattr(module, name, spy)
        yield called


def assert_same(on_cpu, on_gpu, tolerance=1e-3):
    """Tables or estimates, in units of the standard error."""
    first, second = (one if isinstance(one, pl.DataFrame) else pl.DataFrame(one._asdict()) for one in (on_cpu, on_gpu))
    assert first.columns == second.columns and first.height == second.height > 0
    scale = first["standard_error"].to_numpy()[:, None]
    for columns, unit, relative in ((IN_STANDARD_ERRORS, scale, 0), (LOGS, 1, tolerance)):
        expected, found = (table[columns].to_numpy() / unit for table in (first, second))
        assert found == pytest.approx(expected, abs=tolerance, rel=relative, nan_ok=True)
    exact = [name for name, kind in first.schema.items() if not kind.is_float()]
    assert first[exact].equals(second[exact])


def both_scans(**options):
    on_cpu = kinlocus.gwas(**options, threads=1)
    with calls_of(device_moments, "all_sums") as called:
        on_gpu = kinlocus.gwas(**options, threads=2, device="gpu")
    assert called and not on_gpu.failures
    for name in on_cpu.traits:
        assert_same(on_cpu[name].variants, on_gpu[name].variants)


def in_memory(genotypes, ids):
    fields = ["chromosome", "position", "id", "effect_allele", "other_allele"]
    return genotypes.T, ids, pl.DataFrame(sites(len(genotypes)), schema=fields, orient="row")


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    options = {"people": 201, "variants": 3000, "chromosomes": 3, "missing_rate": 0.02, "spectrum": "uniform"}
    return kinlocus.simulate_cohort(**options, out=tmp_path_factory.mktemp("cohort"))


def test_a_scan_with_its_own_dense_kinship_gives_the_processors_table(cohort):
    keep = cohort.phenotypes[3:].select("FID", "IID")
    with calls_of(device_kinship, "_add_products") as called:
        both_scans(
            bfile=cohort.bfile, pheno=cohort.phenotypes, pheno_name=[*KINDS], trait_type=[*KINDS.values()], keep=keep
        )
    assert called


def test_dosages_under_a_prior_and_repeated_visits_give_the_processors_table():
    study, rng = simulate_visits(120, 200), np.random.default_rng(0)
    dosages = (rng.binomial(2, 0.3, (150, 120)) + rng.normal(0, 0.1, (150, 120))).clip(0, 2)
    dosages[rng.random(dosages.shape) < 0.03] = np.nan
    genotypes = in_memory(dosages, study.scores["IID"].to_list())
    prior = genotypes[2].with_columns(z=rng.normal(0, 3, 150), n=50_000).rename({"id": "SNP"})
    visits = study.visits.drop("FID")
    both_scans(genotypes=genotypes, pheno=visits, pheno_name="impaired", repeated=True, no_kinship=True, prior=prior)


@pytest.mark.parametrize("trait", ["stage", "score"])
def test_a_large_sparse_cohort_gives_the_processors_results(trait):
    """Its families fill blocks of every kind: alone, written out, padded, and too large for a power of two."""
    sizes = [1] * 2500 + [2, 3, 4, 5, 7] * 120 + [70, 75]
    data = sibships(sizes, 100, seed=2, frequencies=(0.005, 0.5), effect=0.4, as_sparse=True)
    data.genotypes[np.random.default_rng(0).random(data.genotypes.shape) < 0.02] = np.nan
    null = null_of(data, trait)
    with calls_of(device_moments, "all_sums", "quadratic_sums") as called:
        assert_same(scan(null, data.genotypes), scan(null, data.genotypes, device="gpu"))
    assert len(called) == 2


@pytest.mark.parametrize("markers", [400_000, 8000])
def test_a_compressed_matrix_gives_the_processors_results(markers):
    """Without its noise, and with a triangle of it."""
    data = sibships([1, 2, 3, 4, 7] * 24, 200, seed=1)
    noise = np.triu(np.random.default_rng(0).normal(0, markers**-0.5, data.kinship.shape), 1)
    null = null_of(data._replace(kinship=data.kinship + noise + noise.T), "score")
    assert_same(scan(null, data.genotypes), scan(null, data.genotypes, device="gpu"))


@pytest.mark.parametrize("method", ["grm", "ibs"])
@pytest.mark.parametrize("as_dosages", [False, True])
def test_dense_kinship_is_the_processors(method, as_dosages):
    rng = np.random.default_rng(3)
    genotypes = sibships([3] * 15, 700, seed=3).genotypes
    genotypes = (genotypes + as_dosages * rng.normal(0, 0.1, genotypes.shape)).clip(0, 2)
    genotypes[100:][rng.random((600, 45)) < 0.05] = np.nan
    options = {"genotypes": in_memory(genotypes, names(45)), "method": method, "remove": names(45)[4:6]}
    with calls_of(device_kinship, "_add_products") as called:
        on_cpu, on_gpu = (kinlocus.kinship(**options, device=name) for name in ("cpu", "gpu"))
    assert called and on_gpu.relationship == pytest.approx(on_cpu.relationship, abs=2e-6)
    assert np.array_equal(on_gpu.variant_counts, on_cpu.variant_counts)


def test_sparse_kinship_finds_the_processors_pairs(cohort):
    with calls_of(device_kinship, "_are_similar") as called:
        on_cpu, on_gpu = (kinlocus.kinship(bfile=cohort.bfile, method="sparse", device=name) for name in ("cpu", "gpu"))
    assert called and on_cpu.facts["related_pairs"] > 100
    assert np.array_equal(on_gpu.relationship.toarray(), on_cpu.relationship.toarray())


def test_the_sampler_in_one_wide_batch_agrees_with_nuts(monkeypatch):
    monkeypatch.delattr(compiled, "_machine_code")
    truth = pl.read_csv(REFERENCE / "posterior.tsv", separator="\t").filter(trait="score")[:5]
    scanned = kinlocus.gwas(**ON_REFERENCE, pheno_name="score", covar_name="age,female")
    ids = scanned["score"].variants["id"][:5].to_list()
    found = kinlocus.mcmc(scanned, extract=ids, device="gpu")["score"].variants
    assert found["converged"].all()
    assert np.abs((found["posterior_mean"] - truth["mean"]) / truth["sd"]).max() < 0.12
    assert found["posterior_sd"].to_numpy() == pytest.approx(truth["sd"].to_numpy(), rel=0.1)


def test_batches_are_wide_for_few_people_and_bounded_for_many():
    settings = Settings(device="gpu")
    assert schedule._batch_widths(settings, 570, 300) == (300, 300)
    assert schedule._batch_widths(settings, 500_000, 300)[1] * settings.chains * 500_000 <= 2**25
    assert max(device_sums._batch_sizes(1_000_000)) * 1_000_000 <= 2**26


@pytest.mark.parametrize("count", [0, 1, 16, 17, 33, 128, 129, 1000])
def test_padded_batches_cover_each_row_once(count):
    batches = list(device.padded_batches(count, (16, 128)))
    assert [row for span, _ in batches for row in range(count)[span]] == list(range(count))
    assert all(0 < span.stop - span.start <= size for span, size in batches)


def test_products_are_not_rounded_to_tf32():
    with device.running_on("gpu"):
        program = jax.jit(lambda values: values @ values).lower(np.ones((2, 2), np.float32)).as_text()
    assert "HIGHEST" in program


def test_a_matrix_too_large_for_the_card_is_refused(monkeypatch, cohort):
    class SmallCard:
        def memory_stats(self):
            return {"bytes_limit": 100_000}

    monkeypatch.setattr(device, "find_gpu", SmallCard)
    with pytest.raises(InputError, match=r"201 people needs about .* on the GPU"):
        kinlocus.kinship(bfile=cohort.bfile, device="gpu")


def test_without_a_gpu_each_command_stops_at_once_and_the_processor_starts_no_other_backend(tmp_path):
    """In a process of its own, since JAX starts its backends once."""
    script = """
from jax.extend.backend import register_backend_factory
from kinlocus.cli import main
from kinlocus.kernels.device import running_on

started = []
register_backend_factory("card", lambda: started.append(1))
with running_on("cpu"):
    assert not started
for command in (["gwas", "--bfile", "x", "--pheno", "y"], ["kinship", "--bfile", "x"], ["mcmc", "x", "--p", "1"]):
    assert main([*command, "--device", "gpu", "--out", "out"]) == 2
assert started
"""
    environment = {**os.environ, "CUDA_VISIBLE_DEVICES": "", "JAX_PLATFORMS": ""}
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("no GPU can be used") == 3 and not list(tmp_path.iterdir())
