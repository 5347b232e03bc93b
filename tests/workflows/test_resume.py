import errno
import os
import resource
import shutil
import signal
import sys
from collections import Counter
from contextlib import contextmanager
from itertools import count

import numpy as np
import pysam
import pytest
import small_study
from small_study import RANGES, flags, model, record, start, tables

import kinlocus
from kinlocus import InputError
from kinlocus.workflows.gwas import fit as gwas_fit
from kinlocus.workflows.gwas import ranges as gwas_ranges
from kinlocus.workflows.mcmc import batches as mcmc_batches
from kinlocus.workflows.mcmc import trait as mcmc_trait
from kinlocus.workflows.model import kept_kinship

_watchers = []
sys.addaudithook(lambda event, details: _watchers and _watchers[0](event, details))


@contextmanager
def at_each_change(folder, act):
    """Calls `act` before anything in the folder is created, renamed or removed."""

    def watch(event, details):
        is_writing = event == "open" and details[2] & (os.O_WRONLY | os.O_RDWR)
        is_change = is_writing or event in ("os.rename", "os.mkdir", "os.remove", "shutil.rmtree")
        if is_change and str(details[0]).startswith(f"{folder}/"):
            act(event)

    _watchers.append(watch)
    try:
        yield
    finally:
        _watchers.clear()


@pytest.fixture(scope="module", autouse=True)
def small_parts():
    with pytest.MonkeyPatch.context() as patch:
        small_study.use_small_parts(patch.setattr)
        patch.setattr(mcmc_trait, "_MOST_VARIANTS", small_study.BATCH_SIZE)
        yield


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return model(small_study.simulate(tmp_path_factory.mktemp("study"))) | {"threads": 1}


@pytest.fixture(scope="module")
def whole(study, tmp_path_factory):
    out = tmp_path_factory.mktemp("whole")
    kinlocus.gwas(**study, out=out)
    return out


@pytest.fixture
def work(monkeypatch):
    """Counts what is computed."""
    counts = Counter()

    def note(owner, name, label):
        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given, **named: counts.update([label]) or original(*given, **named))

    note(kept_kinship, "resolve_kinship", "kinship")
    note(gwas_fit, "fit_trait", "fit")
    note(gwas_ranges.RangeScanner, "scan", "range")
    note(mcmc_batches.BatchSampler, "sample", "batch")
    return counts


@pytest.fixture
def no_figures(monkeypatch):
    """Drawing takes most of a small run."""
    monkeypatch.setattr("kinlocus.report.gwas.trait_plots", lambda *_: {})


def saved_parts(folder):
    return Counter(path.name.split("-")[0] for path in folder.glob(".kinlocus-resume/*/[a-z]*") if not path.suffix)


def finish(study, out, whole, work):
    """Runs the same command again, which must compute only what is not saved and give the same files."""
    is_finished = (out / "run.json").exists() and record(out)["status"] == "complete"
    left = Counter() if is_finished else Counter(kinship=1, fit=1, range=RANGES) - saved_parts(out)
    work.clear()
    kinlocus.gwas(**study, out=out)
    assert work == left
    assert tables(out) == tables(whole)
    # Now and then ISA-L compresses the same text to other bytes, so the index is checked by its use.
    with pysam.TabixFile(str(out / "score.tsv.gz")) as table:
        indexed = [row for chromosome in table.contigs for row in table.fetch(chromosome, 1000)]
    rows = tables(whole)["score.tsv.gz"].decode().splitlines()[1:]
    assert indexed == [row for row in rows if int(row.split()[1]) > 1000]
    assert all(record(out)[key] == record(whole)[key] for key in ("status", "traits", "warnings", "kinship"))
    assert not list(out.glob(".*"))


