from compression import zstd

import numpy as np
import pgenlib
import pytest
from genotype_files import (
    NAN,
    describe_pgen,
    load,
    make_pgen,
    make_vcf,
    needs_plink2,
    plink2,
    random_calls,
    vcf_records,
)

from kinlocus import InputError

CALLS = random_calls(30, 10)


def test_dosages_stay_floats_and_hard_calls_are_packed(tmp_path):
    dosages = CALLS.copy()
    dosages[29, :3] = [0.25, 1.5, NAN]
    loaded = load(20, pfile=make_pgen(tmp_path / "data", dosages, dosages=True))
    np.testing.assert_array_equal(loaded.dosages, dosages)
    assert [block.genotypes.dtype for block in loaded.blocks] == [np.uint8, np.float32]


def test_a_large_cohort_mixes_lists_of_carriers_with_whole_rows(tmp_path):
    rng = np.random.default_rng(0)
    calls = rng.binomial(2, rng.choice([0, 0.002, 0.04, 0.3, 0.998], (40, 1)), (40, 5003)).astype(np.float32)
    calls[rng.random(calls.shape) < 0.001] = NAN
    calls[1::4, 20:] = calls[::4, 20:]  # The file then stores a variant as its difference from the one before.
    prefix = make_pgen(tmp_path / "data", calls)
    assert 5 < sum(map(pgenlib.PgenReader(f"{prefix}.pgen".encode()).has_sparse, range(40))) < 35
    np.testing.assert_array_equal(load(7, pfile=prefix).dosages, calls)


@pytest.mark.parametrize(
    ("alleles", "expected"),
    [
        ([0, 1, 1, 2, 2, 2, -9, -9], [[1, 1, 0, NAN], [0, 1, 2, NAN]]),
        ([0, 1, 1, 1, 0, 0, -9, -9], [[1, 2, 0, NAN], [0, 0, 0, NAN]]),
    ],
)
def test_each_alt_allele_has_a_row(tmp_path, alleles, expected):
    prefix = tmp_path / "data"
    with pgenlib.PgenWriter(f"{prefix}.pgen".encode(), 4, 1, False, allele_ct_limit=3) as writer:
        writer.append_alleles(np.int32(alleles), allele_ct=3)
    describe_pgen(prefix, [("1", 5, "m", "C,T", "A")], 4)
    loaded = load(pfile=prefix)
    np.testing.assert_array_equal(loaded.dosages, expected)
    assert loaded.variants.select("effect_allele", "other_allele").rows() == [("C", "A"), ("T", "A")]


@needs_plink2
@pytest.mark.parametrize("separator", "/|")
def test_multi_allelic_sites_late_in_a_file_from_plink2(tmp_path, separator):
    calls = np.random.default_rng(0).integers(0, 4, (6, 10, 2))
    texts = [" ".join(f"{first}{separator}{second}" for first, second in site) for site in calls]
    records = [record.replace("|", separator) for record in vcf_records(CALLS)]
    records += [f"2 {at + 1} m{at} A C,G,T GT {text}" for at, text in enumerate(texts)]
    plink2("--vcf", make_vcf(tmp_path / "data.vcf", records), "--make-pgen", "--out", tmp_path / "data")
    expected = (calls[:, None] == np.arange(1, 4)[:, None, None]).sum(axis=-1).reshape(18, 10)
    np.testing.assert_array_equal(load(pfile=tmp_path / "data").dosages, np.vstack([CALLS, expected]))


def test_compressed_and_headerless_descriptions(tmp_path):
    prefix = make_pgen(tmp_path / "data", CALLS)
    clean, pvar = load(pfile=prefix), prefix.with_suffix(".pvar")
    prefix.with_suffix(".pvar.zst").write_bytes(zstd.compress(pvar.read_bytes()))
    pvar.write_text("".join(f"{c} {name} 0 {at} {alt} {ref}\n" for c, at, name, alt, ref, _ in clean.variants.rows()))
    assert load(pfile=prefix).variants.equals(clean.variants)
    pvar.unlink()
    assert load(pfile=prefix).variants.equals(clean.variants)
    for header, row in [("", "f p{} dad 0 2 -9"), ("##note\n#FID IID SID SEX PAT\n", "f p{} s F dad")]:
        prefix.with_suffix(".psam").write_text(header + "\n".join(row.format(person) for person in range(10)))
        assert load(pfile=prefix).people.row(1) == ("f", "p1", "dad", None, 2)


