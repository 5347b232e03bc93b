"""On a real scheduler with worker processes, all on the loopback interface."""

import importlib
import os
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import pytest
import small_study
from score_study import Study, save
from small_study import RANGES, flags, model, record, tables

import kinlocus
from kinlocus import FitError, InputError
from kinlocus.workflows.execution import cluster
from kinlocus.workflows.gwas import ranges as gwas_ranges
from kinlocus.workflows.library import build as library_build
from kinlocus.workflows.mcmc import batches as mcmc_batches

distributed = pytest.importorskip("distributed")
set_config = importlib.import_module("dask.config").set

LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


@contextmanager
def dask(*arguments, folder):
    """The process works in a folder of its own, where relative paths lead nowhere."""
    command = [sys.executable, "-m", "dask", *map(str, arguments), *LOOPBACK]
    paths = os.pathsep.join(str(Path(path).resolve()) for path in sys.path)
    process = subprocess.Popen(command, cwd=folder, env=os.environ | {"PYTHONPATH": paths}, stderr=subprocess.DEVNULL)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    with ExitStack() as stack:
        scheduler = stack.enter_context(dask("scheduler", "--port", 0, "--scheduler-file", "address", folder=folder))
        for threads in (1, 2):
            options = ("--scheduler-file", "address", "--nthreads", threads, "--no-nanny", "--local-directory", ".")
            stack.enter_context(dask("worker", *options, folder=folder))
        client = stack.enter_context(distributed.Client(scheduler_file=str(folder / "address"), set_as_default=False))
        client.wait_for_workers(2)
        client.scheduler_process = scheduler
        yield client


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return model(small_study.simulate(tmp_path_factory.mktemp("study")), ["stage", "score"])


@pytest.fixture(scope="module")
def whole(study, tmp_path_factory):
    out = tmp_path_factory.mktemp("whole")
    with pytest.MonkeyPatch.context() as patch:
        small_study.use_small_parts(patch.setattr)
        kinlocus.gwas(**study, save_null=True, out=out)
    return out


@pytest.fixture
def address(client, whole, monkeypatch):
    small_study.use_small_parts(monkeypatch.setattr)
    return client.scheduler.address


def test_workers_give_the_threads_table_from_relative_paths(study, whole, client, address, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    relative = study | {name: os.path.relpath(study[name]) for name in ("bfile", "pheno")}
    informed = {"prior": os.path.relpath(whole / "score.tsv.gz"), "null_fit": whole, "chr": "2-3"}
    kinlocus.gwas(**relative, **informed, out="threads")
    monkeypatch.setattr(gwas_ranges.RangeScanner, "scan", pytest.fail)
    for name, more in (("plain", {}), ("informed", informed)):
        assert cli("gwas", *flags(relative | more), "--scheduler", address, "--out", name).code == 0
    assert tables(tmp_path / "plain") == tables(whole) and tables(tmp_path / "informed") == tables(tmp_path / "threads")
    assert record(tmp_path / "plain")["parts"] == {"all": RANGES, "resumed": 0}
    assert record(tmp_path / "informed")["chromosomes"] == record(tmp_path / "threads")["chromosomes"]
    assert not list(tmp_path.glob("*/.*"))
    assert not any(
        client.run(lambda: len(importlib.import_module("kinlocus.workflows.execution.worker")._works)).values()
    )


def test_workers_build_a_library(address, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    study, rng = Study.draw(seed=1), np.random.default_rng(2)
    for name in "ab":
        save(study.sumstats(2.5 * rng.normal(size=study.variants.height)), Path(f"{name}.tsv"))
    Path("traits.tsv").write_text("trait\tpath\na\ta.tsv\nabsent\tabsent.tsv\nb\tb.tsv\n")
    options = {"manifest": "traits.tsv", "bfile": study.write(Path("panel"))}
    expected = kinlocus.library_build(**options)
    monkeypatch.setattr(library_build, "_train", None)
    found = kinlocus.library_build(**options, scheduler=address, out="library")
    assert found.weights.height and found.weights.equals(expected.weights) and list(found.failures) == ["absent"]


def test_a_worker_must_have_this_version_and_see_these_files(study, address, tmp_path, monkeypatch):
    def refused(message, name, replacement):
        with monkeypatch.context() as patch, pytest.raises(InputError, match=message):
            patch.setattr(cluster, name, replacement)
            kinlocus.gwas(**study, scheduler=address, out=tmp_path)

    def job(change):
        return lambda files, on_worker: (dict(map(change, files.items())), on_worker)

    refused(f"has kinlocus {kinlocus.__version__}, and this is 0.0.0", "VERSION", "0.0.0")
    refused(r"cannot see .*cohort\.bed\.gone", "Job", job(lambda file: (Path(f"{file[0]}.gone"), file[1])))
    refused(r"sees another file at .*cohort\.bed", "Job", job(lambda file: (file[0], file[1] | {"bytes": 1})))


def test_a_worker_is_killed_in_mid_run(study, whole, client, address, tmp_path):
    def die_at_second_range():
        from kinlocus.workflows.gwas.ranges import RangeScanner

        scan, calls = RangeScanner.scan, []

        def dying(self, parts):
            if calls.append(1) or len(calls) == 2:
                os.kill(os.getpid(), signal.SIGKILL)
            return scan(self, parts)

        RangeScanner.scan = dying

    client.run(die_at_second_range, workers=[max(client.nthreads(), key=client.nthreads().get)])
    kinlocus.gwas(**study, scheduler=address, out=tmp_path)
    assert len(client.nthreads()) == 1
    assert tables(tmp_path) == tables(whole)


def test_workers_give_the_threads_draws(study, whole, address, tmp_path, monkeypatch):
    ids = study["bfile"].with_suffix(".bim").read_text().split()[1::6]
    options = {"run_dir": whole, "pheno_name": "score", "extract": [ids[0], ids[-1]], "draws": 50, "max_draws": 50}
    expected = kinlocus.mcmc(**options)
    monkeypatch.setattr(mcmc_batches.BatchSampler, "sample", None)
    found = kinlocus.mcmc(**options, scheduler=address, out=tmp_path)
    assert found.variants.equals(expected.variants) and np.array_equal(found.draws["effect"], expected.draws["effect"])


def test_threads_finish_a_run_whose_scheduler_died(study, whole, client, address, tmp_path, monkeypatch):
    outcome = cluster.Cluster._outcome

    def then_kill(self, future):
        result = outcome(self, future)
        client.scheduler_process.kill()
        return result

    monkeypatch.setattr(cluster.Cluster, "_outcome", then_kill)
    with pytest.raises(FitError, match="is gone"), set_config({"distributed.comm.timeouts.connect": "1s"}):
        kinlocus.gwas(**study, scheduler=address, out=tmp_path)
    kinlocus.gwas(**study, out=tmp_path)
    assert record(tmp_path)["parts"]["resumed"] and tables(tmp_path) == tables(whole)


def test_what_is_needed_is_named(study, cli, tmp_path, monkeypatch):
    with socket.socket() as silent, set_config({"distributed.comm.timeouts.connect": "0.2s"}):
        silent.bind(("127.0.0.1", 0))
        nobody = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        command = ("gwas", *flags(study), "--scheduler", nobody, "--out", tmp_path)
        assert "no Dask scheduler answers" in cli(*command).stderr
        with pytest.raises(InputError, match="needs `out`"):
            kinlocus.gwas(**study, scheduler=nobody)
        monkeypatch.setitem(sys.modules, "distributed", None)
        outcome = cli(*command)
    assert outcome.code == 2 and '".[cluster]"' in outcome.stderr
