"""The folder of a library.

`library.json` names a subfolder of arrays that never changes once written. An update writes a new subfolder and then
replaces that one file, so a run that is killed at any point leaves the earlier library whole.
"""

import filecmp
import json
import shutil
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from kinlocus.errors import InputError
from kinlocus.io.fingerprints import fingerprint_content
from kinlocus.io.library.contents import NO_GAIN, NO_Z, Library
from kinlocus.io.library.markers import Contrasts
from kinlocus.io.library.panel import Panel
from kinlocus.io.sumstats.harmonise import hash_names, hash_version
from kinlocus.io.table_source import is_path
from kinlocus.scores.genotypes import PanelGenotypes
from kinlocus.scores.scorer import Weights

FORMAT, FORMAT_VERSION = "kinlocus-library", 2
DESCRIPTION = "library.json"
_DATA_PREFIX = "kinlocus-data-"


def write_library(library: Library, folder: Path) -> None:
    """The caller holds the folder's lock."""
    _remove_unused_data(folder)  # what a killed run left could fill the disk
    try:
        data = Path(tempfile.mkdtemp(prefix=_DATA_PREFIX, dir=folder))
        shutil.copymode(folder, data)
        _write(library, data)
        if not _is_unchanged(data, folder):
            (data / DESCRIPTION).replace(folder / DESCRIPTION)
    finally:
        _remove_unused_data(folder)


def _is_unchanged(data: Path, folder: Path) -> bool:
    """A library that is built again keeps its description, by which the runs that used it know it."""
    try:
        new, old = (json.loads((place / DESCRIPTION).read_bytes()) for place in (data, folder))
        earlier, names = folder / old["data"], {file.name for file in data.iterdir()} - {DESCRIPTION}
        if new | {"data": old["data"]} != old or names != {file.name for file in earlier.iterdir()}:
            return False
        return all(filecmp.cmp(data / name, earlier / name, shallow=False) for name in names)
    except OSError, ValueError, KeyError, TypeError:
        return False


def _remove_unused_data(folder: Path) -> None:
    try:
        in_use = json.loads((folder / DESCRIPTION).read_bytes())["data"] if (folder / DESCRIPTION).exists() else None
    except ValueError, KeyError, TypeError:
        return
    for data in folder.glob(f"{_DATA_PREFIX}*"):
        if data.name != in_use:
            shutil.rmtree(data, ignore_errors=True)


def _write(library: Library, data: Path) -> None:
    library.traits.write_ipc(data / "traits.arrow")
    library.panel.names.collect().write_ipc(data / "names.arrow", compression="lz4")
    weights, genotypes = library.weights, library.panel.genotypes
    arrays = {
        **{"places": library.panel.places, "hashes": library.panel.hashes, "counts_other": library.counts_other},
        **{"weight_offsets": weights.offsets, "weight_variants": weights.variants, "weight_values": weights.values},
        **{"genotypes": genotypes.rows, "mean": genotypes.mean, "variance": genotypes.variance},
        **{"incomplete": genotypes.incomplete, "panel_rows": library.panel_rows, "block_starts": library.block_starts},
    }
    has_training = not np.isnan(library.training_z).all()
    if has_training:
        arrays |= {"training_z": library.training_z, "gains": library.gains}
    if library.contrasts is not None:
        library.contrasts.markers.variants.write_ipc(data / "markers.arrow", compression="lz4")
        arrays |= library.contrasts.arrays()
    for name, array in (arrays | {"panel_scores": library.panel_scores}).items():
        if array is not None:
            np.save(data / f"{name}.npy", array)
    description = {"format": FORMAT, "format_version": FORMAT_VERSION, "data": data.name, "build": library.panel.build}
    description |= {"training": has_training, "markers": library.contrasts is not None}
    description |= {"people": genotypes.people, "panel": library.panel_fingerprint, "hash_version": hash_version()}
    description["checksums"] = {file.name: fingerprint_content(file) for file in sorted(data.iterdir())}
    (data / DESCRIPTION).write_text(json.dumps(description, indent=2) + "\n")


