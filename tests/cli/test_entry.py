import importlib.metadata
import inspect
import logging
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import pytest

import kinlocus
from kinlocus.cli.commands import COMMANDS, Command
from kinlocus.errors import FitError, InputError
from kinlocus.options.common import FilePath, FilePaths, Names, RunOptions
from kinlocus.workflows.api.command import command


@dataclass(frozen=True, kw_only=True)
class ProbeOptions(RunOptions):
    file: FilePath | None = field(default=None, kw_only=False)
    """The [bold]input[/bold]."""
    bfile: FilePaths | None = None
    pheno_name: Names | None = None
    """Traits to test."""
    levels: Names | None = None
    trait_type: Literal["binary", "ordinal"] | None = None
    shift: float = 0
    no_kinship: bool = False
    loco: bool = True
    arrays: object = field(default=None, metadata={"python_only": True})


@dataclass
class ProbeResult:
    options: ProbeOptions
    failures: list

    def summary(self):
        return "done [/red]"


@pytest.fixture
def probe(monkeypatch):
    """Registers `kinlocus probe` and `kinlocus simulate probe`, which keep their options and do as told."""

    @command(ProbeOptions)
    def run(options) -> ProbeResult:
        """Tries the plumbing."""
        run.seen = options
        logging.getLogger("kinlocus.probe").warning("odd [/value]")
        if run.error:
            raise run.error
        return ProbeResult(options, run.failures)

    run.error, run.failures = None, []
    monkeypatch.setitem(sys.modules, "kinlocus.options.probe", sys.modules[__name__])
    for name in ("probe", "simulate probe"):
        monkeypatch.setitem(COMMANDS, name, Command("probe:ProbeOptions", "Tries the plumbing."))
        monkeypatch.setattr(kinlocus, name.replace(" ", "_"), run, raising=False)
    return run


def test_options_reach_the_function(cli, probe):
    line = "probe in.txt --pheno-name A B,C --levels -1 0 1 --shift -2.5 --bfile a b --no-kinship --no-loco --out o"
    outcome = cli(*line.split(), "--build", "hg19")
    assert outcome == (0, "done [/red]\n", "Warning: odd [/value]\n")
    assert probe.seen == ProbeOptions(
        Path("in.txt"),
        pheno_name=["A", "B", "C"],
        levels=["-1", "0", "1"],
        shift=-2.5,
        bfile=[Path("a"), Path("b")],
        no_kinship=True,
        loco=False,
        out=Path("o"),
        build="GRCh37",
    )


@pytest.mark.parametrize("levels", [["none", "mild"], ["None"], ["null", "007"], ["[a]", "{b}"], ["-", "+", "++"]])
def test_values_stay_text(cli, probe, levels):
    assert cli("simulate", "probe", "--levels", *levels, "--out", "none").code == 0
    assert (probe.seen.levels, probe.seen.out) == (levels, Path("none"))


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("probe", "--out"),
        ("probe --out o --shift [/x]", "[/x]"),
        ("probe --out o --pheno-nmae A", "--pheno-name"),
        ("probe --out o --trait-type count", "ordinal"),
        ("probe --out o --threads 0", "--threads"),
        ("probe --out o --build GRCh73", "GRCh73"),
        ("probe --out o --config absent.toml", "absent.toml"),
        ("probe --out o --levels", "--levels"),
        ("probe --out", "--out"),
        ("probe --out=", "--out is empty"),
        ("probe --out o --pheno-name=", "--pheno-name is empty"),
        ("probe --out o --threads 2.5", "whole number"),
        ("probe --out o --pheno-name A \u2014levels 1 2", "Type --levels"),
        ("probe --out o --not-chr 6", "--chr 1-22"),
        ("probe in.txt --out o --shift 1 2", "2 belongs to no option"),
        ("gwas --out o --bgen a.bgen ref-last", "--bgen-ref last"),
        ("porbe", "probe"),
        ("simulate nothing", "nothing"),
    ],
)
def test_bad_usage_gets_one_message(cli, probe, line, expected):
    outcome = cli(*line.split())
    assert outcome.code == 2
    assert expected in outcome.stderr
    assert outcome.stderr.startswith("Error: ")
    assert not hasattr(probe, "seen")


