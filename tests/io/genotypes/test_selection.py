import numpy as np
import polars as pl
import pytest
from genotype_files import NAN, load, make_bed, make_vcf, needs_plink2, plink2, random_calls, sites

from kinlocus import InputError
from kinlocus.io.genotypes import open_genotypes
from kinlocus.io.genotypes.selection import VariantFilter, find_variants
from kinlocus.kernels.packed import PeopleSubset, count_alleles
from kinlocus.options.genotypes import GenotypeOptions, VariantFilterOptions


def reasons(loaded, people=None, **limits):
    subset = PeopleSubset(range(loaded.people.height) if people is None else people, loaded.people.height)
    rules = VariantFilter(VariantFilterOptions(**{"mac": 0, **limits}))
    found = [rules.skip_reasons(block, count_alleles(block.genotypes, subset), subset) for block in loaded.blocks]
    return pl.concat(found).to_list()


def test_each_reason_and_its_boundary(tmp_path):
    rows = [
        [0] * 20,
        [1] * 20,
        [1] * 2,
        [1] * 3,
        [1] * 4,
        [NAN] * 2 + [1] * 6,
        [NAN] * 3 + [1] * 6,
        [2] * 10,
        [NAN] * 20,
    ]
    loaded = load(bfile=make_bed(tmp_path / "data", [row + [0] * (20 - len(row)) for row in rows]))
    expected = ["monomorphic", "monomorphic", "mac", "maf", None, None, "geno", "hwe", "geno"]
    assert reasons(loaded, mac=3, maf=0.1, geno=0.1, hwe=1e-3) == expected
    assert reasons(loaded, people=range(4, 20))[4:6] == ["monomorphic", None]


@pytest.mark.parametrize(
    ("chromosome", "position", "build", "males", "minor_count"),
    [
        ("X", 9_000_000, None, [2, 2], 3),
        ("X", 9_000_000, None, [2, 1], 2.5),
        ("XY", 9_000_000, None, [2, 2], 5),
        ("X", 2_750_000, "hg19", [2, 2], 3),
        ("X", 2_750_000, "hg38", [2, 2], 5),
        ("X", 2_750_000, None, [2, 2], 3),
        ("X", 2_750_000, None, [2, 1], 4),
        ("Y", 9_000_000, None, [2, 2], 2),
        ("MT", 900, None, [2, 2], 2.5),
    ],
)
def test_a_single_copy_counts_once(tmp_path, chromosome, position, build, males, minor_count):
    calls, sex = [[*males, 0, 0, 0, 0, 1, 0, 0, 0]], [1] * 6 + [2] * 4
    loaded = load(build=build, bfile=make_bed(tmp_path / "x", calls, [(chromosome, position, "v", "A", "G")], sex=sex))
    assert reasons(loaded, mac=minor_count, geno=0) + reasons(loaded, mac=minor_count + 0.1) == [None, "mac"]


def test_unknown_sex_on_x_is_reported_once_and_fails_nobody(tmp_path, caplog):
    variants = [("X", 9_000_000, name, "A", "G") for name in "ab"]
    assert reasons(load(1, bfile=make_bed(tmp_path / "x", [[0, 2] * 20] * 2, variants)), hwe=0.01) == [None, None]
    assert caplog.text.count("40 people have no known sex") == 1


@needs_plink2
@pytest.mark.parametrize("limit", [{"maf": 0.2}, {"mac": 14}, {"geno": 0.05}, {"hwe": 0.05}, {"hwe": 0.4}])
def test_filters_equal_plink2_on_the_people_analysed(tmp_path, limit):
    variants = [(name, at + 5_000_000, *rest) for c in ("1", "X", "XY", "Y", "MT") for name, at, *rest in sites(80, c)]
    calls, sex = random_calls(400, 90), np.tile([1, 2, 2, 1, 2], 18)
    for rows in (slice(80, 150), slice(240, 400)):  # the last ten on X keep their heterozygous males
        males = calls[rows][:, sex == 1]
        calls[rows, sex == 1] = np.where(males == 1, 2 * (np.arange(males.shape[1]) % 2), males)
    prefix, people = make_bed(tmp_path / "data", calls, variants, sex=sex), range(5, 85)
    (tmp_path / "keep").write_text("".join(f"0 p{person}\n" for person in people))
    ((name, value),) = limit.items()
    plink2("--bfile", prefix, "--keep", tmp_path / "keep", f"--{name}", value, "--write-snplist", "--out", prefix)
    loaded = load(50, bfile=prefix)
    kept = [row[2] for row, reason in zip(variants, reasons(loaded, people, **limit), strict=True) if reason != name]
    monomorphic = {row[2] for row, reason in zip(variants, reasons(loaded, people), strict=True) if reason}
    assert set(kept) - monomorphic == set(prefix.with_suffix(".snplist").read_text().split()) - monomorphic
    assert 0 < len(kept) < 400


@pytest.fixture
def source(tmp_path):
    variants = [row for chromosome in ("1", "2", "3", "22", "23") for row in sites(2, chromosome)]
    return open_genotypes(GenotypeOptions(bfile=make_bed(tmp_path / "data", random_calls(10, 5), variants)))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"chr": "chr2-3,X"}, "2_0 2_1 3_0 3_1 23_0 23_1"),
        ({"chr": ["22-X"], "exclude": ["rs22_0", "absent"]}, "22_1 23_0 23_1"),
        ({"chr": [1], "extract": ["rs1_1", "rs2_0"]}, "1_1"),
        ({"chr": "3", "exclude": []}, "3_0 3_1"),
    ],
)
def test_choosing_by_chromosome_and_id(source, options, expected):
    rules = VariantFilter(VariantFilterOptions(**options))
    early, late = (
        (part.load() for part in rules.parts(source, 3)),
        (block.filter(rules.wanted(block.variants)) for block in (part.load() for part in source.parts(3))),
    )
    pairs = list(zip(early, late, strict=True))
    assert [name[2:] for block, _ in pairs for name in block.variants["id"]] == expected.split()
    assert all(np.array_equal(first.genotypes, second.genotypes) for first, second in pairs)


@pytest.mark.parametrize(
    "options", [{"maf": 5}, {"mac": -1}, {"hwe": NAN}, {"chr": "5-2"}, {"chr": "1-"}, {"extract": []}]
)
def test_impossible_options(options):
    with pytest.raises(InputError, match=f"--{next(iter(options))}"):
        VariantFilter(VariantFilterOptions(**options))


def test_finding_variants_by_id(source, tmp_path):
    found = find_variants(source, ["rs22_1", "rs1_0"])
    assert found.variants["id"].to_list() == ["rs22_1", "rs1_0"]
    np.testing.assert_array_equal(found.genotypes, random_calls(10, 5)[[7, 0]])
    with pytest.raises(InputError, match="no variant with the ID rs9"):
        find_variants(source, ["rs1_0", "rs9"])
    ambiguous = open_genotypes(GenotypeOptions(vcf=make_vcf(tmp_path / "m.vcf", ["1 5 m A C,T GT 0/1 1/2"])))
    with pytest.raises(InputError, match="1:5:A:C and 1:5:A:T"):
        find_variants(ambiguous, ["m"])