def open_library(source: Any) -> Library:
    """From a folder, whose arrays are mapped and not read; or from the result of a `library` function."""
    if not is_path(source):
        if not isinstance(library := getattr(source, "library", source), Library):
            raise InputError(
                f"The library must be a folder or a library function's result, not {type(source).__name__}."
            )
        return library
    folder = Path(source)
    if not (folder / DESCRIPTION).is_file():
        raise InputError(
            f"{folder} is not a library: it has no {DESCRIPTION}. Make one with `kinlocus library build` or `import`, "
            "or run that command again if it was interrupted."
        )
    try:
        description = json.loads((folder / DESCRIPTION).read_bytes())
        if description["format"] != FORMAT or description["format_version"] not in range(1, FORMAT_VERSION + 1):
            raise InputError(
                f"{folder} has version {description['format_version']} of the library format, and this kinlocus reads "
                f"versions 1 to {FORMAT_VERSION}. Use the kinlocus that wrote it, or build it again."
            )
        return _read(folder / Path(description["data"]).name, description)
    except InputError:
        raise
    except json.JSONDecodeError, UnicodeDecodeError:
        raise InputError(f"{folder / DESCRIPTION} is damaged. Copy the library again, or build it anew.") from None
    except (OSError, ValueError, KeyError, TypeError, EOFError, pl.exceptions.PolarsError) as error:
        raise InputError(f"The library {folder} is damaged ({error}). Copy it again, or build it anew.") from None


def _read(data: Path, description: dict[str, Any]) -> Library:
    def array(name: str, *kinds: type, length: int | None = None) -> np.ndarray:
        values = np.asarray(np.load(data / f"{name}.npy", mmap_mode="c"))
        if values.dtype not in kinds or length not in (None, len(values)):
            raise ValueError(f"{name}.npy does not fit the other files")
        return values

    for name, recorded in dict(description.get("checksums", ())).items():  # Version 1 has none.
        if fingerprint_content(data / name) != recorded:
            raise ValueError(f"{data.name}/{name} is missing or has changed")
    traits, names = (
        pl.read_ipc((data / "traits.arrow").read_bytes()),
        pl.scan_ipc((data / "names.arrow").resolve(), glob=False),
    )
    count, offsets = (
        names.select(pl.len()).collect().item(),
        array("weight_offsets", np.int64, length=traits.height + 1),
    )
    is_current = description["hash_version"] == hash_version()
    hashes = array("hashes", np.uint64).reshape(3, count) if is_current else hash_names(names.collect())
    weights = Weights(
        offsets,
        array("weight_variants", np.int32, length=offsets[-1]),
        array("weight_values", np.float64, length=offsets[-1]),
    )
    # The kernels check no bounds.
    if offsets[0] != 0 or (np.diff(offsets) < 0).any() or weights.variants.view(np.uint32).max() >= count:
        raise ValueError("weights refer to variants that it does not have")
    genotypes = PanelGenotypes(
        array("genotypes", np.uint64, np.float32, length=count),
        description["people"],
        array("mean", np.float64, length=count),
        array("variance", np.float64, length=count),
        array("incomplete", np.bool_, length=count),
    )
    panel = Panel(array("places", np.int64, length=count), names, hashes, genotypes, description["build"])
    rows = array("panel_rows", np.int32, length=count)
    values = array("panel_scores", np.float64) if (data / "panel_scores.npy").exists() else None
    flags, starts = array("counts_other", np.bool_, length=offsets[-1]), array("block_starts", np.int64)
    z, gains = (
        array(name, type(absent), length=offsets[-1])
        if description.get("training")
        else np.broadcast_to(absent, offsets[-1])
        for name, absent in (("training_z", NO_Z), ("gains", NO_GAIN))
    )
    contrasts = None
    if description.get("markers"):
        contrasts = Contrasts.read(pl.read_ipc((data / "markers.arrow").read_bytes()), array, traits.height)
    return Library(traits, weights, flags, z, gains, contrasts, panel, rows, description["panel"], starts, values)
