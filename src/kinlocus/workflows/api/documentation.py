"""A command's options in Python's terms, for `help()` and for errors."""

import inspect
import re
import textwrap
from typing import Literal, get_args, get_origin

from kinlocus.options.genotypes import GENOTYPE_SOURCES
from kinlocus.options.introspection import Option

_FLAG = re.compile(r"(?<![\w-])--[a-z][a-z0-9-]*")
_FIRST = (*GENOTYPE_SOURCES, "pheno", "pheno_name", "trait_type", "levels", "covar", "covar_name", "formula")


def public_signature(declared: inspect.Signature, options: list[Option]) -> inspect.Signature:
    """The most used arguments first. The annotations go, since they are the command line's: a path for any table."""
    keywords = [option.name for option in _in_order(options)]
    parameters = [parameter.replace(annotation=parameter.empty) for parameter in declared.parameters.values()]
    parameters.sort(key=lambda one: keywords.index(one.name) if one.kind is one.KEYWORD_ONLY else -1)
    return inspect.Signature(parameters)


def docstring(summary: str, options: list[Option]) -> str:
    names = _arguments(options)
    entries = []
    for option in _in_order(options):
        choices = [choice for kind in option.types if get_origin(kind) is Literal for choice in get_args(kind)]
        text = _FLAG.sub(lambda flag: f"`{names[flag[0]]}`" if flag[0] in names else flag[0], option.help)
        entries.append(option.name + f" : {{{', '.join(map(repr, choices))}}}" * bool(choices))
        entries.append(textwrap.fill(text, 100, initial_indent="    ", subsequent_indent="    "))
    tables = "A table can be a path, or a polars or pandas data frame. Nothing is written without `out`."
    return "\n".join([summary, "", *[tables, ""] * ("--out" in names), "Parameters", "----------", *entries])


def flags_note(message: str, options: list[Option]) -> str:
    """Says which arguments a message means."""
    names = _arguments(options)
    pairs = [f"{flag} is `{names[flag]}`" for flag in dict.fromkeys(_FLAG.findall(message)) if flag in names]
    return f"In Python, {', '.join(pairs)}." * bool(pairs)


def _arguments(options: list[Option]) -> dict[str, str]:
    return {option.flag: option.name for option in options}


def _in_order(options: list[Option]) -> list[Option]:
    """A command that analyses traits starts with its inputs, and any other with its own options."""
    if not any(option.name == "pheno" for option in options):
        return options
    return sorted(options, key=lambda option: _FIRST.index(option.name) if option.name in _FIRST else len(_FIRST))
