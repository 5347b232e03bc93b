import genotype_files as files
import numpy as np
import pandas as pd
import pytest
from genotype_files import load, make_bed, names, random_calls, sites

from kinlocus import InputError
from kinlocus.io.genotypes import open_genotypes
from kinlocus.options.genotypes import GenotypeOptions
from kinlocus.parallel import ordered_map

CALLS = random_calls(24, 11)
SITES = sites(10, "chr2") + sites(10, "10") + sites(4, "X")
TABLE = pd.DataFrame(SITES, columns=["CHROM", "POS", "ID", "ALT", "REF"])


@pytest.fixture(scope="module")
def formats(tmp_path_factory):
    folder = tmp_path_factory.mktemp("formats")
    vcf = files.make_vcf(folder / "data.vcf", files.vcf_records(CALLS, SITES))
    return {
        "bed": {"bfile": make_bed(folder / "data", CALLS, SITES)},
        "pgen": {"pfile": files.make_pgen(folder / "data", CALLS, SITES)},
        "vcf": {"vcf": vcf},
        "bcf": {"vcf": files.to_bcf(vcf)},
        "bgen": {"bgen": files.make_bgen(folder / "data.bgen", CALLS, SITES)},
        "memory": {"genotypes": (CALLS.T, names(11), TABLE)},
    }


@pytest.mark.parametrize("name", ["bed", "pgen", "vcf", "bcf", "bgen", "memory"])
def test_every_format_gives_the_same_blocks(formats, name):
    expected = load(**formats["bed"])
    np.testing.assert_array_equal(expected.dosages, CALLS)
    source = open_genotypes(GenotypeOptions(**formats[name]))
    assert source.people["iid"].to_list() == names(11)
    for _ in range(2):
        blocks = ordered_map(lambda part: part.load(), source.parts(7), threads=3)
        for ours, theirs in zip(blocks, expected.blocks, strict=True):
            assert ours.variants.equals(theirs.variants)
            np.testing.assert_array_equal(ours.genotypes, theirs.genotypes, strict=True)
    some = load(**formats[name], wanted=lambda variants: variants["position"].is_in([200, 400]).to_numpy())
    np.testing.assert_array_equal(some.dosages, CALLS[[1, 3, 11, 13, 21, 23]])


def test_one_public_data_set_in_three_formats(shared_data):
    prefix = shared_data / "genotypes" / "regenie" / "example"
    expected = load(400, bfile=prefix)
    bgen = {"bgen": prefix.with_suffix(".bgen"), "bgen_ref": "last"}
    for loaded in (load(400, pfile=prefix), load(400, **bgen)):
        assert loaded.variants.equals(expected.variants)
        np.testing.assert_array_equal(loaded.dosages, expected.dosages)


def test_prefixes_with_dots_and_whole_file_names(tmp_path):
    make_bed(tmp_path / "study.v1.2", CALLS)
    for name in ("study.v1.2", "study.v1.2.bed", "study.v1.2.fam"):
        assert load(bfile=str(tmp_path / name)).variants.height == 24


def test_several_files_are_aligned_by_id(tmp_path):
    order = np.random.default_rng(0).permutation(11)
    first = make_bed(tmp_path / "a", CALLS[:10], SITES[:10])
    second = make_bed(tmp_path / "b", CALLS[10:, order], SITES[10:], ids=[f"p{person}" for person in order])
    np.testing.assert_array_equal(load(bfile=[first, second]).dosages, CALLS)
    fewer = make_bed(tmp_path / "c", CALLS[:, :10])
    for pair in ([first, fewer], [fewer, first]):
        with pytest.raises(InputError, match=r"c\.bed lacks 1 of the people in .*a\.bed \(p10\)"):
            load(bfile=pair)


def test_mistaken_options(formats, tmp_path):
    prefix, vcf = formats["bed"]["bfile"], formats["vcf"]["vcf"]
    for options, message in [
        ({}, "No genotypes"),
        ({"bfile": prefix, "vcf": vcf}, "Both --bfile and --vcf"),
        ({"bfile": [prefix, f"{prefix}.bed"]}, "twice"),
        ({"bfile": tmp_path / "absent"}, r"absent\.bed: no such file"),
        ({"bfile": vcf}, "Use --vcf"),
        ({"vcf": tmp_path}, "folder"),
        ({"vcf": f"{prefix}.bim"}, "not a VCF"),
        ({"bgen": f"{prefix}.bim"}, "not a BGEN"),
        ({"bfile": prefix, "sample": vcf}, "only to --bgen"),
        ({"genotypes": ([[1, 2], [1]], names(2), TABLE)}, "a matrix of numbers"),
        ({"genotypes": CALLS}, "dosages, people, variants"),
        ({"genotypes": (CALLS, names(11), TABLE)}, "11 rows of people by 24 columns"),
        ({"genotypes": (np.nan_to_num(CALLS.T, nan=-9), names(11), TABLE)}, "is -9. Give values from 0 to 2"),
        ({"genotypes": (CALLS.T, names(11), TABLE.drop(columns="ALT"))}, "effect_allele"),
    ]:
        with pytest.raises(InputError, match=message):
            load(**options)


def test_masked_integers_in_memory():
    masked = np.ma.masked_equal(np.nan_to_num(CALLS.T, nan=-1).astype(np.int8), -1)
    loaded = load(genotypes=(masked, pd.DataFrame({"IID": range(11), "sex": 2}), TABLE))
    np.testing.assert_array_equal(loaded.dosages, CALLS)
    assert loaded.people.row(3) == (None, "3", None, None, 2)


def test_sex_from_a_file(formats, tmp_path):
    path = tmp_path / "sex.txt"
    for text in ("IID\tage\tSex\np2\t5\tF\np1\t6\tmale\n", "0 p2 2\n0 p1 1\n"):
        path.write_text(text)
        assert load(**formats["vcf"], update_sex=path).blocks[0].sex[:4].tolist() == [0, 1, 2, 0]
    for text, message in [("IID SEX\np1 1\np2 0\n", "0/1"), ("IID SEX\np1 boy\n", "not a sex")]:
        path.write_text(text)
        with pytest.raises(InputError, match=message):
            load(**formats["vcf"], update_sex=path)


def test_a_data_frame_of_dosages_must_be_in_the_order_of_its_tables():
    frame = pd.DataFrame(CALLS.T, index=names(11), columns=TABLE["ID"])
    for given in (frame, frame.astype("Int8")):
        np.testing.assert_array_equal(load(genotypes=(given, names(11), TABLE)).dosages, CALLS)
    for moved, side in [(frame.sort_index(), "rows"), (frame.sort_index(axis=1), "columns")]:
        with pytest.raises(InputError, match=f"{side} in another order"):
            load(genotypes=(moved, names(11), TABLE))
