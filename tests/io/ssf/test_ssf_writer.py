import gzip
import hashlib
import math
import shutil
import subprocess

import numpy as np
import polars as pl
import pysam
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from kinlocus.errors import InputError
from kinlocus.io.run_folder import open_run
from kinlocus.io.ssf import SsfMetadata, open_writer, read_results, sorted_file
from kinlocus.options.common import RunOptions
from kinlocus.parallel import ordered_map

METADATA = SsfMetadata(trait="stage: <b>", build="GRCh38", sample_size=570, cases=70, controls=500, covariates=["age"])
CODES = {str(number): number for number in range(1, 23)} | {"X": 23, "Y": 24, "MT": 25}


def variants(count, chromosomes=("1", "2", "10", "X"), longest=3_000_000, seed=1):
    """Sorted results."""
    rng = np.random.default_rng(seed)
    frame = pl.DataFrame(
        {
            "chromosome": rng.choice(chromosomes, count),
            "base_pair_location": rng.integers(1, longest, count),
            "effect_allele": rng.choice(["A", "C", "ATTTTTTTTTTTG"], count),
            "other_allele": rng.choice(["G", "T"], count),
            "beta": rng.normal(size=count),
            "standard_error": rng.random(count),
            "effect_allele_frequency": rng.random(count).astype(np.float32),
            "log10_p_value": np.log10(rng.random(count)),
            "id": [f"rs{index}" for index in range(count)],
            "n": np.full(count, 570, np.int32),
            "log10_tail_probability": np.log10(rng.random(count)),
            "log10_bf": rng.normal(size=count),
        }
    )
    return in_order(frame)


def in_order(frame):
    return frame.sort(pl.col("chromosome").replace_strict(CODES), "base_pair_location", maintain_order=True)


def write(out, frame, size=700, **options):
    with open_run("probe", RunOptions(out=out, overwrite=True)) as run:
        writer = open_writer(run, "stage", METADATA, **options)
        for encoded in ordered_map(writer.encode, frame.iter_slices(size), 2):
            writer.append(encoded)
        return writer.finish()


def with_cells(*changes):
    """One good row for each dictionary, with those cells changed."""
    ids = pl.Series([f"rs{index}" for index in range(len(changes))])
    rows = variants(len(changes), ("1",)).with_columns(id=ids, reason=None).to_dicts()
    return pl.DataFrame([row | change for row, change in zip(rows, changes, strict=True)], strict=False)


def assert_index_finds_rows(path, frame, index=".tbi"):
    rng = np.random.default_rng(2)
    with pysam.TabixFile(str(path), index=f"{path}{index}") as table:
        for (name,), rows in frame.group_by("chromosome"):
            assert len(list(table.fetch(str(CODES[name])))) == rows.height
            for position in [*rng.choice(rows["base_pair_location"], 15), 1, 16_384, 16_385]:
                for start, reach in ((position, 0), (position + 1, 40_000), (max(position - 90_000, 1), 100_000)):
                    found = [line.split("\t")[8] for line in table.fetch(str(CODES[name]), start - 1, start + reach)]
                    inside = rows.filter(rows["base_pair_location"].is_between(start, start + reach))
                    assert found == inside["id"].to_list()


def test_the_table_its_index_and_its_description(tmp_path):
    frame = variants(6000)
    output = write(tmp_path, frame, size=2500, parquet=True)
    text = gzip.decompress(output.path.read_bytes())
    assert text.split(b"\n")[0] == (
        b"chromosome\tbase_pair_location\teffect_allele\tother_allele\tbeta\tstandard_error\t"
        b"effect_allele_frequency\tp_value\tid\trsid\tn\ttail_probability\tlog10_bf"
    )
    table = pl.read_csv(text, separator="\t")
    assert table["chromosome"].to_list() == [CODES[name] for name in frame["chromosome"]]
    np.testing.assert_allclose(table["beta"], frame["beta"], rtol=5.1e-6)
    np.testing.assert_allclose(table["p_value"], 10 ** frame["log10_p_value"].to_numpy(), rtol=5.1e-6)
    assert_index_finds_rows(output.path, frame)
    assert_frame_equal(pl.read_parquet(tmp_path / "stage.parquet"), output.results)
    assert_frame_equal(read_results(output.path), output.results)
    description = yaml.safe_load((tmp_path / "stage.tsv.gz-meta.yaml").read_text())
    assert description["data_file_md5sum"] == hashlib.md5(output.path.read_bytes()).hexdigest()
    assert (description["data_file_name"], description["file_type"]) == ("stage.tsv.gz", "GWAS-SSF v1.0")
    assert (description["trait_description"], description["samples"][0]["case_count"]) == (["stage: <b>"], 70)
    assert (output.count, output.skipped_counts, output.skipped.height) == (6000, {}, 0)


