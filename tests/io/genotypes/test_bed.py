import re

import numpy as np
import pytest
from genotype_files import NAN, load, make_bed, random_calls, sites
from hypothesis import given
from hypothesis import strategies as st

from kinlocus import InputError
from kinlocus.io.genotypes import open_genotypes
from kinlocus.io.genotypes.bed import write_bed
from kinlocus.options.genotypes import GenotypeOptions

CALLS = random_calls(120, 10)


@pytest.fixture
def prefix(tmp_path):
    return make_bed(tmp_path / "data", CALLS)


def rewrite(path, change):
    path.write_bytes(change(path.read_bytes()))


@given(st.integers(1, 30), st.integers(1, 20), st.integers(1, 40))
def test_any_shape_is_read_and_written_back_exactly(tmp_path_factory, variants, people, size):
    folder, calls = tmp_path_factory.mktemp("bed"), random_calls(variants, people)
    loaded = load(size, bfile=make_bed(folder / "in", calls))
    np.testing.assert_array_equal(loaded.dosages, calls)
    assert loaded.variants.drop("diploid").rows() == sites(variants)
    assert write_bed(folder / "out", loaded.people, loaded.blocks) == variants
    for ending in ("bed", "bim"):
        assert (folder / f"out.{ending}").read_bytes() == (folder / f"in.{ending}").read_bytes()


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace(b"\t", b" "),
        lambda text: text.replace(b" ", b"\t"),
        lambda text: text.replace(b"\n", b"\r\n"),
        lambda text: b"\xef\xbb\xbf" + text,
        lambda text: text.rstrip(),
        lambda text: re.sub(rb"\b([a-zA-Z]\w*)", rb'"\1"', text),
        lambda text: text + b"\n\n",
        lambda text: b"\n" + text.replace(b"\n", b"\n \r\n", 3),
        lambda text: b"  " + text.replace(b"\t", b"   ").replace(b"\n", b" \n  "),
        lambda text: text.replace(b"\n", b"\t\n"),
        lambda text: text.replace(b"\t1000\t", b"\t1e+03\t"),
        lambda text: text.replace(b"\t0\t", b"\t"),
        lambda text: text.replace(b"-9\n", b"0.22 NA 1\n"),
    ],
)
def test_text_as_people_save_it_gives_the_clean_result(prefix, change):
    clean = load(bfile=prefix)
    for ending in (".bim", ".fam"):
        rewrite(prefix.with_suffix(ending), change)
    loaded = load(bfile=prefix)
    assert loaded.variants.equals(clean.variants) and loaded.people.equals(clean.people)
    np.testing.assert_array_equal(loaded.dosages, CALLS)


@pytest.mark.parametrize(
    ("ending", "change", "message"),
    [
        (".bed", lambda data: data[:-1], "truncated"),
        (".bed", lambda data: data[:-3], "truncated"),
        (".bed", lambda data: b"", "does not start"),
        (".bed", lambda data: data[:2] + b"\0" + data[3:], "person-major"),
        (".bim", lambda text: text.partition(b"\n")[2], "119 variants"),
        (".bim", lambda text: text + b"1\tx\t0\t5\tA\tC\n", "121 variants"),
        (".bim", lambda text: text.replace(b"\tG\n", b"\n"), "line 1: 5 columns"),
        (".bim", lambda text: b"", "no variants"),
        (".bim", lambda text: text[:-3], "line 120: 5 columns"),
        (".bim", lambda text: text.replace(b"\t300\t", b"\t3oo\t"), "line 3: the position is '3oo'"),
        (".bim", lambda text: text.replace(b"rs1_2\t", b"rs 2\t"), "line 3: 7 columns"),
        (".bim", lambda text: text.replace(b"rs1_2\t", b"\xe9\t"), "line 3: this is not UTF-8"),
        (".fam", lambda text: text.partition(b"\n")[2], "more people than the 9"),
        (".fam", lambda text: b"FID IID PAT MAT SEX PHENO\n" + text, "fewer people than the 11"),
        (".fam", lambda text: text.replace(b"p3", b"p2"), "'0 p2' more than once"),
        (".fam", lambda text: text.replace(b"p3 0 0 0", b"p3"), "line 4: 3 columns"),
        (".fam", lambda text: b"", "no people"),
    ],
)
def test_damage_is_refused_on_opening(prefix, ending, change, message):
    rewrite(prefix.with_suffix(ending), change)
    with pytest.raises(InputError, match=message):
        open_genotypes(GenotypeOptions(bfile=prefix))


def test_a_blank_line_in_place_of_a_variant_is_refused(prefix):
    rewrite(prefix.with_suffix(".bim"), lambda text: b"\n" + text.partition(b"\n")[2])
    with pytest.raises(InputError, match="119 variants"):
        load(bfile=prefix)


def test_odd_variants_and_ids_pass_unchanged(tmp_path):
    variants = [("2", 0, "007", "A", "A"), ("1", -9, "NA", "0", "T"), ("scaffold_9", 5, "#a", "T", "<DEL>")]
    loaded = load(bfile=make_bed(tmp_path / "odd", random_calls(3, 2), variants, ids=["007", "NA"]))
    assert loaded.variants.drop("diploid").rows() == variants
    assert loaded.people["iid"].to_list() == ["007", "NA"]


def test_a_space_in_a_tab_separated_id_does_not_shift_the_columns(tmp_path):
    prefix = make_bed(tmp_path / "two", [[0, 1]])
    prefix.with_suffix(".fam").write_text("f\tAnn Lee\t0\t0\t2\t-9\nf\tb\t0\tAnn\t1\t-9\n")
    assert load(bfile=prefix).people.rows() == [("f", "Ann Lee", None, None, 2), ("f", "b", None, "Ann", 1)]


def test_other_species_are_not_read_as_human(tmp_path):
    variants = [(name, 5_000_000, name, "A", "C") for name in ("23", "26", "29", "30")]
    prefix = make_bed(tmp_path / "cattle", random_calls(4, 4), variants)
    with pytest.raises(InputError, match=r"chromosome 29.*--autosome-num"):
        load(bfile=prefix)
    assert load(bfile=prefix, autosome_num=29).variants["chromosome"].to_list() == ["23", "26", "29", "X"]
    with pytest.raises(InputError, match="too far for MT"):
        load(bfile=make_bed(tmp_path / "sheep", random_calls(2, 4), variants[:2]))


def test_sex_chromosomes(tmp_path, caplog):
    caplog.set_level("INFO", "kinlocus")
    variants = [(name, 5_000_000, name, "A", "C") for name in ("23", "25", "XY", "24", "chrM")]
    loaded = load(bfile=make_bed(tmp_path / "sex", [[2, 1, 2]] * 5, variants, sex=[1, 2, 7]))
    expected = [("X", False), ("X", True), ("X", True), ("Y", False), ("MT", False)]
    assert loaded.variants.select("chromosome", "diploid").rows() == expected
    np.testing.assert_array_equal(loaded.dosages[:, 1], [1, 1, 1, NAN, 1])
    assert (loaded.dosages[:, ::2] == 2).all()
    assert caplog.text.count("Chromosome 23 is read as X") == 1 and "p2 has '7'" in caplog.text
