"""Draws as a netCDF file in ArviZ's layout."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from kinlocus.version import VERSION

FORMAT, FORMAT_VERSION = "kinlocus-draws", 1


class Quantity(NamedTuple):
    values: np.ndarray
    """[chains, draws], then an axis for each of `labels`."""
    labels: dict[str, list[str]]
    """The names along each further axis."""


def write_draws(path: Path, groups: dict[str, dict[str, Quantity]]) -> None:
    """The groups are ArviZ's, such as `posterior` and `sample_stats`."""
    import h5netcdf
    import h5py

    with h5netcdf.File(path, "w") as file:
        for group_name, quantities in groups.items():
            group = file.create_group(group_name)
            group.attrs.update(
                format=FORMAT,
                format_version=FORMAT_VERSION,
                inference_library="kinlocus",
                inference_library_version=VERSION,
            )
            for name, (values, labels) in quantities.items():
                axes = {"chain": np.arange(len(values)), "draw": np.arange(values.shape[1])}
                axes |= {axis: np.array(names, h5py.string_dtype()) for axis, names in labels.items()}
                for axis, ticks in axes.items():
                    if axis not in group.dimensions:
                        group.dimensions[axis] = len(ticks)
                        group.create_variable(axis, (axis,), ticks.dtype, ticks)
                is_flag = values.dtype == bool
                stored = group.create_variable(name, tuple(axes), data=values.astype(np.int8) if is_flag else values)
                if is_flag:
                    stored.attrs["dtype"] = "bool"  # netCDF has no such type, and this is how xarray marks it.
