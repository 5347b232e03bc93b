"""Time kinlocus's genotype readers beside a bare loop over each format's usual library, and plink2's import.

python benchmarks/readers.py FOLDER

Needs plink2. Prints microseconds of wall time a variant, on all cores, with the file in the page cache. plink2 is
timed as a whole process, and kinlocus for one pass over an open source.
"""

import sys
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from pathlib import Path

import bgen
import cyvcf2
import numpy as np
import pgenlib
from measure import timed

import kinlocus
from kinlocus.io.genotypes import GenotypeSource, open_genotypes
from kinlocus.options.genotypes import GenotypeOptions
from kinlocus.parallel import ordered_map, thread_count

SIZES = [(570, 100_000, 4096), (20_000, 3_000, 1024)]  # people, variants, variants a block


def read_with_kinlocus(source: GenotypeSource, size: int) -> None:
    deque(ordered_map(lambda part: part.load(), source.parts(size), thread_count(None)), maxlen=0)


def loop_over_pgen(path: Path) -> None:
    with pgenlib.PgenReader(bytes(path)) as reader:
        count, calls = reader.get_variant_ct(), np.empty((100, reader.get_raw_sample_ct()), dtype=np.int8)
        for first in range(0, count, len(calls)):
            reader.read_range(first, min(first + len(calls), count), calls)


def loop_over_vcf(path: Path) -> None:
    deque((record.gt_types for record in cyvcf2.VCF(path)), maxlen=0)


def loop_over_vcf_dosages(path: Path) -> None:
    deque((record.format("DS") for record in cyvcf2.VCF(path)), maxlen=0)


def loop_over_bgen(path: Path) -> None:
    deque(((one.chrom, one.pos, one.rsid, one.alleles, one.alt_dosage) for one in bgen.BgenReader(path)), maxlen=0)


# file, kinlocus's option, the bare loop, plink2's arguments to write the file, and to import it
FORMATS = [
    ("cohort.bed", "bfile", None, "", ""),
    ("calls.pgen", "pfile", loop_over_pgen, "--make-pgen", ""),
    ("calls.vcf.gz", "vcf", loop_over_vcf, "--export vcf bgz", "--vcf {}"),
    ("dosages.vcf.gz", "vcf", loop_over_vcf_dosages, "--export vcf bgz vcf-dosage=DS-force", "--vcf {} dosage=DS"),
    ("calls.bcf", "vcf", loop_over_vcf, "--export bcf", "--bcf {}"),
    ("dosages.bcf", "vcf", loop_over_vcf_dosages, "--export bcf vcf-dosage=DS-force", "--bcf {} dosage=DS"),
    ("calls.bgen", "bgen", loop_over_bgen, "--export bgen-1.2 bits=8 ref-first", "--bgen {} ref-first"),
]


def seconds(function: Callable[[], object]) -> float:
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def main(folder: Path) -> None:
    print("people\tfile\tkinlocus\tlibrary\tplink2")
    for people, variants, size in SIZES:
        data = folder / f"readers-{people}"
        kinlocus.simulate_cohort(people=people, variants=variants, out=data)
        for name, option, loop, export, convert in FORMATS:
            path = data / name
            if not path.exists():
                timed(["plink2", "--bfile", data / "cohort", *export.split(), "--out", data / name.partition(".")[0]])
            source = open_genotypes(GenotypeOptions(**{option: path}))
            words = [word.format(path) for word in convert.split()]
            times = [
                min(seconds(partial(read_with_kinlocus, source, size)) for _ in range(2)),  # the first compiles
                seconds(partial(loop, path)) if loop else None,
                timed(["plink2", *words, "--out", data / "imported"]).wall if convert else None,
            ]
            print(people, name, *(f"{value / variants * 1e6:.1f}" if value else "" for value in times), sep="\t")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
