"""`library import`: a library from ready weights."""

import hashlib
import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from kinlocus import progress
from kinlocus.errors import InputError
from kinlocus.io.genotypes import open_genotypes
from kinlocus.io.library.badgers import read_badgers, read_trait_list
from kinlocus.io.library.contents import OK, Score, weigh
from kinlocus.io.library.databases import is_database
from kinlocus.io.library.manifest import names_tables
from kinlocus.io.library.panel import Panel, read_panel
from kinlocus.io.library.weights import WeightsFile, read_weights
from kinlocus.io.sumstats.harmonise import VariantIndex, align, describe_counts
from kinlocus.io.sumstats.reader import name_of
from kinlocus.io.table_source import NamedTable, is_path
from kinlocus.kernels.matching import NOT_FOUND
from kinlocus.options.common import as_paths
from kinlocus.options.library import LibraryImportOptions
from kinlocus.parallel import ordered_map, thread_count
from kinlocus.workflows.api.command import command
from kinlocus.workflows.library.update import LibraryResult, LibraryUpdate, open_library_run

logger = logging.getLogger(__name__)

_IN_A_FOLDER = ("*.db", "*.txt", "*.txt.gz", "*.tsv", "*.tsv.gz")


@command(LibraryImportOptions)
def library_import(options: LibraryImportOptions) -> LibraryResult:
    """Makes a library from ready weights, or adds them to one."""
    sources = [file for source in as_paths(options.weights) for file in _sources(source)]
    names = {} if options.names is None else dict(read_trait_list(options.names))
    has_panel = any((options.bfile, options.pfile, options.vcf, options.bgen, options.genotypes is not None))
    if has_panel and options.covariance:
        raise InputError("Give either a panel or --covariance, whose files stand in for one.")
    genotypes = open_genotypes(options, build=options.build) if has_panel else None
    inputs = [*filter(is_path, sources), *(genotypes.paths if genotypes else [])]
    with open_library_run("library import", options, inputs) as (run, earlier):
        if genotypes is None:
            panel, scores = _from_badgers(sources, options)
        else:
            panel = read_panel(genotypes, options, run.path)
            scores = _from_files(sources, panel, options)
        update = LibraryUpdate(run, panel, earlier, options)
        for index, score in enumerate(scores):
            trait = score.facts["trait"]
            arrays = (array for array in (score.variants, score.values, score.counts_other) if array is not None)
            key = hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()[:24]
            update.finished(trait, key)
            scores[index] = replace(
                score, facts=score.facts | {"source": key, "name": names.get(trait, score.facts.get("name"))}
            )
        if thin := [score.facts["trait"] for score in scores if score.facts.get("panel_coverage", 1) < 0.75]:
            message = "The panel has under three quarters of the weight of %d scores, such as %s. See panel_coverage."
            logger.warning(message, len(thin), thin[0])
        return update.commit(scores)


def _sources(source: Any) -> list[Any]:
    """The files of a folder, or the tables of a mapping that names them."""
    if names_tables(source):
        return [NamedTable(str(name), table) for name, table in source.items()]
    if not is_path(source):
        return [source]
    if not source.exists():
        raise InputError(f"{source}: no such file. Check the path.")
    if not source.is_dir():
        return [source]
    files = sorted(file for pattern in _IN_A_FOLDER for file in source.glob(pattern))
    files = [file for file in files if not file.name.endswith(("_cov.txt.gz", "_cov_tn.txt.gz"))]
    if not files:
        raise InputError(f"{source} holds no file named {', '.join(_IN_A_FOLDER)}.")
    return files


def _from_badgers(sources: list[Any], options: LibraryImportOptions) -> tuple[Panel, list[Score]]:
    needs_panel = "The weights need a reference panel (--bfile), or for BADGERS databases their --covariance folder."
    if not all(map(is_path, sources)) or not any(is_database(source) for source in sources):
        raise InputError(needs_panel)
    if options.covariance is not None:
        folder = Path(options.covariance)
    else:
        nearby = (sources[0].parent, sources[0].resolve().parent.parent / "cov")
        if not (found := [folder for folder in nearby if any(folder.glob("*_cov_tn.txt.gz"))]):
            raise InputError(needs_panel)
        folder = found[0]
        logger.info("Taking the covariance files from %s.", folder)
    databases = {source.stem: source for source in sources}
    if len(databases) < len(set(sources)):
        raise InputError(
            "Two databases have the same name, which is the trait's ID. Rename one with its covariance files."
        )
    return read_badgers(databases, folder, thread_count(options.threads))


