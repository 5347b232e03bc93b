"""`kinlocus kinship`."""

import logging
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from kinlocus.errors import InputError
from kinlocus.io.genotypes import GenotypeSource, open_genotypes
from kinlocus.io.kinship.writer import gcta_ids, write_components, write_gcta, write_notes
from kinlocus.io.people import examples, select_people
from kinlocus.io.run_folder import RunFolder, open_run
from kinlocus.kernels.device import require_device
from kinlocus.kernels.symmetric import mirror_lower
from kinlocus.options.genotypes import GENOTYPE_SOURCES, VariantFilterOptions
from kinlocus.options.kinship import BuildKinshipOptions
from kinlocus.options.unused import warn_unused
from kinlocus.parallel import thread_count
from kinlocus.relatedness.dense import double_centre, grm_features, ibs_features, top_eigenvectors
from kinlocus.report.charts import Plots
from kinlocus.report.kinship import kinship_plots, write_kinship_report
from kinlocus.workflows.api.command import command
from kinlocus.workflows.api.result import Result
from kinlocus.workflows.kinship.building import MOST_PEOPLE_FOR_DENSE, KinshipVariants, build_sparse, sum_products
from kinlocus.workflows.kinship.relatives import list_relatives, without_ancestry
from kinlocus.workflows.kinship.sampling import VariantSampler
from kinlocus.workflows.model.relatedness import report_duplicates

logger = logging.getLogger(__name__)

PREFIX = "kinship"
_USUAL_COMPONENTS = 10
_FEWEST_PEOPLE_FOR_SPARSE = 20
_FEWEST_VARIANTS_FOR_ANCESTRY, _VARIANTS_FOR_THIRD_DEGREE = 1000, 16_384
_VARIANT_FILTERS = ("maf", "geno", "extract", "exclude", "chr")


@dataclass(frozen=True, repr=False)
class KinshipResult(Result):
    """It can be given to `gwas` as `grm`."""

    method: str
    people: pl.DataFrame
    relationship: Any
    """An array, or a SciPy csr_array from the sparse and pedigree methods, in the order of `people`."""
    facts: dict[str, Any]
    components: pl.DataFrame | None = None
    """FID, IID, PC1 and so on."""
    eigenvalues: np.ndarray = field(default_factory=lambda: np.empty(0))
    variant_counts: np.ndarray | None = None
    """The variants behind each entry of a dense matrix."""
    relatives: pl.DataFrame = field(default_factory=pl.DataFrame)
    """The pairs of third degree or closer."""
    prefix: Path | None = None
    failures: tuple[str, ...] = ()

    @property
    def scale(self) -> str:
        return "ibs" if self.method == "ibs" else "relationship"

    @property
    def removed_components(self) -> pl.DataFrame | None:
        """The components that the matrix no longer holds, and that a model therefore needs as covariates."""
        return self.components if self.method == "sparse" else None

    @property
    def plots(self) -> Plots:
        return kinship_plots(self.relatives, self.components)

    def _tables(self) -> dict[str, pl.DataFrame]:
        return {"relatives": self.relatives} | super()._tables()

    def summary(self) -> str:
        use = f" Use it with --grm {self.prefix}." if self.prefix else ""
        return (
            f"Kinship ({self.method}) of {self.people.height:,} people, with {self.relatives.height:,} pairs of third "
            f"degree or closer and {len(self.eigenvalues)} principal components.{use}"
        )


@command(BuildKinshipOptions)
def kinship(options: BuildKinshipOptions) -> KinshipResult:
    """Estimate kinship and principal components from genotypes, or kinship from a pedigree."""
    _check(options)
    require_device(options.device)
    has_genotypes = any(getattr(options, name) is not None for name in GENOTYPE_SOURCES)
    source = open_genotypes(options, build=options.build) if has_genotypes or options.pedigree is None else None
    with open_run("kinship", options, source.paths if source else []) as run:
        if source is None or options.pedigree is not None or options.method == "pedigree":
            result = _from_pedigree(options, source)
            comparable = result.relationship
        else:
            result, comparable = _from_genotypes(options, source)
        result.facts.update(report_duplicates(comparable, result.people["iid"]))
        relatives = list_relatives(result.people, result.relationship, comparable)
        result = replace(result, relatives=relatives, prefix=run.path and run.path / PREFIX)
        if run.path is not None:
            _write(run, result)
    return result


def _check(options: BuildKinshipOptions) -> None:
    from_pedigree = options.method == "pedigree" or options.pedigree is not None
    cutoff = options.sparse_cutoff
    for is_wrong, message in (
        (from_pedigree and options.method not in (None, "pedigree"), "--pedigree goes only with --method pedigree."),
        (from_pedigree and options.pca, "--pca needs genotypes. Choose another --method, or leave it out."),
        (from_pedigree and options.device == "gpu", "A pedigree's kinship is not built on a GPU. Leave out --device."),
        (
            cutoff is not None and (from_pedigree or options.method in ("grm", "ibs")),
            "--sparse-cutoff goes only with --method sparse.",
        ),
        (not 0 <= (options.pca or 0) <= 100, f"--pca is {options.pca}. Give a number from 0 to 100."),
        (cutoff is not None and not 0.01 <= cutoff < 1, f"--sparse-cutoff is {cutoff}. Give a number from 0.01 to 1."),
        (options.sparse_variants < 1000, f"--sparse-variants is {options.sparse_variants}. Give 1,000 or more."),
    ):
        if is_wrong:
            raise InputError(message)