@pytest.mark.parametrize("disorder", ["files", "shuffled", "reversed", "ties"])
def test_any_order_comes_out_sorted(tmp_path, monkeypatch, disorder):
    monkeypatch.setattr(sorted_file, "BUCKET_ROWS", 1024)
    monkeypatch.setattr(sorted_file, "BATCH_BYTES", 50_000)
    frame = variants(5000, longest=4 if disorder == "ties" else 3_000_000)
    frame = frame.with_columns(reason=pl.when(pl.col("beta") > 0.5).then(pl.lit("mac")))
    given_order = {"files": frame.sort("chromosome", maintain_order=True), "reversed": frame.reverse()}.get(
        disorder, frame.sample(fraction=1, shuffle=True, seed=1)
    )
    output, expected = write(tmp_path, given_order), in_order(given_order)
    assert output.skipped["id"].equals(expected.drop_nulls("reason")["id"])
    assert_index_finds_rows(output.path, expected.filter(pl.col("reason").is_null()))
    assert hashlib.md5(output.path.read_bytes()).hexdigest() in (tmp_path / "stage.tsv.gz-meta.yaml").read_text()
    twin = write(None, given_order)
    assert_frame_equal(twin.results, output.results, abs_tol=1e-5)
    assert_frame_equal(twin.skipped, output.skipped, abs_tol=1e-5)


@settings(max_examples=25)
@given(
    st.lists(st.tuples(st.sampled_from(["1", "2", "X"]), st.integers(1, 4)), min_size=1, max_size=9), st.integers(1, 4)
)
def test_order_is_that_of_a_stable_sort(tmp_path_factory, places, size):
    frame = with_cells(*({"chromosome": name, "base_pair_location": place} for name, place in places))
    assert write(tmp_path_factory.mktemp("out"), frame, size).results["id"].equals(in_order(frame)["id"])


def test_dropping_windows_to_save_memory_loses_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(sorted_file, "MOST_WINDOWS", 10)
    frame = variants(2000)
    assert_index_finds_rows(write(tmp_path, frame.sort("chromosome", maintain_order=True)).path, frame)


def test_long_chromosomes_get_a_csi(tmp_path):
    frame = variants(2000, longest=2_000_000_000)
    assert_index_finds_rows(write(tmp_path, frame).path, frame, ".csi")
    assert not (tmp_path / "stage.tsv.gz.tbi").exists()


@pytest.mark.parametrize("in_memory", [False, True])
def test_rows_that_the_format_cannot_hold_keep_their_results(tmp_path, in_memory):
    cases = [
        ({"base_pair_location": 0}, "no valid position"),
        ({"base_pair_location": -9}, "no valid position"),
        ({"base_pair_location": None}, "no valid position"),
        ({"chromosome": "chrUn_gl000220"}, "chromosome is not an autosome, X, Y or MT"),
        ({"chromosome": "23"}, "chromosome is not an autosome, X, Y or MT"),
        ({"chromosome": None}, "chromosome is not an autosome, X, Y or MT"),
        ({"effect_allele": "g", "other_allele": "G"}, "identical alleles"),
        ({"effect_allele": "<del>"}, "allele is not a sequence of A, C, G and T"),
        ({"other_allele": None}, "allele is not a sequence of A, C, G and T"),
        ({"standard_error": math.inf}, "no valid standard_error"),
        ({"effect_allele_frequency": 1.2}, "no valid effect_allele_frequency"),
        ({"log10_p_value": None}, "no valid p_value"),
        ({"log10_p_value": None, "base_pair_location": 0, "reason": "mac"}, "mac"),
    ]
    frame = with_cells({"effect_allele": "ac"}, *(change for change, _ in cases))
    output = write(None if in_memory else tmp_path, frame)
    assert output.results["effect_allele"].to_list() == ["AC"]
    skipped = frame[1:].select("id").join(output.skipped, on="id", maintain_order="left")
    assert skipped["reason"].to_list() == [reason for _, reason in cases]
    assert skipped["chromosome"].equals(frame["chromosome"][1:])
    assert "<del>" in skipped["effect_allele"]
    np.testing.assert_allclose(skipped["beta"], frame["beta"][1:], rtol=5.1e-6)
    assert output.skipped_counts == dict(skipped["reason"].value_counts().iter_rows())


