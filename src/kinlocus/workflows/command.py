"""Turns a workflow on an options class into the public function."""

import inspect
import textwrap
from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from pathlib import Path
from typing import Any, Literal, ParamSpec, TypeVar, cast, get_args, get_origin

from kinlocus.errors import InputError
from kinlocus.options.builds import normalise_build
from kinlocus.options.common import as_list, as_names, as_path, as_paths
from kinlocus.options.introspection import Option, describe_options

Parameters = ParamSpec("Parameters")
Options = TypeVar("Options")
Result = TypeVar("Result")

_SMALLEST = {"threads": 1, "seed": 0}


def command(
    options_class: Callable[Parameters, Options],
) -> Callable[[Callable[[Options], Result]], Callable[Parameters, Result]]:
    """The decorated workflow takes the fields of `options_class` as its arguments.

    It receives them checked: paths as `Path`, a list wherever one is allowed, and the build by its standard name.
    """
    described = describe_options(cast(type, options_class))

    def decorate(workflow: Callable[[Options], Result]) -> Callable[Parameters, Result]:
        @wraps(workflow)
        def public(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
            options: Any = options_class(*args, **kwargs)
            values = {option.name: _normalise(option, getattr(options, option.name)) for option in described}
            return workflow(replace(options, **values))

        returns = inspect.signature(workflow).return_annotation
        public.__dict__["__signature__"] = inspect.signature(options_class).replace(return_annotation=returns)
        public.__doc__ = _docstring(inspect.getdoc(workflow) or "", described)
        return public

    return decorate


def _normalise(option: Option, value: Any) -> Any:
    if value is None:
        return None
    if option.name == "build":
        return normalise_build(value)
    if option.name in _SMALLEST:
        if not hasattr(value, "__index__") or value < _SMALLEST[option.name]:
            raise InputError(f"{option.flag} is {value!r}. Give a whole number of {_SMALLEST[option.name]} or more.")
        return int(value)
    kind, *alternatives = option.types
    if alternatives:
        return value
    if kind is Path:
        return as_path(value)
    if kind == list[Path]:
        return as_paths(value)
    if kind == list[str]:
        return as_names(value)
    if get_origin(kind) is list:
        return [_check_choice(option, get_args(kind)[0], item) for item in as_list(value)]
    return _check_choice(option, kind, value)


def _check_choice(option: Option, kind: Any, value: Any) -> Any:
    if get_origin(kind) is Literal and value not in get_args(kind):
        raise InputError(f"{option.flag} is {value!r}. Choose from {', '.join(map(str, get_args(kind)))}.")
    return value


def _docstring(summary: str, options: list[Option]) -> str:
    entries = (
        f"{option.name}\n{textwrap.fill(option.help, 100, initial_indent='    ', subsequent_indent='    ')}"
        for option in options
    )
    return "\n".join([summary, "", "Parameters", "----------", *entries])
