"""Options that are given where they can have no effect."""

import logging
from collections.abc import Iterable
from dataclasses import fields
from typing import Any

from kinlocus.options.common import flag_of

logger = logging.getLogger(__name__)


def warn_unused(options: Any, names: Iterable[str], reason: str) -> None:
    """A warning and no error, since one TOML file may serve several runs. `reason` reads on from "no effect"."""
    defaults, given = {field.name: field.default for field in fields(options)}, []
    for name in names:
        value = getattr(options, name)
        if value is not None and (defaults[name] is None or value != defaults[name]):
            given.append(flag_of(name))
    if given:
        logger.warning("%s %s no effect %s.", ", ".join(given), "has" if len(given) == 1 else "have", reason)