def _from_files(sources: list[Any], panel: Panel, options: LibraryImportOptions) -> list[Score]:
    index, threads = panel.index, thread_count(options.threads)

    def read(source: Any) -> list[Score]:
        try:
            return _match(read_weights(source, options.autosome_num), panel, index)
        except InputError as error:
            return [Score.failed({"trait": name_of(source, "weights")}, error)]

    scores: dict[str, Score] = {}
    with progress.track("Reading weights", len(sources)) as advance:
        for source, of_file in zip(sources, ordered_map(read, sources, threads), strict=True):
            for score in of_file:
                trait, stem = score.facts["trait"], name_of(source, "weights")
                if trait in scores:  # a gene in several tissues, or one score in several builds
                    trait = stem if len(of_file) == 1 and stem.startswith(trait) else f"{trait}:{stem}"
                if trait in scores:
                    raise InputError(f"The trait {score.facts['trait']!r} is given twice, last in {stem}. Rename one.")
                scores[trait] = replace(score, facts=score.facts | {"trait": trait})
            advance(1)
    return list(scores.values())


def _match(file: WeightsFile, panel: Panel, index: VariantIndex) -> list[Score]:
    """Of the file's sets of positions, takes the one that finds the most variants."""
    traits = file.rows.select("trait", "name").unique("trait", keep="first", maintain_order=True)
    rows = file.rows.with_columns(group=pl.col("trait").cast(pl.Enum(traits["trait"])).to_physical())
    choices = [(build, index.locate(rows.with_columns(place=places))) for build, places in file.places]
    build, located = max(choices, key=lambda choice: ((choice[1]["variant"] >= 0).sum(), choice[0] == panel.build))
    alignment = align(located, index, file.name, value="weight", group="group", builds=(build, panel.build))
    if not len(alignment.variants):
        cause = panel.explain_few_matches(located, alignment.counts, "the panel")
        if build and panel.build and build != panel.build and not located["id"].count():
            cause = f"It has no rsIDs, and its positions are on {build} while the panel's are on {panel.build}."
        raise InputError(f"No variant of {file.name} is in the panel. {cause}")
    logger.info("%s: %s.", file.name, describe_counts(alignment.counts))
    groups, weights = located["group"].to_numpy(), located["weight"].to_numpy()
    variants, signs = np.full(rows.height, -1, dtype=np.int32), np.zeros(rows.height)
    variants[alignment.rows], signs[alignment.rows] = alignment.variants, alignment.signs
    order = np.argsort(groups.astype(np.int64) << 32 | variants + 1)
    found, frequency = located["variant"].to_numpy(), located["frequency"].to_numpy()
    scores = []
    for (trait, name), own in zip(traits.iter_rows(), np.split(order, np.cumsum(np.bincount(groups))), strict=False):
        kept, lost = own[variants[own] >= 0], own[variants[own] < 0]
        facts = {
            "trait": trait,
            "name": name,
            "n_listed": len(own),
            "n_not_in_panel": int((found[lost] == NOT_FOUND).sum()),
        }
        lost = lost[~np.isin(found[lost], variants[kept])]  # a copy of a kept row is no loss
        if not weights[kept].any():
            scores.append(Score.failed(facts, f"none of its {len(own)} variants has a weight and is in the panel."))
            continue
        facts |= {"status": OK, "n_not_aligned": len(own) - len(kept) - facts["n_not_in_panel"]}
        facts |= weigh(weights[kept], panel.genotypes.variance[variants[kept]], weights[lost], frequency[lost])
        scores.append(Score(facts, variants[kept], weights[kept] * signs[kept], signs[kept] < 0))
    return scores