def test_any_id_is_kept_and_only_rsids_are_called_so(tmp_path):
    ids = ["snp12", ".", "1:123:A:G", "007", '"é', "rs", "rs1;rs2", "rs42", None, "a\tb\n", "x" * 70_000]
    results = write(tmp_path, with_cells(*({"id": name} for name in ids))).results
    assert results["id"].to_list() == [*ids[:-2], "a b ", ids[-1]]
    assert results["rsid"].drop_nulls().to_list() == ["rs42"]
    assert "rsid" not in write(None, variants(3), rsids=False).results.columns


def test_a_tiny_p_keeps_its_value(tmp_path):
    output = write(tmp_path, with_cells({"log10_p_value": -2134 + math.log10(3.2)}))
    assert b"\t3.2e-2134\t" in gzip.decompress(output.path.read_bytes())
    assert output.results["log10_p_value"][0] == pytest.approx(-2133.49485, abs=1e-5)


def test_a_source_without_frequencies_is_kept_and_labelled(tmp_path):
    frame = variants(5).with_columns(effect_allele_frequency=None, n=pl.Series([1.6, -1, None, 2, 3]))
    output = write(tmp_path, frame, may_be_missing=["effect_allele_frequency"])
    assert output.results["n"].to_list() == [2, None, None, 2, 3]
    assert "pre-GWAS-SSF" in (tmp_path / "stage.tsv.gz-meta.yaml").read_text()


def test_a_species_with_more_autosomes_keeps_them_apart_from_x(tmp_path):
    output = write(tmp_path, with_cells(*({"chromosome": name} for name in ("X", "23", "29"))), autosomes=29)
    assert output.results.select("chromosome", "id").rows() == [(23, "rs1"), (29, "rs2"), (30, "rs0")]
    assert "non-GWAS-SSF" in (tmp_path / "stage.tsv.gz-meta.yaml").read_text()


def test_no_rows_give_empty_tables(tmp_path):
    for output in (write(tmp_path, variants(0), parquet=True), write(None, variants(0))):
        assert (output.count, output.results.height, output.skipped.height) == (0, 0, 0)
        assert "p_value" in output.results.columns
    assert pysam.TabixFile(str(tmp_path / "stage.tsv.gz")).contigs == []


def test_a_result_does_not_show_the_table_that_replaced_its_own(tmp_path):
    first = write(tmp_path, variants(10))
    write(tmp_path, variants(10, seed=2))
    with pytest.raises(InputError, match="replaced"):
        _ = first.results


def test_an_abandoned_table_leaves_nothing(tmp_path):
    with open_run("probe", RunOptions(out=tmp_path)) as run:
        writer = open_writer(run, "stage", METADATA)
        writer.append(writer.encode(variants(10)))
    assert {path.name for path in tmp_path.iterdir()} == {"run.json", "run.log"}


@pytest.mark.skipif(not shutil.which("gwas-ssf"), reason="gwas-sumstats-tools is not installed")
def test_the_catalogs_validator_accepts_the_table(tmp_path):
    frame = variants(2000, tuple(CODES))
    frame[0, "id"], frame[1, "id"], frame[2, "log10_p_value"], frame[3, "effect_allele"] = ".", "1:2:A:G", -2133.5, "I"
    command = ["gwas-ssf", "validate", "--min-rows", "100", write(tmp_path, frame).path]
    finished = subprocess.run(command, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    assert "Data table is valid" in finished.stdout
