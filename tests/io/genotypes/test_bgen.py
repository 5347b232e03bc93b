from contextlib import suppress
from itertools import combinations_with_replacement

import numpy as np
import pytest
from bgen import BgenReader, BgenWriter
from genotype_files import NAN, load, make_bgen, names, random_calls

from kinlocus import InputError

CALLS = random_calls(30, 4)


def write_sample(path, ids):
    path.write_text("ID_1 ID_2 missing sex\n0 0 0 D\n" + "".join(f"f {name} 0 2\n" for name in ids))
    return path


@pytest.mark.parametrize(
    "settings", [{"compression": "zstd"}, {"compression": "zlib", "layout": 1}, {"compression": None}]
)
def test_dosages_follow_the_allele_that_is_named(tmp_path, settings):
    dosages = np.array([[0.25, 1.5, NAN, 2]])
    path = make_bgen(tmp_path / "data.bgen", dosages, **settings)
    for convention, allele, expected in [(None, "A", dosages), ("first", "A", dosages), ("last", "G", 2 - dosages)]:
        loaded = load(bgen=path, bgen_ref=convention)
        assert loaded.variants["effect_allele"].to_list() == [allele]
        np.testing.assert_allclose(loaded.dosages, expected, atol=1e-4)


def test_haploid_phased_and_multi_allelic(tmp_path):
    path = tmp_path / "data.bgen"
    with BgenWriter(str(path), 2, samples=names(2)) as writer:
        mixed = np.array([[0.2, 0.8, NAN], [0.2, 0.8, 0]])
        writer.add_variant("x", "x", "X", 9_000_000, ["A", "G"], mixed, ploidy=np.uint8([1, 2]))
        writer.add_variant("p", ".", "1", 1, ["A", "G"], np.array([[0, 1, 0.4, 0.6], [1, 0, 1, 0]]), phased=True)
        writer.add_variant("m", "m", "1", 2, ["A", "G", "T"], np.eye(6)[[3, 4]])
    first, last = load(bgen=path), load(bgen=path, bgen_ref="last")
    np.testing.assert_allclose(first.dosages, [[1.6, 0.8], [1.6, 0], [0, 1], [1, 1]], atol=0.005)
    np.testing.assert_allclose(last.dosages, [[0.4, 1.2], [0.4, 2], [1, 0], [0, 1]], atol=0.005)
    assert first.variants.select("id", "effect_allele").rows() == [("x", "G"), ("p", "G"), ("m", "G"), ("m", "T")]
    assert last.variants["effect_allele"].to_list() == ["A", "A", "A", "G"]
    assert first.blocks[0].sex.tolist() == [1, 2]


def test_people_come_from_the_sample_file(tmp_path):
    path, sample = make_bgen(tmp_path / "data.bgen", CALLS, ids=[]), tmp_path / "data.sample"
    assert load(bgen=path, sample=write_sample(sample, "abcd")).people.row(3) == ("f", "d", None, None, 2)
    with pytest.raises(InputError, match="--sample"):
        load(bgen=path)
    with pytest.raises(InputError, match=r"lists 3 people, but .* holds 4"):
        load(bgen=path, sample=write_sample(sample, "abc"))
    with pytest.raises(InputError, match="another order"):
        load(bgen=make_bgen(tmp_path / "named.bgen", CALLS), sample=write_sample(sample, names(4)[::-1]))
    sample.write_text("a\nb\nc\nd\n")  # SAIGE's
    assert load(bgen=path, sample=sample).people["iid"].to_list() == list("abcd")
    sample.write_text("ID_1 ID_2\nf a\nf b\nf c\nf d\n")
    with pytest.raises(InputError, match="column types"):
        load(bgen=path, sample=sample)


def test_every_truncation_is_an_error(tmp_path):
    content = make_bgen(tmp_path / "data.bgen", CALLS[:2]).read_bytes()
    for length in range(len(content)):
        (tmp_path / "cut.bgen").write_bytes(content[:length])
        with pytest.raises(InputError, match="truncated"):
            load(bgen=tmp_path / "cut.bgen")


def test_public_files_have_their_known_answers(shared_data):
    folder = shared_data / "genotypes"
    ours, answer = load(bgen=folder / "complex.8bits.bgen"), load(vcf=folder / "complex.vcf")
    assert ours.variants.drop("id").equals(answer.variants.drop("id"))
    np.testing.assert_allclose(ours.dosages, answer.dosages, atol=1e-6)
    haplotypes = np.loadtxt(folder / "haplotypes.haps", usecols=range(6, 14))
    np.testing.assert_array_equal(load(bgen=folder / "haplotypes.bgen").dosages, haplotypes.reshape(4, 4, 2).sum(2))
    coarse, fine = (
        load(100, bgen=folder / f"example.{bits}.bgen", sample=folder / "example.sample")
        for bits in ("8bits", "16bits.zstd")
    )
    np.testing.assert_allclose(coarse.dosages, fine.dosages, atol=0.01)


