"""`library build`: weights from GWAS files, by threshold and clumping."""

import hashlib
import json
import logging
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from kinlocus import progress
from kinlocus.errors import InputError
from kinlocus.io.fingerprints import fingerprint_file, to_json
from kinlocus.io.genotypes import open_genotypes
from kinlocus.io.ld_scores import LdScores, read_ld_scores
from kinlocus.io.library.contents import OK, Score
from kinlocus.io.library.manifest import Entry
from kinlocus.io.library.markers import Markers
from kinlocus.io.library.panel import read_panel
from kinlocus.io.library.saved_traits import SavedTraits
from kinlocus.io.sumstats.reader import named_columns
from kinlocus.io.table_source import is_path
from kinlocus.options.library import LibraryBuildOptions
from kinlocus.options.limits import CLUMP_LIMITS, check_limits
from kinlocus.parallel import thread_count
from kinlocus.workflows.api.command import command
from kinlocus.workflows.execution.executor import open_executor, with_absolute_paths
from kinlocus.workflows.inputs.gwas_files import list_gwas
from kinlocus.workflows.library.training import COMPUTED, HERITABILITY, Trainer
from kinlocus.workflows.library.update import LibraryResult, LibraryUpdate, open_library_run

logger = logging.getLogger(__name__)

_RECIPE_VERSION = 1  # Libraries store keys made with it, so it changes only if the weights would.
_LIMITS = {**CLUMP_LIMITS, "h2_p": (1e-300, 1)}


@command(LibraryBuildOptions)
def library_build(options: LibraryBuildOptions) -> LibraryResult:
    """Makes a library from training GWAS and a reference panel, or adds traits to one."""
    check_limits(options, _LIMITS)
    if options.h2_p is not None and not options.has_ld_scores:
        raise InputError("--h2-p needs LD scores. Name them with --ref-ld-chr or --ref-ld; `ldsc scores` makes them.")
    entries, source = list_gwas(options), open_genotypes(options, build=options.build)
    if options.scheduler is not None and not all(is_path(entry.source) for entry in entries):
        raise InputError("Workers cannot read a GWAS from this process's memory. Give files, or no `scheduler`.")
    ld = _ld_scores(options)
    inputs = [*source.paths, *(ld.paths if ld else []), *(path for entry in entries for path in entry.files)]
    with (
        open_library_run("library build", options, inputs) as (run, earlier),
        open_executor(run, options, inputs) as executor,
    ):
        panel = read_panel(source, options, run.path)
        update = LibraryUpdate(run, panel, earlier, options)
        threads = thread_count(options.threads)
        markers = update.markers = update.markers or Markers.choose(panel, ld.ids if ld else None, threads)
        if markers is None:
            logger.info("The panel has too few people or too little LD for `bwas` to check sample overlap.")
        trainer, heritable = Trainer(panel, markers, ld, options), _filter_key(ld, options)
        saved = SavedTraits(run.path and run.path.absolute(), _setting(trainer))
        keys = {entry.trait: _key(entry, options, update.fingerprint, heritable) for entry in entries}
        scores = {entry.trait: _finished(update, saved, entry, keys[entry.trait]) for entry in entries}
        remaining = [entry for entry in entries if scores[entry.trait] is None]
        if len(remaining) < len(entries):
            logger.info("%d of %d traits are done already.", len(entries) - len(remaining), len(entries))
        if executor.is_remote:
            remaining = [replace(entry, source=entry.source.absolute()) for entry in remaining]
        remote = with_absolute_paths(replace(options, manifest=None, sumstats=None)), markers and replace(markers)
        on_worker = partial(_set_up_worker, *remote, keys, saved)
        with (
            progress.track("Clumping traits", len(remaining)) as advance,
            executor.map(lambda entry: _train(trainer, keys, saved, entry), remaining, on_worker) as trained,
        ):
            for entry, score in zip(remaining, trained, strict=True):
                kept = update.finished(entry.trait, keys[entry.trait]) if score.has_failed else None
                scores[entry.trait] = kept or score
                advance(1)
        result = update.commit([_described(scores[entry.trait], entry, ld is not None) for entry in entries])
    saved.remove()
    return result


def _ld_scores(options: LibraryBuildOptions) -> LdScores | None:
    if not options.has_ld_scores:
        return None
    return read_ld_scores(options, autosomes=options.autosome_num, threads=thread_count(options.threads))


def _train(trainer: Trainer, keys: dict[str, str | None], saved: SavedTraits, entry: Entry) -> Score:
    if (score := trainer.train(entry)).has_failed:
        return score
    return saved.save(replace(score, facts=score.facts | _counts(entry.description) | {"source": keys[entry.trait]}))


def _set_up_worker(
    options: LibraryBuildOptions, markers: Markers | None, keys: dict[str, str | None], saved: SavedTraits
) -> Callable[[Entry], Score]:
    """A cluster's worker reads the panel and the LD scores for itself."""
    options = replace(options, threads=1)
    panel = read_panel(open_genotypes(options, build=options.build), options, None)
    return partial(_train, Trainer(panel, markers, _ld_scores(options), options), keys, saved)


def _finished(update: LibraryUpdate, saved: SavedTraits, entry: Entry, key: str | None) -> Score | None:
    """The trait's score from the library, or from an attempt that was stopped.

    If its file is still there, it is read again for other counts of cases and controls, which its key does not cover,
    and for what format version 1 did not keep.
    """

    def is_current(score: Score) -> bool:
        lacks_z = score.facts["status"] == OK and score.z is None
        return key is None or (not lacks_z and _counts(score.facts) == _counts(entry.description))

    return next(filter(is_current, filter(None, (update.finished(entry.trait, key), saved.load(key)))), None)


def _counts(facts: Mapping[str, Any]) -> dict[str, Any]:
    return {name: facts[name] for name in ("n_cases", "n_controls") if facts.get(name) is not None}


def _described(score: Score | None, entry: Entry, has_heritability: bool) -> Score:
    """What the manifest says now replaces what it said before, but never what was computed."""
    assert score is not None
    computed = (*COMPUTED, *(HERITABILITY if has_heritability else ()))
    described = {key: value for key, value in entry.description.items() if key not in computed}
    return replace(score, facts=score.facts | described | {"trait": entry.trait})


def _key(entry: Entry, options: LibraryBuildOptions, panel: str, heritable: list[Any]) -> str | None:
    """Stands for all that a trait's weights depend on."""
    if is_path(entry.source) and not entry.source.exists():
        return None
    content = fingerprint_file(entry.source) if is_path(entry.source) else to_json(entry.source)
    settings: list[Any] = [_RECIPE_VERSION, panel, options.clump_p1, float(options.clump_r2), float(options.clump_kb)]
    settings += [content or entry.trait, entry.size.n, named_columns(options) | dict(entry.columns)]
    return _digest(settings + heritable)


def _filter_key(ld: LdScores | None, options: LibraryBuildOptions) -> list[Any]:
    if ld is None:
        return []
    content = (ld.places, ld.design.ld, ld.design.weight_ld)
    digests = [hashlib.sha256(array.tobytes()).hexdigest() for array in content]
    return [*digests, ld.design.m, float(options.heritability_p)]


def _setting(trainer: Trainer) -> str:
    """What the keys, whose recipe is fixed, do not cover: the panel's names and build, and the markers."""
    panel, markers = trainer.panel, trainer.markers
    names = hashlib.sha256(panel.hashes.data).hexdigest()
    return _digest([names, panel.build, trainer.options.autosome_num, markers and markers.fingerprint()])


def _digest(settings: list[Any]) -> str:
    return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:24]
