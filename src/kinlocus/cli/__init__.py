"""The command line: options in, one call, a summary out."""

from kinlocus.cli.entry import main

__all__ = ["main"]
