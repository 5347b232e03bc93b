"""Draws as a netCDF file in ArviZ's layout."""

import io
from pathlib import Path
from typing import NamedTuple

import numpy as np

from kinlocus.version import VERSION

# Version 1 had the cut points and the intercept at the mean dosage.
FORMAT, FORMAT_VERSION = "kinlocus-draws", 2


class Quantity(NamedTuple):
    values: np.ndarray
    """[chains, draws], then an axis for each of `labels`."""
    labels: dict[str, list[str]]
    """The names along each further axis."""


def write_draws(path: Path, groups: dict[str, dict[str, Quantity]]) -> None:
    """The groups are ArviZ's, such as `posterior` and `sample_stats`."""
    import h5netcdf
    import h5py

    content = io.BytesIO()  # HDF5 does not survive a full disk.
    with h5netcdf.File(content, "w") as file:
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
    path.write_bytes(content.getbuffer())


def read_draws(path: Path) -> dict[str, dict[str, Quantity]]:
    """What `write_draws` was given."""
    import h5netcdf

    def quantity(group: h5netcdf.Group, name: str) -> Quantity:
        stored = group[name]
        values = stored[...].astype(stored.attrs.get("dtype", stored.dtype))
        return Quantity(values, {axis: group[axis][...].tolist() for axis in stored.dimensions[2:]})

    with h5netcdf.File(path, "r", decode_vlen_strings=True) as file:
        return {
            title: {name: quantity(group, name) for name in group.variables if name not in group.dimensions}
            for title, group in file.groups.items()
        }
