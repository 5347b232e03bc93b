"""Options from the TOML file of --config."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from cyclopts import App, ArgumentCollection
from cyclopts.config import Dict

from kinlocus.cli.commands import COMMANDS, GROUPS
from kinlocus.errors import InputError
from kinlocus.options.common import as_path


def apply_config(app: App, commands: tuple[str, ...], arguments: ArgumentCollection) -> None:
    """Fills options not given from the file's top level, and from the table named after the command."""
    paths = [token.value for argument in arguments if argument.name == "--config" for token in argument.tokens]
    if not paths:
        return
    import tomllib

    path = as_path(paths[-1])
    try:
        tables = dict(_tables(path, tomllib.loads(path.read_text(encoding="utf-8-sig")), ()))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not valid TOML in UTF-8: {error}.") from error
    settings: dict[str, Any] = {}
    for depth in range(len(commands) + 1):
        settings |= tables.get(commands[:depth], {})
    Dict(settings, source=str(path), use_commands_as_keys=False)(app, commands, arguments)


def _tables(path: Path, table: dict[str, Any], name: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    """The settings of this table and of each within it, by the command's words."""
    settings, known = {}, [tuple(words.split()) for words in (*GROUPS, *COMMANDS)]
    for key, value in table.items():
        option, inner = key.replace("_", "-"), (*name, key)
        if isinstance(value, dict):
            if inner not in known:
                meant = [".".join(words) for words in known if words[-1:] == tuple(key.lower().split()[-1:])]
                fix = f"Did you mean [{meant[0]}]?" if meant else "Rename it or remove the line."
                raise InputError(f"{path}: the table [{'.'.join(inner)}] is not a command. {fix}")
            yield from _tables(path, value, inner)
        elif isinstance(value, list) and any(isinstance(item, dict | list) for item in value):
            raise InputError(f"{path}: {key} is a list of tables or lists. Write one pair of brackets, not two.")
        elif option in settings:
            raise InputError(f"{path}: {option} is given twice, with hyphens and with underscores. Remove one.")
        elif option == "config":
            raise InputError(f"{path} names another config file. Put all the options in one.")
        else:
            settings[option] = value
    yield name, settings
