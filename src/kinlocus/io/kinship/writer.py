"""Write kinship in GCTA's formats, and components in plink2's."""

import json
from typing import Any

import numpy as np
import polars as pl

from kinlocus.errors import InputError
from kinlocus.io.kinship.files import COMPONENTS, FORMAT, FORMAT_VERSION, NOTES
from kinlocus.io.run_folder import RunFolder


def gcta_ids(people: pl.DataFrame) -> pl.DataFrame:
    """FID and IID. plink2 writes 0 where there is no FID."""
    ids = people.select(FID=pl.col("fid").fill_null("0"), IID="iid")
    if (broken := ids.filter(pl.any_horizontal(pl.all().str.contains(r"[\t\r\n]")))).height:
        raise InputError(f"The ID {broken['IID'][0]!r} holds a tab or a line end. Rename it.")
    return ids


def write_gcta(
    run: RunFolder, prefix: str, people: pl.DataFrame, matrix: Any, counts: np.ndarray | None = None
) -> None:
    """A dense matrix as .grm.bin with its counts of variants, or a sparse one as .grm.sp."""
    with run.write(f"{prefix}.grm.id") as path:
        gcta_ids(people).write_csv(path, separator="\t", include_header=False)
    if not isinstance(matrix, np.ndarray):
        pairs = matrix.sorted_indices().tocoo()
        lower = pl.DataFrame([pairs.row, pairs.col, pairs.data.astype(np.float32)]).filter(pairs.row >= pairs.col)
        with run.write(f"{prefix}.grm.sp") as path:
            lower.write_csv(path, separator="\t", include_header=False)
        return
    for ending, square in ((".grm.N.bin", counts), (".grm.bin", matrix)):
        if square is not None:
            with run.write(prefix + ending) as path, path.open("wb") as file:
                file.writelines(row[: at + 1].astype("<f4").tobytes() for at, row in enumerate(square))


def write_components(run: RunFolder, prefix: str, components: pl.DataFrame, eigenvalues: np.ndarray) -> None:
    run.write_table(prefix + COMPONENTS, components.rename({"FID": "#FID"}), verbatim=True)
    with run.write(f"{prefix}.eigenval") as path:
        path.write_text("".join(f"{value:.6g}\n" for value in eigenvalues))


def write_notes(run: RunFolder, prefix: str, **notes: Any) -> None:
    """What GCTA's files cannot say: the scale, and whether the matrix needs its components."""
    with run.write(prefix + NOTES) as path:
        path.write_text(json.dumps({"format": FORMAT, "format_version": FORMAT_VERSION, **notes}, indent=2) + "\n")
