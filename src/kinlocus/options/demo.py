"""Options of `kinlocus demo`."""

from dataclasses import dataclass

from kinlocus.options.common import RunOptions


@dataclass(frozen=True, kw_only=True)
class DemoOptions(RunOptions):
    pass
