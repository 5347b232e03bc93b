import json
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import small_study
from genotype_files import load, make_bed, make_bgen, names, random_calls, sites
from small_study import flags, model, record, tables

import kinlocus
from kinlocus import InputError
from kinlocus.io.archive import read_archive, write_archive
from kinlocus.io.genotypes import open_genotypes
from kinlocus.io.genotypes.bed import write_bed
from kinlocus.io.genotypes.source import Block
from kinlocus.kernels.packed import PeopleSubset, decode
from kinlocus.options.genotypes import GenotypeOptions
from kinlocus.workflows.gwas import fit as gwas_fit
from kinlocus.workflows.mcmc import batches as mcmc_batches
from kinlocus.workflows.model import kept_kinship


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return model(small_study.simulate(tmp_path_factory.mktemp("study")), ["stage", "score"]) | {"clump_p1": 0.005}


@pytest.fixture(scope="module")
def runs(study, tmp_path_factory):
    """`whole`, `fit`, and the jobs `1`, `2` and `3`, which may neither build kinship nor fit."""
    folder = tmp_path_factory.mktemp("runs")
    kinlocus.gwas(**study, out=folder / "whole")
    kinlocus.gwas(**study, null_only=True, out=folder / "fit")
    with pytest.MonkeyPatch.context() as patch:
        patch.delattr(gwas_fit, "fit_trait")
        patch.delattr(kept_kinship, "resolve_kinship")
        for chromosome in "123":
            kinlocus.gwas(**study, null_fit=folder / "fit", chr=chromosome, out=folder / chromosome)
    return folder


class Stopped(Exception):
    pass


@pytest.fixture
def first_batch(monkeypatch):
    """The genotypes and the kinship that mcmc would sample with."""

    def note(self, batch, *_):
        raise Stopped(batch.genotypes, self._model.components[0].matrix, (batch.components or [None])[0])

    def run(folder, variant):
        with pytest.raises(Stopped) as stop:
            kinlocus.mcmc(folder, extract=[variant], pheno_name="score")
        return stop.value.args

    monkeypatch.setattr(mcmc_batches.BatchSampler, "sample", note)
    return run


def test_joined_jobs_are_the_single_scan(runs, cli, first_batch, tmp_path):
    outcome = cli("join", *(runs / name for name in "312"), "--out", tmp_path / "joined")
    joined, whole = tmp_path / "joined", runs / "whole"
    assert outcome.code == 0 and "Smallest P" in outcome.stdout
    assert tables(joined) == tables(whole) and len(tables(whole)["loci.tsv"].splitlines()) > 2
    assert record(joined)["files"] == record(whole)["files"]
    assert all(record(joined)[key] == record(whole)[key] for key in ("traits", "warnings", "kinship", "people"))
    assert kinlocus.loci(joined, clump_p1=0.005).loci.equals(kinlocus.loci(whole, clump_p1=0.005).loci)
    variant = pl.read_csv(whole / "score.tsv.gz", separator="\t")["id"][-1]
    (*ours, left_out), (*theirs, expected) = first_batch(joined, variant), first_batch(whole, variant)
    assert all(map(np.array_equal, ours, theirs, strict=True)) and np.array_equal(left_out.matrix, expected.matrix)
    assert not np.array_equal(left_out.matrix, ours[1])


def write_chromosome(study, chromosome, prefix, order):
    source = open_genotypes(GenotypeOptions(bfile=[study["bfile"]]))
    block = next(source.parts(10_000, lambda variants: (variants["chromosome"] == chromosome).to_numpy())).load()
    calls = decode(block.genotypes, PeopleSubset(order, source.people.height))
    write_bed(prefix, source.people[order], [Block(block.variants, calls)])
    return prefix


def test_a_fit_serves_files_of_one_chromosome_with_the_people_in_another_order(study, runs, first_batch, tmp_path):
    order = np.random.default_rng(0).permutation(120)
    for name in "123":
        prefix = write_chromosome(study, name, tmp_path / f"chr{name}", order)
        kinlocus.gwas(**study | {"bfile": prefix}, null_fit=runs / "fit", out=tmp_path / name)
    with pytest.raises(InputError, match="No part has chromosome 3"):
        kinlocus.join([tmp_path / "1", tmp_path / "2"])
    joined = kinlocus.join([tmp_path / name for name in "123"], out=tmp_path / "joined")
    for name in ("stage.tsv.gz", "score.tsv.gz"):
        assert tables(tmp_path / "joined")[name] == tables(runs / "whole")[name]
    variant = joined["score"].variants["id"][-1]
    ours, theirs = first_batch(tmp_path / "joined", variant), first_batch(runs / "whole", variant)
    assert np.allclose(ours[0], theirs[0][:, order]) and np.array_equal(ours[1], theirs[1][np.ix_(order, order)])
    assert np.array_equal(ours[2].matrix, theirs[2].matrix[np.ix_(order, order)])


