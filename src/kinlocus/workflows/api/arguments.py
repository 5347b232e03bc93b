"""Checks the arguments of a public function, and brings them to the form that the command line gives."""

import difflib
import inspect
from collections.abc import Mapping, Sequence
from numbers import Real
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import numpy as np

from kinlocus.errors import InputError
from kinlocus.io.table_source import NamedTable, is_path
from kinlocus.options.builds import normalise_build
from kinlocus.options.common import as_list, as_names, as_path, as_paths
from kinlocus.options.genotypes import GENOTYPE_FILES
from kinlocus.options.introspection import Option
from kinlocus.workflows.api.result import Result

_SMALLEST = {"threads": 1, "seed": 0}
_TAKE_A_GWAS = ("sumstats", "file", "prior", "replication", "exposure", "outcome")
_ONLY_PATHS = ("out", *GENOTYPE_FILES, "sample", "chain", "genes", "ref_ld_chr", "w_ld_chr")


def check_call(function: str, signature: inspect.Signature, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
    """Python's own message would name the options class, which callers never see."""
    for name in kwargs.keys() - signature.parameters.keys():
        hints = (f" Did you mean {close}?" for close in difflib.get_close_matches(name, signature.parameters, 1))
        raise TypeError(f"kinlocus.{function} has no argument {name}.{''.join(hints)}")
    try:
        signature.bind(*args, **kwargs)
    except TypeError as error:
        raise TypeError(f"kinlocus.{function}: {error}. help(kinlocus.{function}) lists the arguments.") from None


def checked(option: Option, value: Any) -> Any:
    if value is None:
        return None
    if option.name == "build":
        return normalise_build(value)
    kind, *alternatives = option.types
    if alternatives:
        return value
    if kind in (Path, list[Path]):
        return _sources(option, value, several=kind is not Path)
    if kind == list[str]:
        return as_names(value)
    if get_origin(kind) is list:
        return [_scalar(option, get_args(kind)[0], item) for item in as_list(value)]
    return _scalar(option, kind, value)


def _scalar(option: Option, kind: Any, value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    is_number, fix = isinstance(value, Real), ""
    if get_origin(kind) is Literal and value not in get_args(kind):
        fix = f"Choose from {', '.join(map(str, get_args(kind)))}."
    elif kind is int:
        least = _SMALLEST.get(option.name)
        if is_number and value % 1 == 0 and (least is None or value >= least):
            return int(value)
        fix = "Give a whole number." if least is None else f"Give a whole number of {least} or more."
    elif kind is float and not is_number:
        fix = "Give a number."
    elif kind is bool and not (is_number and value in (0, 1)):
        fix = "Give True or False."
    elif kind is str and not (is_number or isinstance(value, str)):
        fix = "Give one string."
    if fix:
        raise InputError(f"{option.flag} is {value!r}. {fix}")
    return value


def _sources(option: Option, value: Any, *, several: bool) -> Any:
    if option.name in _TAKE_A_GWAS:
        found = [each for item in (as_list(value) if several else [value]) for each in _gwas_sources(item)]
        if not several and len(found) > 1:
            raise InputError(
                f"{option.flag} takes one GWAS, and is given {len(found)}. Choose one, as in result[name]."
            )
        value = found if several else found[0]
    sources = as_paths(value) if several else [as_path(value)]
    if option.name in _ONLY_PATHS and (wrong := [each for each in sources if not isinstance(each, Path)]):
        way_out = " Genotypes in memory go in `genotypes`." * (option.name in GENOTYPE_FILES)
        raise InputError(f"{option.flag} must be a path, not {type(wrong[0]).__name__}.{way_out}")
    return sources if several else sources[0]


def _gwas_sources(given: Any) -> list[Any]:
    """A result stands for its summary statistics, and a mapping of paths, tables or results gives them names."""
    if isinstance(given, Result) and (outputs := given._gwas_tables()):
        return [output.path or NamedTable(name, output.results, output.description) for name, output in outputs.items()]
    if isinstance(given, Mapping) and given and all(map(_is_gwas, given.values())):
        return [_named(str(name), each) for name, each in given.items()]
    return [given]


def _is_gwas(given: Any) -> bool:
    if isinstance(given, Result):
        return bool(given._gwas_tables())
    return is_path(given) or hasattr(type(given), "columns")


def _named(name: str, given: Any) -> NamedTable:
    from kinlocus.io.sumstats.reader import description_of  # Most commands read no summary statistics.

    if not isinstance(given, Result):
        return NamedTable(name, as_path(given))
    first, *others = given._gwas_tables().values()
    if others:
        raise InputError(f"{name} is a result with {len(others) + 1} traits. Choose one, as in result[name].")
    return NamedTable(name, first.results, first.description or description_of(first.path))