@pytest.mark.parametrize(
    ("ending", "change", "message"),
    [
        (".pgen", lambda data: data[:-1], "truncated"),
        (".pgen", lambda data: b"text", "damaged"),
        (".pvar", lambda text: text.rstrip().rpartition(b"\n")[0], "30 variants, but .* lists 29"),
        (".pvar", lambda text: text.replace(b"\tALT", b"\tA1"), "no ALT column"),
        (".pvar", lambda text: text.replace(b"rs1_2\t", b"\t"), "line 5: 5 columns"),
        (".psam", lambda text: text + b"extra\t1\n", "11 people"),
    ],
)
def test_files_that_disagree(tmp_path, ending, change, message):
    path = make_pgen(tmp_path / "data", CALLS).with_suffix(ending)
    path.write_bytes(change(path.read_bytes()))
    with pytest.raises(InputError, match=message):
        load(pfile=path)


def test_a_compressed_pvar_of_the_wrong_length(tmp_path):
    pvar = make_pgen(tmp_path / "data", CALLS).with_suffix(".pvar")
    lines = pvar.read_bytes().splitlines(keepends=True)
    pvar.unlink()
    for wrong in (lines[:-1], [*lines, lines[-1]]):
        pvar.with_suffix(".pvar.zst").write_bytes(zstd.compress(b"".join(wrong)))
        with pytest.raises(InputError, match="holds 30 variants"):
            load(pfile=tmp_path / "data")


@needs_plink2
@pytest.mark.parametrize("name", ["all_ploidy", "chr21_phase3_start"])
def test_public_files_equal_their_export_to_vcf(shared_data, tmp_path, name):
    prefix = shared_data / "genotypes" / name
    plink2("--pfile", prefix, "vzs", "--export", "vcf", "--out", tmp_path / "out")
    ours = load(500, "GRCh37", pfile=prefix)
    theirs = load(500, "GRCh37", vcf=tmp_path / "out.vcf", update_sex=prefix.with_suffix(".psam"))
    assert ours.variants.equals(theirs.variants)
    np.testing.assert_array_equal(ours.dosages, theirs.dosages)


def test_a_file_of_several_blocks_is_whole_until_it_grows(tmp_path):
    calls = np.tile(random_calls(100, 5), (656, 1))
    path = make_pgen(tmp_path / "data", calls).with_suffix(".pgen")
    np.testing.assert_array_equal(load(1 << 16, pfile=path).dosages, calls)
    path.write_bytes(path.read_bytes() + b"\0")
    with pytest.raises(InputError, match="its index says"):
        load(pfile=path)


@pytest.mark.parametrize("dosages", [False, True])
def test_an_unfinished_copy_is_told_from_variants_that_nobody_carries(tmp_path, dosages):
    calls = np.vstack([random_calls(5, 200), np.zeros((300, 200))])
    path = make_pgen(tmp_path / "data", calls, dosages=dosages).with_suffix(".pgen")
    np.testing.assert_array_equal(load(400, pfile=path).dosages, calls)
    path.write_bytes(path.read_bytes()[:-400] + bytes(400))
    with pytest.raises(InputError, match="ends in zeros"):
        load(pfile=path)


def test_an_empty_cell_of_a_psam_does_not_move_a_phenotype_into_sex(tmp_path):
    prefix = make_pgen(tmp_path / "data", random_calls(2, 2))
    prefix.with_suffix(".psam").write_text("#IID\tSEX\tcase\tage\na\t\t2\t\nb\t1\t1\t50\n")
    with pytest.raises(InputError, match="line 2: 2 columns"):
        load(pfile=prefix)