def test_a_fit_serves_a_file_in_which_plink_has_joined_the_two_ids(study, runs, tmp_path):
    fam = write_chromosome(study, "1", tmp_path / "chr1", np.arange(120)).with_suffix(".fam")
    rows = [line.split() for line in fam.read_text().splitlines()]
    fam.write_text("".join(f"0 {row[0]}_{row[1]} 0 0 {row[4]} -9\n" for row in rows))
    kinlocus.gwas(**study | {"bfile": tmp_path / "chr1"}, null_fit=runs / "fit", out=tmp_path / "1")
    assert tables(tmp_path / "1")["stage.tsv.gz"] == tables(runs / "1")["stage.tsv.gz"]


def test_a_fit_refuses_other_data(study, runs, tmp_path):
    table = pl.read_csv(study["pheno"], separator="\t")
    first = pl.int_range(pl.len()) == 0
    others = {
        r"people: 1 are only in the fit": {"pheno": table[1:]},
        "values or levels": {"pheno": table.with_columns(pl.col("score") + 0.01 * first)},
        "values of the covariate age": {"pheno": table.with_columns(pl.col("age") + first)},
        "covariates: it has age, female, and here are age": {"covar_name": "age"},
        "random intercepts": {"random": "FID"},
        "not case": {"pheno_name": "case", "trait_type": None},
        "another kinship than --no-kinship": {"no_kinship": True},
        "another kinship than --grm": {"grm": np.eye(120)},
        "Both --null-fit and --save-null": {"save_null": True},
    }
    for message, options in others.items():
        with pytest.raises(InputError, match=message):
            kinlocus.gwas(**study | options, null_fit=runs / "fit")
    kinlocus.gwas(**study, keep=table["IID"][2:].to_list(), null_only=True, out=tmp_path)
    with pytest.raises(InputError, match="people: 2 are only here"):
        kinlocus.gwas(**study, null_fit=tmp_path)


def test_a_fit_is_private_and_refused_if_damaged_mixed_or_of_another_version(study, runs, tmp_path):
    assert {path.stat().st_mode & 0o077 for path in (runs / "fit").glob("*.fit")} == {0}
    assert not list((runs / "whole").glob("*.fit")) and not list((runs / "fit").glob("*.gz"))
    fit = shutil.copytree(runs / "fit", tmp_path / "fit")
    kinlocus.gwas(**study, no_kinship=True, null_only=True, out=tmp_path / "other")
    damages = {
        "another null fit": lambda: shutil.copy(tmp_path / "other" / "stage.null.fit", fit),
        "damaged": lambda: (fit / "stage.null.fit").write_bytes(b"kinlocus"),
        "format 1": lambda: write_archive(fit / "study.fit", read_archive(fit / "study.fit") | {"format_version": 2}),
        "is not there": (fit / "study.fit").unlink,
    }
    for message, damage in damages.items():
        damage()
        with pytest.raises(InputError, match=message):
            kinlocus.gwas(**study, null_fit=fit)
    with pytest.raises(InputError, match="only fitted"):
        kinlocus.mcmc(runs / "fit", p=0.1)


def test_parts_that_do_not_make_one_scan_are_refused(study, runs, cli, tmp_path):
    def third(name, **options):
        kinlocus.gwas(**study | {"null_fit": runs / "fit", "chr": "3"} | options, out=tmp_path / name)
        return [tmp_path / name]

    running, cut = (shutil.copytree(runs / "3", tmp_path / name) for name in ("running", "cut"))
    (running / "run.json").write_text(json.dumps(record(running) | {"status": "running"}))
    (cut / "score.tsv.gz").write_bytes((cut / "score.tsv.gz").read_bytes()[:-40])
    cases = {
        "No part has chromosome 3": [],
        "Chromosome 2 is in both": [runs / "3", runs / "2"],
        "has not finished": [running],
        "score.tsv.gz is missing or has changed": [cut],
        "holds no run.json": [tmp_path / "absent"],
        "different null fits": third("own", null_fit=None, loco=False),
        "differ in --maf": third("filtered", maf=0.2),
        "differ in the trait stage": third("fewer", pheno_name="score", trait_type=None),
        "which --chr leaves out": [runs / "3", "--chr", "1-2"],
    }
    for message, more in cases.items():
        outcome = cli("join", runs / "1", runs / "2", *more, "--out", tmp_path / "joined")
        assert outcome.code == 2 and message in outcome.stderr
    assert not (tmp_path / "joined").exists()
    assert set(kinlocus.join([runs / "1", runs / "2"], chr="1-2")["score"].variants["chromosome"]) == {1, 2}


