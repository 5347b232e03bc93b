import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from score_study import Study, flip, swap

from kinlocus.errors import InputError
from kinlocus.io.places import chromosome_numbers, to_places
from kinlocus.io.sumstats.harmonise import VariantIndex, align, hash_names
from kinlocus.io.sumstats.reader import open_sumstats

STUDY = Study.draw(per_chromosome=50)
Z = np.random.default_rng(0).normal(size=150)
GWAS = STUDY.sumstats(Z)
PALINDROMIC = np.arange(150) % 10 == 0
FREQUENCY = GWAS["eaf"].to_numpy()


def aligned(table, reference=STUDY.variants, frequency=FREQUENCY, **options):
    """z for each of the reference's variants, and the counts."""
    places = to_places(chromosome_numbers(reference["chromosome"]), reference["position"])
    index = VariantIndex(hash_names(reference), places, None if frequency is None else 2 * frequency)
    located = index.locate(open_sumstats(table, {}).read().rows)
    alignment = align(located, index, "gwas", value="z", **options)
    z = np.full(len(index), np.nan)
    z[alignment.variants] = located["z"].to_numpy()[alignment.rows] * alignment.signs
    assert sum(alignment.counts.values()) == located.height
    assert len(set(alignment.variants)) == len(alignment.variants)
    return z, alignment.counts


def made(*rows):
    columns = ["chromosome", "position", "id", "effect_allele", "other_allele", "z"]
    return pl.DataFrame([row.split() for row in rows], columns, orient="row").cast({"position": int})


@given(st.integers(0, 10_000), st.booleans(), st.sampled_from([[], ["id"], ["chromosome", "position"], ["eaf"]]))
def test_order_of_rows_and_alleles_strand_and_case_change_nothing(seed, flipped, absent):
    rng = np.random.default_rng(seed)
    table = flip(swap(GWAS, pl.Series(rng.random(150) < 0.5)), flipped).sample(fraction=1, shuffle=True, seed=seed)
    table = table.with_columns(pl.col("effect_allele").str.to_lowercase(), chromosome="chr" + pl.col("chromosome"))
    assert aligned(table.drop(absent))[0] == pytest.approx(Z)


def test_on_mixed_strands_only_frequency_decides_a_palindromic_snp():
    table = flip(swap(GWAS, pl.Series(np.arange(150) % 3 == 0)), pl.Series(np.arange(150) % 4 < 2))
    decided = ~PALINDROMIC | (np.abs(FREQUENCY - 0.5) > 0.1)
    assert 0 < (~decided).sum() < 15
    assert aligned(table)[0] == pytest.approx(np.where(decided, Z, np.nan), nan_ok=True)
    z, counts = aligned(table.drop("eaf"))
    assert z == pytest.approx(np.where(PALINDROMIC, np.nan, Z), nan_ok=True)
    assert counts["A/T or C/G on an unknown strand"] == 15


def test_a_palindromic_snp_whose_frequency_contradicts_the_strand_is_dropped():
    stray = np.flatnonzero(PALINDROMIC & (np.abs(FREQUENCY - 0.5) > 0.25))[0]
    z, _ = aligned(flip(GWAS, pl.Series(np.arange(150) == stray)))
    assert np.flatnonzero(np.isnan(z)).tolist() == [stray]


def test_reversed_allele_labels_stop_the_run():
    with pytest.raises(InputError, match=r"correlation of -1.00.*wrong way round"):
        aligned(GWAS.rename({"effect_allele": "other_allele", "other_allele": "effect_allele"}))


def test_frequencies_of_another_ancestry_are_pointed_out(caplog):
    aligned(GWAS.with_columns(eaf=np.clip(FREQUENCY + np.random.default_rng(1).normal(0, 0.25, 150), 0.01, 0.99)))
    assert "ancestries" in caplog.text


def test_an_insertion_is_not_taken_for_the_deletion_at_its_position():
    both = made("1 5 . T TG 1", "1 5 . TG T 2")
    reference = both.with_columns(id=pl.lit(None, pl.String))
    assert aligned(both.reverse(), reference, None)[0].tolist() == [1, 2]
    assert aligned(both, reference[1:], None)[0].tolist() == [2]
    assert aligned(both[:1], reference[1:], None)[0].tolist() == [-1]


def test_several_alleles_of_one_id_each_find_their_own():
    reference = made("1 5 rs1 C A 0", "1 5 rs1 G A 0", "X 9 rs2 C T 0")
    z, counts = aligned(made("1 5 rs1 A G 1", "1 5 rs1 C A 2", "1 5 rs1 T A 3", "23 9 . T C 4"), reference, None)
    assert z.tolist() == [2, -1, -4]
    assert counts["alleles differ"] == 1


def test_without_the_other_allele_a_row_must_fit_one_variant_on_the_same_strand():
    reference = made("1 5 rs1 C A 0", "1 5 rs1 G A 0", "1 9 rs2 C T 0", "1 12 rs3 C T 0")
    z, counts = aligned(made("1 5 rs1 A . 1", "1 9 rs2 T . 2", "1 12 rs3 A . 3").drop("other_allele"), reference, None)
    assert z == pytest.approx([np.nan, np.nan, -2, np.nan], nan_ok=True)
    assert counts["fits several variants"] == 1


def test_copies_collapse_and_conflicts_are_dropped():
    z, counts = aligned(pl.concat([GWAS, GWAS[1], swap(GWAS[2]), GWAS[3].with_columns(pl.col("beta") * 1.1)]))
    assert z == pytest.approx(np.where(np.arange(150) == 3, np.nan, Z), nan_ok=True)
    assert (counts["copy of another row"], counts["conflicting duplicate"]) == (2, 2)


def test_on_another_build_ids_match_and_positions_do_not():
    # Four steps on, each row lies on a variant with its own alleles.
    moved = GWAS.with_columns(pl.col("position") + 800_000, id=pl.when(pl.int_range(150) != 1).then("id"))
    assert aligned(moved)[0] == pytest.approx(np.where(np.arange(150) == 1, np.nan, Z), nan_ok=True)
    assert np.isnan(aligned(moved.drop("id"), builds=("GRCh38", "GRCh37"))[0]).all()


def test_as_written_drops_strand_flips_and_trusts_palindromic_snps():
    z, _ = aligned(flip(GWAS), as_written=True)
    assert z == pytest.approx(np.where(PALINDROMIC, -Z, np.nan), nan_ok=True)