@pytest.mark.parametrize(
    ("error", "code", "expected"),
    [
        (InputError("column [/b] is absent"), 2, "column [/b] is absent"),
        (PermissionError(13, "Permission denied", "/x/y"), 2, "/x/y: Permission denied"),
        (FitError("no convergence"), 1, "no convergence"),
        (KeyboardInterrupt(), 130, "Interrupted"),
    ],
)
def test_errors_become_exit_codes(cli, probe, error, code, expected):
    probe.error = error
    outcome = cli("probe", "--out", "o")
    assert outcome.code == code
    assert expected in outcome.stderr


def test_a_list_with_commas_may_start_with_a_negative_number(cli, probe):
    assert cli("probe", "--levels", "-1,0,1", "--out", "o").code == 0
    assert probe.seen.levels == ["-1", "0", "1"]


def test_an_unset_shell_variable_does_not_mean_the_working_directory(cli, probe):
    assert cli("probe", "--out", "").code == 2


def test_a_failed_trait_shows_in_the_exit_code(cli, probe):
    probe.failures = ["stage"]
    assert cli("probe", "--out", "o").code == 1


def test_toml_fills_what_the_command_line_leaves(cli, probe, tmp_path):
    config = tmp_path / "study.toml"
    config.write_text(
        '\ufeffout = "o"\nseed = 3\nshift = 1\nbfile = "a"\nbuild = 38\n'
        '[probe]\npheno_name = ["A", "B"]\nseed = 4\nlevels = [0, 1]\nno-kinship = true\nloco = false\n'
        "[simulate.probe]\nseed = 9\n"
    )
    assert cli("probe", "--config", config, "--shift", "2").code == 0
    assert probe.seen == ProbeOptions(
        out=Path("o"),
        seed=4,
        shift=2,
        bfile=[Path("a")],
        build="GRCh38",
        pheno_name=["A", "B"],
        levels=["0", "1"],
        no_kinship=True,
        loco=False,
    )
    assert cli("simulate", "probe", "--config", config).code == 0
    assert (probe.seen.seed, probe.seen.pheno_name) == (9, None)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("sede = 1", "sede"),
        ("seed = ", "line 1"),
        ("[porbe]\nseed = 1", "porbe"),
        ('seed = "x"', "seed"),
        ("seed = 2.5", "whole number"),
        ('bfile = ""', "bfile is empty"),
        ('pheno-name = "A"\npheno_name = "B"', "twice"),
        ("[cohort]\npeople = 9", "[simulate.cohort]"),
        ("[probe.gwas]\nseed = 2", "[probe.gwas]"),
        ("[[probe]]\nseed = 2", "one pair of brackets"),
        ('config = "other.toml"', "another config"),
    ],
)
def test_bad_toml_is_named(cli, probe, tmp_path, text, expected):
    (tmp_path / "bad.toml").write_text(text + "\n")
    outcome = cli("probe", "--out", "o", "--config", tmp_path / "bad.toml")
    assert outcome.code == 2
    assert expected in outcome.stderr
    assert "bad.toml" in outcome.stderr


def test_help_shows_docstrings_as_written(cli, probe):
    outcome = cli("probe", "--help")
    assert outcome.code == 0
    assert "[bold]input[/bold]" in outcome.stdout
    assert "--pheno-name" in outcome.stdout
    assert "--arrays" not in outcome.stdout
    assert cli("--version").stdout.strip() == importlib.metadata.version("kinlocus")


def test_python_callers_get_the_same_checks(probe):
    options = probe("in.txt", bfile="a", pheno_name="A, B", levels=range(2), build="GRCm38").options
    assert (options.file, options.bfile) == (Path("in.txt"), [Path("a")])
    assert (options.pheno_name, options.levels, options.build) == (["A", "B"], ["0", "1"], "GRCm38")
    with pytest.raises(InputError, match="binary, ordinal"):
        probe(trait_type="count")
    assert "pheno_name" in inspect.signature(probe).parameters
    assert "Traits to test." in probe.__doc__


def test_every_command_is_a_public_function():
    for name in COMMANDS:
        function = getattr(kinlocus, name.replace(" ", "_"))
        assert callable(function)
        if " " in name:
            group, word = name.split()
            assert getattr(getattr(kinlocus, group), word) is function


def test_help_loads_no_numerical_library():
    script = (
        "import sys; from kinlocus.cli import main; from kinlocus.cli.commands import COMMANDS, GROUPS\n"
        "assert not any(main([*name.split(), '--help']) for name in ['', *COMMANDS])\n"
        "assert not {'numpy', 'polars', 'numba'} & set(sys.modules)"
    )
    finished = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
