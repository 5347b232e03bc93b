import logging

import numpy as np
import pytest
from bgen import BgenWriter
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
    path, sample = make_bgen(tmp_path / "data.bgen", CALLS, named=False), tmp_path / "data.sample"
    assert load(bgen=path, sample=write_sample(sample, "abcd")).people.row(3) == ("f", "d", None, None, 2)
    with pytest.raises(InputError, match="--sample"):
        load(bgen=path)
    with pytest.raises(InputError, match=r"lists 3 people, but .* holds 4"):
        load(bgen=path, sample=write_sample(sample, "abc"))
    with pytest.raises(InputError, match="another order"):
        load(bgen=make_bgen(tmp_path / "named.bgen", CALLS), sample=write_sample(sample, names(4)[::-1]))
    sample.write_text("ID_1 ID_2\nf a\nf b\nf c\nf d\n")
    with pytest.raises(InputError, match="column types"):
        load(bgen=path, sample=sample)


def test_reading_leaves_the_root_logger_alone(tmp_path, monkeypatch):
    path = make_bgen(tmp_path / "data.bgen", CALLS)
    monkeypatch.setattr(logging.root, "handlers", [])
    load(bgen=path)
    assert not logging.root.handlers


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