@pytest.mark.parametrize(
    ("stop", "code", "ranges"),
    [
        (("SIGKILL", "^range", 4), -9, 3),
        (("SIGKILL", r"^score\.tsv\.gz$", 1), -9, 8),
        (("SIGINT", "^range", 2), 130, 2),
    ],
)
def test_a_scan_that_is_really_stopped_is_finished(study, whole, work, tmp_path, stop, code, ranges):
    process = start(*stop, "gwas", *flags(study), "--out", tmp_path)
    assert "Traceback" not in process.communicate()[1]
    assert process.returncode == code
    assert ranges <= saved_parts(tmp_path)["range"] <= ranges + 2 * (code > 0)
    assert not (tmp_path / "score.tsv.gz").exists()
    finish(study | {"threads": 2}, tmp_path, whole, work)
    assert (tmp_path / "report.html").read_bytes().count(b"<svg") == (whole / "report.html").read_bytes().count(b"<svg")


def test_a_second_run_is_refused_until_the_first_is_killed(study, whole, work, tmp_path):
    process = start("SIGSTOP", "^fit", 1, "gwas", *flags(study), "--out", tmp_path)
    try:
        assert os.waitid(os.P_PID, process.pid, os.WSTOPPED).si_status == signal.SIGSTOP
        for overwrite in (False, True):
            with pytest.raises(InputError, match="Another run"):
                kinlocus.gwas(**study, out=tmp_path, overwrite=overwrite)
    finally:
        process.kill()
        process.communicate()
    assert saved_parts(tmp_path) == {"kinship": 1}
    finish(study, tmp_path, whole, work)


def test_the_folder_can_be_finished_as_it_is_at_any_moment(study, whole, work, no_figures, tmp_path):
    out, moments = tmp_path / "out", []

    def copy(event):
        if event != "open":
            moments.append(shutil.copytree(out, tmp_path / str(len(moments))))

    with at_each_change(out, copy):
        kinlocus.gwas(**study, out=out)
    assert len(moments) > 30
    for moment in moments[::2]:
        finish(study, moment, whole, work)


def full_after(allowed):
    """For `at_each_change`: a disk with room for that many new files and folders."""
    created = count(1)

    def fill(event):
        if event in ("open", "os.mkdir") and next(created) > allowed:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    return fill


def test_a_disk_that_fills_at_any_moment_loses_nothing(study, whole, work, no_figures, cli, tmp_path):
    for allowed in range(0, 1000, 4):
        out = tmp_path / str(allowed)
        with at_each_change(out, full_after(allowed)):
            outcome = cli("gwas", *flags(study), "--out", out)
        if outcome.code == 0:
            break
        assert outcome.code == 2 and "No space left" in outcome.stderr
        finish(study, out, whole, work)
    assert allowed > 30 and tables(out) == tables(whole)


