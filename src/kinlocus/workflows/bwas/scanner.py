"""One library, ready to be scanned against one outcome after another."""

import logging
from dataclasses import dataclass

import numpy as np

from kinlocus.errors import InputError
from kinlocus.io.ld_blocks import make_blocks
from kinlocus.io.library.contents import OK, Library
from kinlocus.io.places import POSITION_BITS
from kinlocus.io.regions import read_bed, within
from kinlocus.io.sumstats.reader import SumstatsFile
from kinlocus.options.bwas import BwasOptions
from kinlocus.options.common import as_names, as_path
from kinlocus.parallel import thread_count
from kinlocus.scores.association import Association
from kinlocus.scores.overlap import WITHHELD
from kinlocus.scores.scorer import Blocks, Scorer
from kinlocus.workflows.bwas.overlap import Finding, OverlapCheck
from kinlocus.workflows.inputs.exclusion import Exclusion, build_of_regions
from kinlocus.workflows.inputs.independence import sample_of, warn_of_shared_people
from kinlocus.workflows.inputs.outcome import Outcome, read_outcome
from kinlocus.workflows.inputs.score_choice import score_indices

logger = logging.getLogger(__name__)

LOW_COVERAGE, NO_VARIANTS, NO_VARIANCE = "low coverage", "no variants", "no variance in the panel"
_FEW_FOUND, _REMARKABLE_COVERAGE = 0.01, 0.5


@dataclass(frozen=True)
class Source:
    """One file of an outcome or of its replication."""

    name: str
    file: SumstatsFile
    n: float | None
    overlap: str
    """What the user declares."""


@dataclass(frozen=True)
class Layout:
    """Where the library's variants lie."""

    blocks: Blocks
    block_names: list[str]
    excluded: np.ndarray | None
    """A flag for each variant."""


@dataclass(frozen=True)
class Scan:
    source: Source
    association: Association
    layout: Layout
    coverage: np.ndarray
    status: np.ndarray
    outcome: Outcome
    overlap: Finding
    z_allowing_overlap: np.ndarray
    with_regions: Association | None
    """The same scan with no region left out, if any is."""

    def overlap_of(self, score: int) -> str:
        return str(self.overlap.labels[score])

    @property
    def n(self) -> float | None:
        return self.outcome.n

    @property
    def z(self) -> np.ndarray:
        return self.shown(self.association.z)

    def shown(self, values: np.ndarray) -> np.ndarray:
        """NaN for a score that is given no P."""
        return np.where(self.status == OK, values, np.nan)


