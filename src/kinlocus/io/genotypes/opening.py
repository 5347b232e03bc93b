"""From options to a genotype source."""

import logging
from collections.abc import Sequence
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from kinlocus.errors import InputError
from kinlocus.io.genotypes.bed import BedSource
from kinlocus.io.genotypes.genome import Genome
from kinlocus.io.genotypes.memory import MemorySource
from kinlocus.io.genotypes.samples import sex_codes, unread_sexes
from kinlocus.io.genotypes.several import SeveralFiles
from kinlocus.io.genotypes.source import GenotypeSource
from kinlocus.io.people import open_people_file
from kinlocus.options.builds import normalise_build
from kinlocus.options.common import as_path, as_paths, flag_of
from kinlocus.options.genotypes import GENOTYPE_FILES, GenotypeOptions

logger = logging.getLogger(__name__)

_SETS = {"bfile": ((".bed",), (".bim",), (".fam",)), "pfile": ((".pgen",), (".pvar", ".pvar.zst"), (".psam",))}
_FLAG_OF_ENDING = {".bed": "bfile", ".pgen": "pfile", ".bgen": "bgen"} | dict.fromkeys(
    [".vcf", ".vcf.gz", ".bcf"], "vcf"
)
_MOST_AUTOSOMES = 95  # as in plink


def open_genotypes(options: GenotypeOptions, *, build: str | None = None) -> GenotypeSource:
    """Open the genotypes that the options name, and check all that can be checked without decoding them."""
    kind = _kind(options)
    genome = Genome(normalise_build(build) if build else None, options.autosome_num)
    sources: list[Any]
    if kind == "genotypes":
        sources = [MemorySource(options.genotypes, genome)]
    else:
        file_sets = [_files(kind, path) for path in as_paths(getattr(options, kind))]
        _refuse_repeats(kind, [files[0] for files in file_sets])
        sources = _open(kind, file_sets, options, genome)
    if options.update_sex is not None:
        for source in sources:
            source.people = _with_sex(source.people, as_path(options.update_sex))
    return sources[0] if len(sources) == 1 else SeveralFiles(sources)


def _kind(options: GenotypeOptions) -> str:
    kinds = [kind for kind in GENOTYPE_FILES if as_paths(getattr(options, kind))]
    kinds += [] if options.genotypes is None else ["genotypes"]
    if len(kinds) != 1:
        problem = f"Both --{kinds[0]} and --{kinds[1]} are given" if kinds else "No genotypes are given"
        raise InputError(f"{problem}. Use one of --bfile, --pfile, --vcf and --bgen.")
    for name, kind in (("sample", "bgen"), ("bgen_ref", "bgen"), ("vcf_field", "vcf")):
        if getattr(options, name) is not None and kind not in kinds:
            raise InputError(f"{flag_of(name)} applies only to --{kind}. Leave it out.")
    if not 1 <= options.autosome_num <= _MOST_AUTOSOMES:
        raise InputError(f"--autosome-num is {options.autosome_num}. Give a number from 1 to {_MOST_AUTOSOMES}.")
    return kinds[0]


def _open(kind: str, file_sets: list[list[Path]], options: GenotypeOptions, genome: Genome) -> list[Any]:
    """Each format's library loads only when it is needed."""
    if kind == "bfile":
        return [BedSource(bed, bim, fam, genome) for bed, bim, fam in file_sets]
    if kind == "pfile":
        from kinlocus.io.genotypes.pgen import PgenSource

        return [PgenSource(pgen, pvar, psam, genome) for pgen, pvar, psam in file_sets]
    paths = [path for (path,) in file_sets]
    if kind == "vcf":
        from kinlocus.io.genotypes.vcf import VcfSource

        return [VcfSource(path, genome, options.vcf_field) for path in paths]
    return _open_bgen(paths, options, genome)


def _open_bgen(paths: list[Path], options: GenotypeOptions, genome: Genome) -> list[Any]:
    from kinlocus.io.genotypes.bgen import BgenSource, check_shared_sample

    samples = [_existing("sample", [path]) for path in as_paths(options.sample)]
    if len(samples) not in (0, 1, len(paths)):
        raise InputError(f"--sample has {len(samples)} files for {len(paths)} of --bgen. Give one, or one for each.")
    if options.bgen_ref is None:
        logger.info("BGEN does not mark REF, so the first allele is taken for it. --bgen-ref last takes the other.")
    pairs = zip(paths, cycle(samples or [None]))
    sources = [BgenSource(path, sample, genome, ref_is_last=options.bgen_ref == "last") for path, sample in pairs]
    if len(samples) == 1:
        check_shared_sample(sources)
    return sources


def _files(kind: str, given: Path) -> list[Path]:
    """A prefix may hold dots, and any file of a set stands for its prefix."""
    for ending, flag in _FLAG_OF_ENDING.items():
        if flag != kind and given.name.endswith(ending) and given.is_file() and not _is_prefix(kind, given):
            raise InputError(f"--{kind} names {given}, which is a {ending} file. Use --{flag}.")
    if kind not in _SETS:
        return [_existing(kind, [given])]
    prefix = str(given)
    if not _is_prefix(kind, given):
        endings = (ending for choices in _SETS[kind] for ending in choices)
        prefix = next((prefix.removesuffix(ending) for ending in endings if prefix.endswith(ending)), prefix)
    return [_existing(kind, [Path(prefix + ending) for ending in choices]) for choices in _SETS[kind]]


def _is_prefix(kind: str, given: Path) -> bool:
    return kind in _SETS and Path(f"{given}{_SETS[kind][0][0]}").exists()


def _existing(flag: str, choices: Sequence[Path]) -> Path:
    for path in choices:
        if path.is_file():
            return path
    if choices[0].exists():
        raise InputError(f"--{flag}: {choices[0]} is a folder or a pipe. Name a file, since it is read more than once.")
    fix = f"Decompress {choices[0]}.gz" if Path(f"{choices[0]}.gz").exists() and flag != "vcf" else "Check the path"
    raise InputError(f"--{flag}: {choices[0]}: no such file. {fix}.")


def _refuse_repeats(flag: str, paths: list[Path]) -> None:
    seen = set()
    for path in paths:
        if path.resolve() in seen:
            raise InputError(f"--{flag} names {path} twice. List each file once.")
        seen.add(path.resolve())


def _with_sex(people: pl.DataFrame, source: Any) -> pl.DataFrame:
    file = open_people_file(source, people, name="--update-sex", expected=["sex"], stem="column")
    lone_column = file.data_columns if len(file.data_columns) == 1 and not file.file.has_header else []
    column = file.file.require("sex", *lone_column)
    listed = file.read([column], people)
    listed.check(people)
    written = listed.table.text(column)
    codes = sex_codes(written)
    if len(unread := unread_sexes(written)):
        raise listed.table.error(column, unread[0], "is not a sex. Write 1 or M, 2 or F, or 0 if unknown.")
    if (written == "0").any() and not (codes == 2).any():
        raise listed.table.error(
            column, (written == "0").arg_true()[0], "suggests 0/1 codes. Write 1 for male, 2 for female."
        )
    stated = listed.by_person(codes.to_numpy())
    return people.with_columns(sex=np.where(np.isnan(stated), people["sex"].to_numpy(), stated).astype(np.int8))