@pytest.mark.parametrize("size", [100, 3000, 40_000, 130_000])
def test_a_write_that_is_cut_short_is_not_trusted(study, whole, work, no_figures, tmp_path, size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            kinlocus.gwas(**study, out=tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    finish(study, tmp_path, whole, work)


def interrupt(run, out, pattern, number=1):
    """Stops the run once that many of the parts are saved."""

    def stop(_):
        if saved_parts(out)[pattern] >= number:
            _watchers.clear()
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), at_each_change(out, stop):
        run(out=out)


def test_torn_parts_are_made_again(study, whole, work, tmp_path):
    interrupt(lambda out: kinlocus.gwas(**study, out=out), tmp_path, "range", RANGES)
    fit, kinship, *ranges = sorted(tmp_path.glob(".kinlocus-resume/*/*"))
    fit.write_bytes(b"")
    ranges[0].write_bytes(ranges[0].read_bytes()[:-1])
    ranges[5].write_bytes(ranges[5].read_bytes()[:-3000] + bytes(3000))
    assert kinship.parent.parent.stat().st_mode & 0o077 == 0
    work.clear()
    kinlocus.gwas(**study, out=tmp_path)
    assert work == {"fit": 1, "range": 2} and tables(tmp_path) == tables(whole)


def test_parts_of_other_inputs_are_never_used(study, work, tmp_path, caplog):
    pheno, out = shutil.copy(study["pheno"], tmp_path / "pheno.tsv"), tmp_path / "out"
    study = study | {"pheno": pheno}
    interrupt(lambda out: kinlocus.gwas(**study, out=out), out, "range", 4)
    pheno.write_text("".join(pheno.read_text().splitlines(keepends=True)[:-1]))
    work.clear()
    assert kinlocus.gwas(**study, out=out)["score"].people == 119
    assert work == {"kinship": 1, "fit": 1, "range": RANGES}
    assert "differs in " + str(pheno) in caplog.text


def test_genotypes_that_change_under_a_scan_stop_it(study, tmp_path):
    for ending in ("bed", "bim", "fam"):
        shutil.copy(f"{study['bfile']}.{ending}", tmp_path)
    bim, out = tmp_path / "cohort.bim", tmp_path / "out"

    def edit(_):
        if saved_parts(out)["range"] == RANGES - 1:
            bim.write_text(bim.read_text().replace("\tA", "\ta"))

    with pytest.raises(InputError, match=r"cohort\.bim changed"), at_each_change(out, edit):
        kinlocus.gwas(**study | {"bfile": tmp_path / "cohort"}, out=out)
    assert not saved_parts(out) and not list(out.glob("*.gz"))


def test_a_finished_scan_is_returned_untouched_unless_it_is_damaged(study, work, tmp_path):
    options = study | {"clump_p1": 0.01, "prior_curve": study["bfile"].with_suffix(".bim").read_text().split()[1]}
    first = kinlocus.gwas(**options, out=tmp_path)
    stamps = {path: path.stat().st_mtime_ns for path in tmp_path.iterdir()}
    work.clear()
    again = kinlocus.gwas(**options | {"threads": 2}, out=tmp_path)
    assert not work and {path: path.stat().st_mtime_ns for path in tmp_path.iterdir()} == stamps
    assert again.summary() == first.summary() and again.variants.equals(first.variants)
    assert again.loci.loci.height and again.loci.loci.equals(first.loci.loci)
    assert again["score"].prior_curves.equals(first["score"].prior_curves)
    assert again._repr_html_() == first._repr_html_() and again.loci._repr_html_() == first.loci._repr_html_()
    for damage in (lambda path: path.write_bytes(path.read_bytes()[:-9]), os.remove):
        damage(tmp_path / "score.tsv.gz")
        assert kinlocus.gwas(**options, out=tmp_path).variants.equals(first.variants)
    assert work["range"] == 2 * RANGES


def test_a_prior_is_aligned_once(study, whole, tmp_path, caplog):
    options = study | {"prior": whole / "score.tsv.gz", "prior_model": "effect"}
    interrupt(lambda out: kinlocus.gwas(**options, out=out), tmp_path / "stopped", "range", 3)
    for name in ("stopped", "whole"):
        kinlocus.gwas(**options, out=tmp_path / name)
    assert "Aligning the prior is done already" in caplog.text
    assert tables(tmp_path / "stopped") == tables(tmp_path / "whole")
    assert record(tmp_path / "stopped")["traits"] == record(tmp_path / "whole")["traits"]


def test_mcmc_samples_only_the_batches_that_are_left(study, whole, work, tmp_path):
    ids = study["bfile"].with_suffix(".bim").read_text().split()[1::6]
    (tmp_path / "ids").write_text("\n".join([*ids[:4], ids[-1]]))
    options, out = {"extract": tmp_path / "ids", "draws": 50, "max_draws": 50, "threads": 1}, tmp_path / "stopped"
    process = start("SIGKILL", "^batch", 2, "mcmc", whole, *flags(options), "--out", out)
    first = kinlocus.mcmc(whole, **options, out=tmp_path / "whole")
    assert work == {"kinship": 1, "batch": 3}
    process.communicate()
    assert process.returncode == -9 and saved_parts(out) == {"kinship": 1, "batch": 1}
    for allowed in range(8, 24, 3):
        left = Counter(batch=3) - saved_parts(out)
        work.clear()
        with pytest.raises(OSError, match="No space"), at_each_change(out, full_after(allowed)):
            kinlocus.mcmc(whole, **options, out=out)
        assert work <= left
    for _ in ("finishing", "finished"):
        work.clear()
        found = kinlocus.mcmc(whole, **options | {"threads": 2}, out=out)
        assert not work and tables(out) == tables(tmp_path / "whole")
        assert found.variants.equals(first.variants) and list(found.draws) == list(first.draws)
        assert all(np.array_equal(found.draws[name], draws) for name, draws in first.draws.items())
