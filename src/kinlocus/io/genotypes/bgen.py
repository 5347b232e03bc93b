"""BGEN files. One thread finds the records, and any decodes them."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from kinlocus.errors import InputError
from kinlocus.io.genotypes.bgen_records import BgenFile, Record
from kinlocus.io.genotypes.genome import (
    VARIANT_SCHEMA,
    Genome,
    dosage_block_size,
    make_block,
    sex_from_ploidy,
    split_alleles,
)
from kinlocus.io.genotypes.samples import people_table, read_sample
from kinlocus.io.genotypes.source import Block, Deferred, Part, Wanted
from kinlocus.kernels.bgen_probabilities import MOST_COPIES, ploidies_of, read_layout_1, read_layout_2
from kinlocus.kernels.packed import compact

_SHARE_OF_THE_SAME_IDS = 0.9


class BgenSource:
    def __init__(self, path: Path, sample: Path | None, genome: Genome, ref_is_last: bool) -> None:
        self.paths = [path] if sample is None else [path, sample]
        self.file, self._genome, self._ref_is_last = BgenFile(path), genome, ref_is_last
        self.variant_count: int = self.file.variant_count
        if not self.variant_count:
            raise InputError(f"{path} holds no variants.")
        if sample is not None:
            self.people = read_sample(sample)
            self._check_sample(sample)
        elif self.file.ids is not None:
            self.people = people_table(path, {"iid": self.file.ids})
        else:
            raise InputError(f"{path} does not name its people. Give its .sample file with --sample.")

    def parts(self, size: int, wanted: Wanted | None = None) -> Iterator[Part]:
        chunks = self.file.chunks(dosage_block_size(size, self.people.height))
        return (Deferred(self._load, records, wanted) for records in chunks)

    def _check_sample(self, sample: Path) -> None:
        """It may rename the people, but not move them."""
        if self.people.height != self.file.person_count:
            raise InputError(
                f"{sample} lists {self.people.height:,} people, but {self.file.path} holds {self.file.person_count:,}. "
                "Give the .sample file that was made for it."
            )
        if self.file.ids is None:
            return
        inside, most = pl.Series(self.file.ids, dtype=pl.String), _SHARE_OF_THE_SAME_IDS * len(self.file.ids)
        forms = self.people.select("iid", "fid", both=pl.concat_str("fid", "iid", separator="_", ignore_nulls=True))
        shared = [(ids, ids.is_in(inside.implode()).fill_null(False)) for ids in forms]
        moved = [(ids != inside).filter(found).any() for ids, found in shared if found.sum() >= most]
        if moved and all(moved):
            raise InputError(
                f"{sample} lists the people of {self.file.path} in another order than the file itself does. Restore "
                "the order, or leave out --sample."
            )

    def _load(self, records: list[Record], wanted: Wanted | None) -> Block:
        variants, origins = split_alleles(self._genome.label(self._sites(records), self.file.path))
        sex = self.people["sex"].to_numpy()
        haploid, scratch = np.zeros(len(sex), dtype=np.bool_), np.empty(MOST_COPIES, dtype=np.int64)

        def read(flags: np.ndarray) -> np.ndarray:
            dosages = np.empty((int(flags.sum()), len(sex)), dtype=np.float32)
            rows = zip(dosages, origins[flags].tolist(), (variants["chromosome"] == "X").filter(flags), strict=True)
            with self.file.probabilities() as probabilities_of:
                for row, (site, alternate, alternates), on_x in rows:
                    data = np.frombuffer(probabilities_of(records[site]), dtype=np.uint8)
                    allele = alternate - self._ref_is_last
                    if self.file.layout == 1:
                        is_sound = read_layout_1(data, allele, row)
                    elif (is_sound := read_layout_2(data, allele, alternates + 1, scratch, row)) and on_x:
                        haploid[ploidies_of(data, len(sex)) == 1] = True
                    if not is_sound:
                        raise self.file.damage_in(records[site])
            return compact(dosages)

        block = make_block(variants, read, sex, wanted)
        return Block(block.variants, block.genotypes, sex_from_ploidy(sex, haploid))

    def _sites(self, records: list[Record]) -> pl.DataFrame:
        ref, alts = (-1, slice(None, -1)) if self._ref_is_last else (0, slice(1, None))
        chromosomes, positions, ids, alleles, *_ = zip(*records, strict=True)
        if "," in "".join(map("".join, alleles)) or min(map(len, alleles)) < 2:
            raise InputError(
                f"{self.file.path} has a variant with one allele, or with a comma in an allele. Remove it."
            )
        effect, other = [",".join(site[alts]) for site in alleles], [site[ref] for site in alleles]
        return pl.DataFrame([chromosomes, positions, ids, effect, other], schema=VARIANT_SCHEMA, orient="col")


def check_shared_sample(sources: list[BgenSource]) -> None:
    """One .sample file names the people of several files only if those have them in one order."""
    named = [source.file for source in sources if source.file.ids is not None]
    for file in named[1:]:
        if file.ids != named[0].ids:
            raise InputError(
                f"{named[0].path} and {file.path} name other people, or the same in another order, so one .sample file "
                "cannot describe both. Give --sample a file for each."
            )
