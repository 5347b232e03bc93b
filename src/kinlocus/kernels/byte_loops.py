"""Numba decorators for parsers, whose many small functions allocate nothing.

They switch off reference counting, which would otherwise take much of the time of each call.
"""

from typing import Any

from numba import njit

_OPTIONS: dict[str, Any] = {"nogil": True, "_nrt": False}
parser: Any = njit(cache=True, **_OPTIONS)
parser_step: Any = njit(forceinline=True, **_OPTIONS)