class Scanner:
    def __init__(self, library: Library, options: BwasOptions) -> None:
        self.library, self._options, self._threads = library, options, thread_count(options.threads)
        panel = library.panel
        self._exclusion = Exclusion(options.exclude_region)
        self._block_intervals = None if options.blocks is None else read_bed(as_path(options.blocks))
        self._layout = self._lay_out(panel.places, panel.build, "the library") if panel.has_positions else None
        self.scorer = Scorer(
            library.weights,
            panel.genotypes,
            panel.chromosome_edges,
            by_chromosome=options.variance == "chromosome",
            threads=self._threads,
            stored=library.panel_scores,
        )
        declared_for = score_indices(library.traits["trait"], as_names(options.overlap_traits), "--overlap-traits")
        self._overlap = OverlapCheck(library, self.scorer, declared_for, self._threads)

    def scan(self, sources: list[Source]) -> list[Scan]:
        """An outcome and its replications, which share one layout."""
        panel, options = self.library.panel, self._options
        extras = [*([] if self._layout else ["place"]), *(["n"] if options.meta_weights == "sample-size" else [])]
        outcomes = [
            read_outcome(one.file, panel, threads=self._threads, extras=extras, n=one.n, markers=self._overlap.markers)
            for one in sources
        ]
        for outcome in outcomes:
            if outcome.found <= min(_FEW_FOUND, options.min_coverage) * len(panel):
                raise outcome.too_few_error(panel)
            if outcome.in_same_build is False:
                logger.info("%s is on another genome build, so it was matched by ID alone.", outcome.file.name)
        if len(sources) > 1:
            z = np.array([outcome.values["z"][sample_of(len(panel))] for outcome in outcomes])
            warn_of_shared_people([source.name for source in sources], z)
        layout = self._layout or self._lay_out_from(outcomes)
        return [self._test(source, outcome, layout) for source, outcome in zip(sources, outcomes, strict=True)]

    def _test(self, source: Source, outcome: Outcome, layout: Layout) -> Scan:
        z, total = outcome.values["z"], self.library.traits["total_weight"].to_numpy()
        errors, sought = outcome.values["standard_error"], total
        finding, with_regions = self._overlap.examine(source.name, outcome, source.overlap), None
        if layout.excluded is not None:
            with_regions, _ = self._overlap.test(finding, z, errors, layout.blocks)
            # Weight that the user leaves out on purpose does not count against a score.
            z[layout.excluded] = np.nan
            sought = total - self.scorer.evidence(np.where(layout.excluded, 0, np.nan), errors, layout.blocks).covered
        association, z_allowing_overlap = self._overlap.test(finding, z, errors, layout.blocks)
        covered = association.evidence.covered
        problems = [
            association.evidence.variants == 0,
            covered < self._options.min_coverage * sought,
            np.isnan(association.z),
        ]
        status = np.select(problems, [NO_VARIANTS, LOW_COVERAGE, NO_VARIANCE], OK)
        if not (status == OK).any() and outcome.found < self._options.min_coverage * len(z):
            raise outcome.too_few_error(self.library.panel)
        status = np.where((status == OK) & finding.is_withheld, WITHHELD, status)
        if untested := int((status != OK).sum()):
            logger.warning("%s: %d of %d scores get no P. See their status.", source.name, untested, len(status))
        if thin := int(((status == OK) & (covered < _REMARKABLE_COVERAGE * sought)).sum()):
            logger.warning("%s has under half of the weight of %d tested scores. See coverage.", source.name, thin)
        coverage = np.minimum(covered / total, 1)
        return Scan(source, association, layout, coverage, status, outcome, finding, z_allowing_overlap, with_regions)

    def _lay_out_from(self, outcomes: list[Outcome]) -> Layout:
        """A library without positions takes those of the first file that has any, and of others on the same build."""
        origins = self.library.panel.places
        places, build = origins.copy(), None
        for outcome in outcomes:
            given = outcome.values["place"]
            usable, known = (given > origins) & (given < origins + (1 << POSITION_BITS)), places > origins
            if usable.any() and (not known.any() or (given == places).sum() > (usable & known).sum() / 2):
                places, build = np.where(usable & ~known, given, places), build or outcome.file.build
        if not (places > origins).any():
            if self._exclusion or self._block_intervals is not None:
                raise InputError(
                    f"Neither the library nor {outcomes[0].file.name} has positions, so --exclude-region and --blocks "
                    "cannot be applied. Use summary statistics with positions, or import the weights with --bfile."
                )
            logger.info("Neither the library nor the outcome has positions, so each chromosome is one block.")
        return self._lay_out(places, build, "the outcome")

    def _lay_out(self, places: np.ndarray, known_build: str | None, whose: str) -> Layout:
        has_coordinates = self._block_intervals is not None or self._exclusion.has_coordinates
        build = build_of_regions(known_build, self._options.build, whose, has_coordinates=has_coordinates)
        edges = self.library.panel.chromosome_edges
        blocks, names = make_blocks(places, edges, self.library.block_starts, self._block_intervals)
        if not self._exclusion:
            return Layout(blocks, names, None)
        intervals = self._exclusion.intervals(build)
        excluded = within(places, intervals)
        logger.info("--exclude-region leaves out %s of the library's variants.", f"{np.count_nonzero(excluded):,}")
        # A variant of unknown position may lie in any region of its chromosome.
        origins = intervals >> POSITION_BITS << POSITION_BITS
        return Layout(
            blocks, names, excluded if self.library.panel.has_positions else excluded | within(places, origins)
        )
