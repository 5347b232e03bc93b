from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import settings

from kinlocus.cli import main

# Seeded, and with no deadline, since a first call may compile.
settings.register_profile("kinlocus", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("kinlocus")


def pytest_addoption(parser):
    parser.addoption("--gpu", action="store_true", help="run the tests of --device gpu on a real card")


class Outcome(NamedTuple):
    code: int
    stdout: str
    stderr: str


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public files with known answers, which is not part of the repository."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("../shared/data is absent")
    return folder


@pytest.fixture
def cli(capsys):
    """Runs the command line in this process: `cli("gwas", "--bfile", prefix, ...)`."""

    def run(*arguments):
        capsys.readouterr()
        code = main([str(argument) for argument in arguments])
        return Outcome(code, *capsys.readouterr())

    return run
