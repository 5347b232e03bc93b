"""Reads the command line and a TOML file into the arguments of one public function."""

import inspect
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import App, CycloptsError, Group, Parameter

import kinlocus
from kinlocus.cli.commands import COMMANDS, GROUPS, HEADINGS
from kinlocus.cli.config import apply_config
from kinlocus.cli.mistakes import check_values, check_words, explain
from kinlocus.errors import InputError
from kinlocus.options.introspection import describe_options


@dataclass(frozen=True)
class Call:
    function: str
    arguments: dict[str, Any]


def parse(tokens: Sequence[str]) -> Call | None:
    """The call that the tokens ask for, or None after printing help or the version."""
    check_words(tokens)
    # A list such as -1,0,1 would pass for an option.
    tokens = [part for word in tokens for part in (word.split(",") if re.match(r"-[\d.]+,", word) else [word]) if part]
    name = next((name for name in COMMANDS if name.split() == list(tokens[: len(name.split())])), None)
    try:
        handler, bound, _ = _build_app(name).parse_args(tokens, print_error=False, exit_on_error=False, verbose=False)
    except CycloptsError as error:
        raise InputError(f"{explain(error)} See `kinlocus {name + ' ' if name else ''}--help`.") from error
    call = handler(*bound.args, **bound.kwargs)
    if name is None or not isinstance(call, Call):
        return None
    if COMMANDS[name].needs_out and call.arguments.get("out") is None:
        raise InputError("--out is missing. Name a folder for the results, as in `--out results`.")
    return call


def _build_app(chosen: str | None) -> App:
    """Only the chosen command's options are loaded, since start-up time counts in every run."""
    root = App(
        name="kinlocus",
        help="Bayesian mixed-model GWAS and polygenic score scans.",
        version=kinlocus.__version__,
        help_format="plaintext",
        default_parameter=Parameter(negative=(), json_list=False, json_dict=False),
    )
    for order, (name, command) in enumerate(COMMANDS.items()):
        if chosen not in (None, name):
            continue
        group, _, word = name.rpartition(" ")
        if group and group not in root:
            root.command(App(name=group, help=GROUPS[group], sort_key=order))
        app = App(name=word, help=command.help, sort_key=order, config=[apply_config, check_values])
        (root[group] if group else root).command(app)
        if name == chosen:
            app.default(_handler(name))
    return root


def _handler(name: str) -> Callable[..., Call]:
    """A function with the signature of the command's options class, from which cyclopts builds the parser."""
    options_class = COMMANDS[name].options_class()
    declared = inspect.signature(options_class).parameters
    groups = {title: Group(title, sort_key=order) for order, title in enumerate(["Options", *HEADINGS.values()])}
    parameters = []
    for option in describe_options(options_class):
        if option.python_only:
            continue
        default = declared[option.name].default
        has_factory = repr(default) == "<factory>"
        settings = Parameter(
            help=option.help,
            group=groups[HEADINGS.get(option.owner.__name__, "Options")],
            consume_multiple=1 if any(getattr(kind, "__origin__", None) is list for kind in option.types) else False,
            negative=f"--no-{option.flag[2:]}" if default is True else (),
            show_default=not has_factory and default is not None and default is not False,
        )
        parameters.append(declared[option.name].replace(annotation=Annotated[option.annotation, settings]))
    config = Parameter(help="TOML file of options. Those on the command line win.", group=groups["Run"])
    parameters.append(
        inspect.Parameter(
            "config", inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[Path | None, config]
        )
    )
    signature = inspect.Signature(sorted(parameters, key=lambda parameter: _position(parameter, list(declared))))

    def handler(*args: Any, **kwargs: Any) -> Call:
        arguments = dict(signature.bind(*args, **kwargs).arguments)
        arguments.pop("config", None)
        return Call(name.replace(" ", "_").replace("-", "_"), arguments)

    handler.__dict__["__signature__"] = signature
    handler.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return handler


def _position(parameter: inspect.Parameter, declared: list[str]) -> int:
    """Positional arguments keep their order, ahead of the rest."""
    return len(declared) if parameter.kind is parameter.KEYWORD_ONLY else declared.index(parameter.name)
