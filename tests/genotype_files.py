"""Small genotype files for tests, written without kinlocus, and a reader of whole sources."""

import shutil
import subprocess
from typing import NamedTuple

import numpy as np
import polars as pl
import pytest

from kinlocus.io.genotypes import open_genotypes
from kinlocus.kernels.packed import PeopleSubset, decode
from kinlocus.options.genotypes import GenotypeOptions

NAN = np.nan
needs_plink2 = pytest.mark.skipif(not shutil.which("plink2"), reason="plink2 is absent")


class Loaded(NamedTuple):
    people: pl.DataFrame
    variants: pl.DataFrame
    dosages: np.ndarray
    blocks: list


def load(size=7, build=None, wanted=None, **options):
    source = open_genotypes(GenotypeOptions(**options), build=build)
    blocks = [part.load() for part in source.parts(size, wanted)]
    everyone = PeopleSubset(range(source.people.height), source.people.height)
    dosages = np.concatenate([decode(block.genotypes, everyone) for block in blocks])
    return Loaded(source.people, pl.concat([block.variants for block in blocks]), dosages, blocks)


def plink2(*arguments):
    subprocess.run(
        ["plink2", "--threads", "1", "--memory", "640", *map(str, arguments)], check=True, capture_output=True
    )


def random_calls(variants, people, seed=0, missing=0.05):
    rng = np.random.default_rng(seed)
    calls = rng.binomial(2, rng.uniform(0.05, 0.95, (variants, 1)), (variants, people)).astype(np.float32)
    calls[rng.random(calls.shape) < missing] = NAN
    return calls


def sites(count, chromosome="1"):
    """Rows of chromosome, position, ID, effect allele and other allele."""
    return [(chromosome, 100 * (row + 1), f"rs{chromosome}_{row}", "A", "G") for row in range(count)]


def names(count):
    return [f"p{person}" for person in range(count)]


def make_bed(prefix, calls, variants=None, ids=None, sex=None):
    calls = np.asarray(calls, dtype=float)
    ids, sex = ids or names(calls.shape[1]), [0] * calls.shape[1] if sex is None else sex
    codes = np.select([calls == 2, calls == 1, calls == 0], [0, 2, 3], 1)
    codes = np.pad(codes, [(0, 0), (0, -calls.shape[1] % 4)]).reshape(len(calls), -1, 4)
    file = {ending: prefix.with_name(f"{prefix.name}.{ending}") for ending in ("bed", "bim", "fam")}
    file["bed"].write_bytes(b"\x6c\x1b\x01" + (codes @ [1, 4, 16, 64]).astype(np.uint8).tobytes())
    rows = variants or sites(len(calls))
    file["bim"].write_text("".join(f"{c}\t{name}\t0\t{at}\t{a1}\t{a2}\n" for c, at, name, a1, a2 in rows))
    file["fam"].write_text("".join(f"0 {name} 0 0 {code} -9\n" for name, code in zip(ids, sex, strict=True)))
    return prefix


def make_pgen(prefix, calls, variants=None, dosages=False):
    import pgenlib

    calls = np.nan_to_num(calls, nan=-9).astype(np.float32 if dosages else np.int8)
    path = f"{prefix}.pgen".encode()
    with pgenlib.PgenWriter(path, calls.shape[1], len(calls), False, dosage_present=dosages) as writer:
        (writer.append_dosages_batch if dosages else writer.append_biallelic_batch)(calls)
    describe_pgen(prefix, variants or sites(len(calls)), calls.shape[1])
    return prefix


def describe_pgen(prefix, variants, people):
    rows = "".join(f"{c}\t{at}\t{name}\t{ref}\t{alt}\tAC=1\n" for c, at, name, alt, ref in variants)
    prefix.with_suffix(".pvar").write_text("##fileformat=PVARv1.0\n#CHROM\tPOS\tID\tREF\tALT\tINFO\n" + rows)
    prefix.with_suffix(".psam").write_text("#IID\tSEX\n" + "".join(f"{name}\tNA\n" for name in names(people)))


def make_bgen(path, calls, variants=None, ids=None, **settings):
    from bgen import BgenWriter

    people = calls.shape[1]
    with BgenWriter(str(path), people, samples=names(people) if ids is None else ids, **settings) as writer:
        for row, (chromosome, at, name, alt, ref) in zip(calls, variants or sites(len(calls)), strict=True):
            probabilities = np.maximum(1 - np.abs(row[:, None].astype(float) - [0, 1, 2]), 0)
            writer.add_variant(name, name, chromosome, at, [ref, alt], probabilities, bit_depth=16)
    return path


def make_vcf(path, records, people=None):
    """Each record is "CHROM POS ID REF ALT FORMAT" and its calls, separated by spaces."""
    rows = [record.split() for record in records]
    header = ["##fileformat=VCFv4.2", *(f"##contig=<ID={name}>" for name in dict.fromkeys(row[0] for row in rows))]
    fields = [("GT", 1, "String"), ("DP", 1, "Integer"), ("DS", "A", "Float"), ("GP", "G", "Float")]
    header += [
        f'##FORMAT=<ID={name},Number={count},Type={kind},Description="a, IDX=9">' for name, count, kind in fields
    ]
    columns = ["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT"]
    table = [columns + names(people or len(rows[0]) - 6), *([*row[:5], ".", "PASS", ".", *row[5:]] for row in rows)]
    path.write_text("".join(line + "\n" for line in [*header, *map("\t".join, table)]))
    return path


def vcf_records(calls, variants=None):
    text = {0: "0/0", 1: "0|1", 2: "1/1"}
    return [
        f"{chromosome} {at} {name} {ref} {alt} GT " + " ".join(text.get(call, "./.") for call in row)
        for row, (chromosome, at, name, alt, ref) in zip(calls, variants or sites(len(calls)), strict=True)
    ]


def to_bcf(vcf, mode="wb"):
    import pysam

    path = vcf.with_suffix(".bcf")
    with pysam.VariantFile(vcf) as records, pysam.VariantFile(path, mode, header=records.header) as output:
        for record in records:
            output.write(record)
    return path
