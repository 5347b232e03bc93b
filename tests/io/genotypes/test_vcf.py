import gzip

import numpy as np
import pysam
import pytest
from genotype_files import NAN, load, make_vcf, needs_plink2, plink2, random_calls, to_bcf, vcf_records
from hypothesis import given
from hypothesis import strategies as st

from kinlocus import InputError

CASES = {
    "half-missing": ("1 1 a A G GT 0/1 ./1 1|. ./.", [[1, NAN, NAN, NAN]]),
    "ploidy": ("X 1 a A G GT 0 1 . 0/1 0/0/0/1", [[0, 2, NAN, 1, 0.5]]),
    "multi-allelic": ("1 1 a A G,T GT 0/1 1/2 2|2", [[1, 1, 0], [0, 1, 2]]),
    "no ALT": ("1 1 a A . GT 0/0 ./.", [[0, NAN]]),
    "other fields": ("1 1 a A G GT:DP 0/1:5 1/1 ./.:.", [[1, 2, NAN]]),
    "DS first": ("1 1 a A G GT:GP:DS 0/1:0,1,0:0.9 1/1:0,.2,.8:. 1/1 ./.:.:1e-2 .:.:1.5", [[0.9, 1.8, 2, 0.01, 1.5]]),
    "DS alone": ("1 1 a A G DS 0.25 . 2.001 -0", [[0.25, NAN, 2, 0]]),
    "DS of each ALT": ("1 1 a A G,T GT:DS 1/2:0.9,1.1 0/2:.", [[0.9, 0], [1.1, 1]]),
    "haploid DS": ("X 1 a A G GT:DS 1:0.9 .:0.5 0/1:0.9", [[1.8, 1, 0.9]]),
    "GP": ("X 1 a A G GP 0.1,0.2,0.7 0.25,0.75 0,0,0 .", [[1.6, 1.5, NAN, NAN]]),
    "GP of each ALT": ("1 1 a A G,T GP 0,.1,.2,.3,0,.4 0,0,0,0,1,0", [[0.5, 1], [1.1, 1]]),
    "phred-scaled GP": ("1 1 a A G GT:GP 0/1:40,0.001,35 0/0:0,30,300", [[1, 0]]),
}


@pytest.fixture(params=["vcf", "bcf"])
def write(request, tmp_path):
    def write(*records):
        path = make_vcf(tmp_path / "data.vcf", records)
        return to_bcf(path) if request.param == "bcf" else path

    return write


@pytest.mark.parametrize("case", CASES)
def test_calls_and_dosages(write, case):
    record, expected = CASES[case]
    np.testing.assert_allclose(load(vcf=write(record)).dosages, expected, atol=1e-6)


def test_records_of_every_kind_in_one_block(write):
    plain = "1 1 a A G GT:DS 0/1:0.9 1/1:1.75"
    path = write(plain, "1 2 b A G,T GT 0/1 2/2", plain, "X 3 c A G GT:DS 1:0.9 0/1:1", "1 4 d A G GT:DS 1/1:. 0/0:0.1")
    expected = np.array([[0.9, 1.75], [1, 0], [0, 2], [0.9, 1.75], [1.8, 1], [2, 0.1]])
    np.testing.assert_allclose(load(vcf=path).dosages, expected, atol=1e-6)
    odd = load(vcf=path, wanted=lambda variants: np.arange(variants.height) % 2 == 1)
    np.testing.assert_allclose(odd.dosages, expected[1::2], atol=1e-6)


def test_a_field_can_be_chosen(write):
    path = write("1 1 a A G GT:DS:GP 0/1:0.9:0,0.8,0.2")
    assert [load(vcf=path, vcf_field=field).dosages[0, 0] for field in ("GT", "DS", "GP")] == pytest.approx(
        [1, 0.9, 1.2]
    )


def test_haploid_calls_on_x_show_who_is_male(write):
    assert load(vcf=write("chrX 9000000 a A G GT 0 0/1 1")).blocks[0].sex.tolist() == [1, 2, 1]


@given(st.data())
def test_random_records_agree_with_htslib(tmp_path_factory, data):
    records = []
    for position in range(1, 4):
        alternates = data.draw(st.sampled_from([1, 2, 12, 70]))
        allele = st.sampled_from([".", *map(str, range(alternates + 1))])
        lengths = data.draw(st.sampled_from([(2, 2), (1, 3)]))
        call = st.builds(str.join, st.sampled_from("/|"), st.lists(allele, min_size=lengths[0], max_size=lengths[1]))
        alts = ",".join("C" * (length + 1) for length in range(alternates))
        records.append(f"2 {position} . A {alts} GT " + " ".join(data.draw(st.lists(call, min_size=3, max_size=3))))
    path = make_vcf(tmp_path_factory.mktemp("vcf") / "random.vcf", records)
    with pysam.VariantFile(path) as file:
        rows = [(record, number, alt) for record in file for number, alt in enumerate(record.alts, start=1)]
        calls = [([sample["GT"] for sample in record.samples.values()], number) for record, number, _ in rows]
    expected = [[NAN if None in call else 2 * call.count(number) / len(call) for call in row] for row, number in calls]
    for source in (path, to_bcf(path)):
        loaded = load(2, vcf=source)
        np.testing.assert_allclose(loaded.dosages, expected, atol=1e-6)
        assert loaded.variants["effect_allele"].to_list() == [alt for *_, alt in rows]