@pytest.mark.parametrize("bits", [1, 3, 8, 10, 16, 23, 32])
@pytest.mark.parametrize("phased", [False, True])
def test_any_depth_ploidy_and_alleles_agree_with_the_bgen_library(tmp_path, bits, phased):
    rng, path = np.random.default_rng(bits), tmp_path / "data.bgen"
    kinds = [(2, [2] * 9), (2, [1, 2, 3] * 3), (3, [2] * 9), (4, [3, 1, 2] * 3)]

    def genotypes(alleles, ploidy):
        if phased:
            return [(allele,) for allele in range(alleles)] * ploidy
        return sorted(combinations_with_replacement(range(alleles), ploidy), key=lambda calls: calls[::-1])

    with BgenWriter(str(path), 9, samples=names(9)) as writer:
        for alleles, ploidies in kinds:
            table = np.full((9, len(genotypes(alleles, max(ploidies)))), NAN)
            for row, ploidy in zip(table[:-1], ploidies, strict=False):
                count, sets = len(genotypes(alleles, ploidy)), ploidy if phased else 1
                row[:count] = rng.dirichlet(np.ones(count // sets), sets).ravel()
            writer.add_variant("v", "v", "1", 1, list("ACGT"[:alleles]), table, np.uint8(ploidies), phased, bits)
    expected = [
        [
            2 / ploidy * sum(calls.count(allele) * p for calls, p in zip(genotypes(alleles, ploidy), row, strict=False))
            for row, ploidy in zip(record.probabilities, ploidies, strict=True)
        ]
        for record, (alleles, ploidies) in zip(BgenReader(str(path)), kinds, strict=True)
        for allele in range(1, alleles)
    ]
    np.testing.assert_allclose(load(bgen=path).dosages, expected, atol=1e-5)


@pytest.mark.parametrize("settings", [{"compression": "zlib"}, {"compression": "zlib", "layout": 1}])
def test_no_changed_byte_changes_a_dosage_under_zlib(tmp_path, settings):
    dosages = np.random.default_rng(0).uniform(0, 2, (1, 30))
    content = (path := make_bgen(tmp_path / "data.bgen", dosages, **settings)).read_bytes()
    whole = load(bgen=path).dosages
    for at in range(len(content)):
        path.write_bytes(content[:at] + bytes([content[at] ^ 1 << at % 8]) + content[at + 1 :])
        with suppress(InputError):
            np.testing.assert_array_equal(load(bgen=path).dosages, whole)


def test_files_joined_with_cat_and_impossible_probabilities(tmp_path):
    content = (path := make_bgen(tmp_path / "data.bgen", np.ones((2, 4)), compression=None)).read_bytes()
    for damaged, message in [(content * 2, "joined with cat"), (content[:-4] + b"\xff" * 4, "genotypes of rs1_1")]:
        path.write_bytes(damaged)
        with pytest.raises(InputError, match=message):
            load(bgen=path)


def test_a_sample_file_may_rename_people_but_not_move_them(tmp_path):
    path, ids = make_bgen(tmp_path / "data.bgen", random_calls(2, 20)), ["-1", *names(20)[1:]]
    assert load(bgen=path, sample=write_sample(tmp_path / "s", ids)).people["iid"].to_list() == ids
    with pytest.raises(InputError, match="another order"):
        load(bgen=path, sample=write_sample(tmp_path / "s", sorted(ids)))


def test_each_file_may_have_its_own_sample_file(tmp_path):
    paths = [
        make_bgen(tmp_path / "1.bgen", CALLS),
        make_bgen(tmp_path / "2.bgen", CALLS[:, ::-1], ids=names(4)[::-1]),
    ]
    samples = [write_sample(tmp_path / "1.sample", "abcd"), write_sample(tmp_path / "2.sample", "dcba")]
    np.testing.assert_array_equal(load(bgen=paths, sample=samples).dosages, np.vstack([CALLS, CALLS]))
    with pytest.raises(InputError, match="a file for each"):
        load(bgen=paths, sample=samples[0])
    with pytest.raises(InputError, match="2 files for 1"):
        load(bgen=paths[0], sample=samples)