def _from_pedigree(options: BuildKinshipOptions, source: GenotypeSource | None) -> KinshipResult:
    from kinlocus.io.pedigree import parent_indices, read_pedigree
    from kinlocus.relatedness.pedigree import pedigree_relationship

    warn_unused(options, (*_VARIANT_FILTERS, "sparse_variants"), "on a pedigree's kinship")
    if source is not None and options.pedigree is None:
        people, name = source.people, "The genotypes' sample file"
    else:
        people, name = read_pedigree(options.pedigree), "--pedigree"
    chosen = select_people(people, options.keep, options.remove)
    matrix = pedigree_relationship(parent_indices(people, name), chosen)
    return KinshipResult("pedigree", people[chosen], matrix, {"related_pairs": (matrix.nnz - len(chosen)) // 2})


def _from_genotypes(options: BuildKinshipOptions, source: GenotypeSource) -> tuple[KinshipResult, Any]:
    """The result, and the matrix to find relatives in."""
    chosen = select_people(source.people, options.keep, options.remove)
    people, threads = source.people[chosen], thread_count(options.threads)
    is_small = len(chosen) <= MOST_PEOPLE_FOR_DENSE and options.sparse_cutoff is None
    method = options.method or ("grm" if is_small else "sparse")
    if len(chosen) < (fewest := _FEWEST_PEOPLE_FOR_SPARSE if method == "sparse" else 2):
        raise InputError(f"--method {method} needs {fewest} or more people, and there are {len(chosen)}.")
    filters = {name: getattr(options, name) for name in _VARIANT_FILTERS}
    variants = KinshipVariants(source, chosen, VariantFilterOptions(mac=0, **filters), options.device)
    if method == "sparse":
        built = build_sparse(
            variants,
            chosen,
            threads,
            options.seed,
            most_variants=options.sparse_variants,
            components=options.pca,
            cutoff=options.sparse_cutoff,
        )
        components = _components(people, built.scores)
        return KinshipResult(method, people, built.matrix, built.facts, components, built.eigenvalues), built.matrix

    if len(chosen) >= _FEWEST_PEOPLE_FOR_SPARSE:
        most = min(options.sparse_variants, _VARIANTS_FOR_THIRD_DEGREE)
        variants.sampler = VariantSampler(variants.people, chosen, most, options.seed)
    matrix, counts, total = _dense(variants, method, threads)
    comparable, facts = double_centre(matrix) if method == "ibs" else matrix, {"variants": total}
    count = min(_USUAL_COMPONENTS if options.pca is None else options.pca, len(chosen) - 1)
    with threadpool_limits(threads):
        values, vectors = top_eigenvectors(comparable, count)
    if variants.sampler and total >= _FEWEST_VARIANTS_FOR_ANCESTRY:
        comparable, removed = without_ancestry(comparable, variants.sampler, options.seed, threads)
        facts["components_removed_for_relatives"] = removed
    return KinshipResult(method, people, matrix, facts, _components(people, vectors), values, counts), comparable


def _dense(variants: KinshipVariants, method: str, threads: int) -> tuple[np.ndarray, np.ndarray, int]:
    """As in GCTA and plink, a pair's entry is a mean over the variants at which both have a call."""
    sums = sum_products(variants, threads, ibs_features if method == "ibs" else grm_features, count_missing=True)
    variants.check_count(sums[""].variants if sums else 0, fewest=1)
    counts = sums[""].called_together()
    if len(uncalled := np.flatnonzero(counts.diagonal() == 0)):
        names = variants.source.people["iid"][variants.people.indices[uncalled]]
        raise InputError(f"{examples(names)} has no calls at the variants used. Leave them out with --remove.")
    matrix = mirror_lower(sums[""].total)
    np.divide(matrix, counts, out=matrix, where=counts > 0)
    if method == "ibs":
        matrix /= 4
        matrix += 0.5
    return matrix, counts, sums[""].variants


def _components(people: pl.DataFrame, scores: np.ndarray) -> pl.DataFrame | None:
    columns = {f"PC{number}": column.astype(np.float32) for number, column in enumerate(scores.T, 1)}
    return gcta_ids(people).with_columns(**columns) if columns else None


def _write(run: RunFolder, result: KinshipResult) -> None:
    if result.components is not None:
        write_components(run, PREFIX, result.components, result.eigenvalues)
    # Before the matrix, which must never be found without the note that it needs its components.
    ending = ".grm.bin" if isinstance(result.relationship, np.ndarray) else ".grm.sp"
    removed = 0 if result.removed_components is None else len(result.eigenvalues)
    write_notes(run, PREFIX, matrix=ending, method=result.method, scale=result.scale, components_removed=removed)
    write_gcta(run, PREFIX, result.people, result.relationship, result.variant_counts)
    run.write_table("relatives.tsv", result.relatives)
    run.record(kinship={"method": result.method, "people": result.people.height, **result.facts})
    write_kinship_report(run, result.method, result.people.height, result.facts, result.relatives, result.components)