def test_odd_rows_priors_and_visits_pass_through_a_saved_fit_and_a_join(cli, tmp_path):
    rng = np.random.default_rng(1)
    calls, layout = (
        rng.binomial(2, 0.3, (40, 90)).astype(np.float32),
        [*sites(20, "1"), *sites(15, "X"), *sites(5, "0")],
    )
    calls[3], layout[4] = 0, ("1", 77, "indel", "I", "D")
    layout[20:35] = [(*site[:2], f"plain{site[1]}", *site[3:]) for site in layout[20:35]]
    make_bed(tmp_path / "x", calls, layout)
    values = 1e4 * np.tile(calls[22], 2) + np.tile(rng.normal(size=90), 2) + rng.normal(size=180)
    pl.DataFrame({"IID": names(90) * 2, "y": values, "z": rng.normal(size=180)}).write_csv(tmp_path / "y.csv")
    common = {"bfile": tmp_path / "x", "pheno": tmp_path / "y.csv", "repeated": True, "no_kinship": True}
    kinlocus.gwas(**common, save_null=True, out=tmp_path / "fit")
    common |= {"prior": tmp_path / "fit" / "z.tsv.gz", "parquet": True, "no_loci": True}
    kinlocus.gwas(**common, out=tmp_path / "whole")
    for name in "1X0":
        assert (
            cli("gwas", *flags(common), "--null-fit", tmp_path / "fit", "--chr", name, "--out", tmp_path / name).code
            == 0
        )
    kinlocus.join([tmp_path / name for name in "X01"], out=tmp_path / "joined")
    assert tables(tmp_path / "joined") == tables(tmp_path / "whole")
    assert record(tmp_path / "joined")["traits"] == record(tmp_path / "whole")["traits"]
    assert pl.read_parquet(tmp_path / "joined" / "y.parquet").equals(pl.read_parquet(tmp_path / "whole" / "y.parquet"))


def test_a_scan_of_the_first_release_or_of_a_gpu_serves_mcmc(first_batch, tmp_path):
    """The fixture is the run.json and table that version 0.1.0 wrote for the reference cohort."""
    data = Path(__file__).parents[1] / "data"
    folder = shutil.copytree(data / "scan-0.1.0", tmp_path / "scan")
    text = (folder / "run.json").read_text().replace("DATA", str((data / "families").resolve()))
    assert '"device"' not in text
    (folder / "run.json").write_text(text)
    genotypes, kinship, _ = first_batch(folder, "v02")
    assert genotypes.shape == (1, 570) and kinship.shape == (570, 570)
    elsewhere = record(folder)["settings"] | {"device": "gpu", "scheduler": "tcp://127.0.0.1:1"}
    (folder / "run.json").write_text(json.dumps(record(folder) | {"settings": elsewhere}))
    assert np.array_equal(first_batch(folder, "v02")[0], genotypes)


@pytest.mark.parametrize("name", ["run.json", "score.tsv.gz"])
def test_a_half_copied_scan_is_refused_by_every_command_that_reads_it(runs, tmp_path, name):
    scan = shutil.copytree(runs / "whole", tmp_path / "scan")
    whole = (scan / name).read_bytes()
    holed = whole[:200] + bytes(99) + whole[299:]
    for content in (whole[: len(whole) // 2], holed, b"{}"):
        (scan / name).write_bytes(content)
        for read in (lambda: kinlocus.mcmc(scan, p=0.1), lambda: kinlocus.loci(scan), lambda: kinlocus.join([scan])):
            with pytest.raises(InputError, match=name):
                read()


def test_each_part_keeps_its_own_sample_file(tmp_path):
    calls, ids = random_calls(6, 40, missing=0), np.array(names(40))
    (tmp_path / "y").write_text("IID score\n" + "".join(f"{iid} {np.sin(at)}\n" for at, iid in enumerate(ids)))
    options = {"pheno": tmp_path / "y", "no_kinship": True}
    for name, order in [("1", slice(None)), ("2", slice(None, None, -1))]:
        (sample := tmp_path / f"{name}.sample").write_text("ID\n0\n" + "\n".join(ids[order]))
        files = {
            "bgen": make_bgen(tmp_path / f"{name}.bgen", calls[:, order], sites(6, name), ids=[]),
            "sample": sample,
        }
        if name == "1":
            kinlocus.gwas(**files, **options, null_only=True, out=tmp_path / "fit")
        kinlocus.gwas(**files, **options, null_fit=tmp_path / "fit", mac=0, out=tmp_path / name)
    kinlocus.join([tmp_path / "1", tmp_path / "2"], chr="1-2", out=tmp_path / "joined")
    settings = record(tmp_path / "joined")["settings"]
    reopened = load(bgen=settings["bgen"], sample=settings["sample"])
    np.testing.assert_array_equal(reopened.dosages, np.vstack([calls, calls]))