@given(st.booleans(), st.lists(st.tuples(st.integers(1, 150), st.integers(0, 255)), min_size=1, max_size=3))
def test_damaged_bytes_give_dosages_in_range_or_a_message(tmp_path_factory, as_bcf, changes):
    records = ["1 1 a A G,T GT:DS 1/2:0.9,1.1 0/2:.", "X 2 b A G GT:GP 1:0,1 0/1:0,1,0", "1 3 c A G GT 0/1 1/1"]
    path = make_vcf(tmp_path_factory.mktemp("vcf") / "data.vcf", records)
    path = to_bcf(path, "wb0") if as_bcf else path
    content = bytearray(gzip.decompress(path.read_bytes()) if path.read_bytes()[0] == 0x1F else path.read_bytes())
    for from_end, value in changes:
        content[-from_end] = value
    path.write_bytes(content)
    try:
        dosages = load(vcf=path).dosages
    except InputError as error:
        assert path.name in str(error)
    else:
        assert not ((dosages < 0) | (dosages > 2)).any()


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ("1 1 a A G GT 0/1 0/2", "line 8, person p1: GT is '0/2'"),
        ("1 1 a A G GT 0/1 A/G", "GT is 'A/G'"),
        ("1 1 a A G GT 0/1", "10 tab-separated columns where the header has 11"),
        ("1 1 a A G GT 0/1 0/1 0/1", "12 tab-separated columns"),
        ("1 1 a A G DS 0.1 2.5", "DS is '2.5'"),
        ("1 1 a A G DS 0.1 -1", "DS is '-1'"),
        ("1 1 a A G DS 0,1 1", "DS is '0,1'"),
        ("1 1 a A G GP 0,30,300 0,1,0", "GP must sum to 1"),
        ("X 1 a A G GT:DS 1:2 0/1:1", "from 0 to the ploidy"),
        ("X 1 a A G DS 1 1", "DS but no GT"),
        ("1 1 a A G DP 1 1", "no GT, DS or GP"),
        ("1 one a A G GT 0/1 0/1", "the position is 'one'"),
    ],
)
def test_bad_records_are_named(tmp_path, record, message):
    with pytest.raises(InputError, match=message):
        load(vcf=make_vcf(tmp_path / "bad.vcf", [record], people=2))


def test_windows_text_and_blank_lines(tmp_path):
    calls = random_calls(20, 5)
    path = make_vcf(tmp_path / "data.vcf", [record.replace("1/1", "1") for record in vcf_records(calls)])
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b" \r\n\r\n").rstrip())
    np.testing.assert_array_equal(load(vcf=path).dosages, calls)


def test_truncation_is_an_error(tmp_path):
    calls = random_calls(900, 50)
    path = make_vcf(tmp_path / "data.vcf", vcf_records(calls))
    pysam.tabix_compress(str(path), str(tmp_path / "data.vcf.gz"))
    np.testing.assert_array_equal(load(400, vcf=tmp_path / "data.vcf.gz").dosages, calls)
    text, bgzip, bcf = path.read_bytes(), (tmp_path / "data.vcf.gz").read_bytes(), to_bcf(path).read_bytes()
    cut = [text[:-3], text[:-40], gzip.compress(text)[:-500], bgzip[:-28], bcf[:-28], gzip.decompress(bcf)[:-9]]
    for content in cut:
        path.write_bytes(content)
        with pytest.raises(InputError, match="truncated"):
            load(400, vcf=path)


@needs_plink2
@pytest.mark.parametrize(("name", "field"), [("1kg_phase3_chr21_start", []), ("dosage_10markers", ["dosage=DS"])])
def test_public_files_agree_with_plink2(shared_data, tmp_path, name, field):
    path = shared_data / "genotypes" / f"{name}.vcf.gz"
    plink2("--vcf", path, *field, "--make-pgen", "--out", tmp_path / "converted")
    ours, theirs = load(500, vcf=path), load(500, pfile=tmp_path / "converted")
    assert ours.variants.equals(theirs.variants)
    np.testing.assert_allclose(ours.dosages, theirs.dosages, atol=1e-4)
