import json

import numpy as np
import polars as pl
import pytest
from genotype_files import (
    make_bed,
    make_bgen,
    make_pgen,
    make_vcf,
    names,
    needs_plink2,
    plink2,
    random_calls,
    sites,
    vcf_records,
)

import kinlocus
from kinlocus.errors import InputError
from kinlocus.io.genotypes import sites as genotype_sites

PEOPLE, VARIANTS = 131, 300
CALLS = random_calls(VARIANTS, PEOPLE, seed=1)
FILLED = np.where(np.isnan(CALLS), np.nanmean(CALLS, axis=1, keepdims=True, dtype=float), CALLS)
COMPLEMENT = str.maketrans("ACGT", "TGCA")


@pytest.fixture(autouse=True)
def several_blocks(monkeypatch):
    monkeypatch.setattr(genotype_sites, "_MOST_VARIANTS", 70)


def weights_of(scores, share, variants=VARIANTS):
    rng = np.random.default_rng(scores)
    return rng.normal(size=(scores, variants)) * (rng.random((scores, variants)) < share)


def library_of(folder, weights, calls=CALLS, variants=None, other=None, sex=None):
    """`other` flags the variants whose weights are for the second allele."""
    variants = variants or sites(len(calls))
    rows = [
        (f"s{score}", variants[at][2], *variants[at][3:][:: -1 if other is not None and other[at] else 1], weight)
        for (score, at), weight in np.ndenumerate(weights)
        if weight
    ]
    table = pl.DataFrame(rows, ["trait", "rsid", "effect_allele", "other_allele", "weight"], orient="row")
    panel = make_bed(folder / "panel", calls, variants, sex=sex)
    kinlocus.library_import(weights=table, bfile=panel, out=folder / "library")
    return folder / "library"


def values(result):
    return result.scores.drop("FID", "IID").to_numpy().T


@pytest.mark.parametrize(("scores", "share"), [(3, 0.4), (40, 1.0)], ids=["sums", "product"])
def test_every_format_gives_the_weighted_sum(tmp_path, scores, share):
    weights = weights_of(scores, share)
    library, dosages = library_of(tmp_path, weights), np.round(CALLS * 0.75 + 0.25, 2)
    formats = {
        "bfile": tmp_path / "panel",
        "pfile": make_pgen(tmp_path / "calls", CALLS),
        "vcf": make_vcf(tmp_path / "calls.vcf", vcf_records(CALLS)),
        "bgen": make_bgen(tmp_path / "calls.bgen", CALLS),
    }
    for option, path in formats.items():
        result = kinlocus.score(library=library, **{option: path})
        assert values(result) == pytest.approx(weights @ FILLED, abs=1e-4), option
    assert result.coverage["coverage"].to_list() == pytest.approx([1] * scores)
    result = kinlocus.score(library=library, pfile=make_pgen(tmp_path / "dosages", dosages, dosages=True))
    assert values(result) == pytest.approx(weights @ (FILLED * 0.75 + 0.25), abs=1e-4)
    for threads in (1, 3):
        assert kinlocus.score(library=library, pfile=tmp_path / "dosages", threads=threads).scores.equals(result.scores)
    for kept in (slice(10), slice(5, None)):
        result = kinlocus.score(library=library, bfile=formats["bfile"], keep=names(PEOPLE)[kept])
        filled = np.where(np.isnan(CALLS[:, kept]), np.nanmean(CALLS[:, kept], axis=1, keepdims=True), CALLS[:, kept])
        assert result.scores["IID"].to_list() == names(PEOPLE)[kept]
        assert values(result) == pytest.approx(weights @ filled, abs=1e-4)


def test_swaps_strands_order_and_duplicates_are_harmonised(tmp_path):
    variants = [(*site[:3], "A", "T" if row % 10 == 0 else "G") for row, site in enumerate(sites(VARIANTS))]
    weights, rng = weights_of(4, 1.0), np.random.default_rng(2)
    library, is_swapped = library_of(tmp_path, weights, variants=variants), rng.random(VARIANTS) < 0.5
    # On the other strand throughout, with one variant absent, one copied, one contradicted and one unknown.
    theirs = [
        (*site[:3], *(allele.translate(COMPLEMENT) for allele in site[3:][:: -1 if swap else 1]))
        for site, swap in zip(variants, is_swapped, strict=True)
    ]
    rows = [*rng.permutation(np.arange(1, VARIANTS)), 2, 3]
    calls = np.where(is_swapped[:, None], 2 - CALLS, CALLS)[[*rows, 5]]
    calls[-2] = calls[-1]
    cohort = make_bed(tmp_path / "cohort", calls, [*(theirs[row] for row in rows), ("2", 5, "new", "A", "C")])

    result = kinlocus.score(library=library, bfile=cohort, out=tmp_path / "out")
    used = ~np.isin(np.arange(VARIANTS), [0, 3])
    assert values(result) == pytest.approx(weights[:, used] @ FILLED[used], abs=1e-9)
    shares = weights**2 * FILLED.var(axis=1)
    assert result.coverage["coverage"].to_numpy() == pytest.approx(shares @ used / shares.sum(axis=1))
    expected = np.where(is_swapped, "other strand, swapped", "other strand")
    expected[[0, 3]] = "not found", "conflicting duplicate"
    assert pl.read_csv(tmp_path / "out" / "matches.tsv", separator="\t")["match"].to_list() == list(expected)
    record = json.dumps(json.loads((tmp_path / "out" / "run.json").read_text()))
    assert all(part in record for part in ('"not found": 1', '"conflicting duplicate": 2', '"copy of another row": 1'))


@needs_plink2
@pytest.mark.parametrize("nonfounders", [False, True])
def test_scores_equal_plink2s_on_every_chromosome(cli, tmp_path, nonfounders):
    variants = [site for name in ("1", "X", "Y", "MT") for site in sites(VARIANTS // 4, name)]
    variants = [(name, 5_000_000 + at if name == "X" else at, *rest) for name, at, *rest in variants]
    rng, calls, sex = np.random.default_rng(3), CALLS.copy(), 1 + np.arange(PEOPLE) % 2
    is_single = np.repeat([sex == 0, sex == 1, sex > 0, sex > 0], VARIANTS // 4, axis=0)
    calls[is_single & (calls == 1)] = 2
    calls[:, 0], calls[:, 2] = 0, 2  # A library keeps only variants that vary in its panel.
    weights, other = weights_of(3, 1.0), rng.random(VARIANTS) < 0.5
    library = library_of(tmp_path, weights, calls, variants, other, sex)

    calls[7], calls[8, :90] = np.nan, np.nan
    is_swapped = rng.random(VARIANTS) < 0.5
    theirs = [(*site[:3], *site[3:][:: -1 if swap else 1]) for site, swap in zip(variants, is_swapped, strict=True)]
    cohort = make_bed(tmp_path / "cohort", np.where(is_swapped[:, None], 2 - calls, calls)[5:], theirs[5:])
    people = (f"0 p{at} {'p0 p1' if at >= 90 else '0 0'} {code} -9\n" for at, code in enumerate(sex))
    cohort.with_suffix(".fam").write_text("".join(people))
    rows = zip(variants, other, weights.T, strict=True)
    lines = (f"{site[2]} {site[3 + flag]} {' '.join(map(str, row))}\n" for site, flag, row in rows)
    (tmp_path / "weights").write_text("".join(lines))

    shared = ["--bfile", cohort, "--out", tmp_path / "out", *["--nonfounders"] * nonfounders]
    plink2(*shared, "--score", tmp_path / "weights", "cols=scoresums", "--score-col-nums", "3-5")
    assert cli("score", "--library", library, *shared)[0] == 0
    ours, exact = (pl.read_csv(tmp_path / name, separator="\t") for name in ("out/scores.tsv", "out.sscore"))
    assert ours.columns == ["FID", "IID", "s0", "s1", "s2"]
    assert ours[:, 2:].to_numpy() == pytest.approx(exact[:, -3:].to_numpy(), rel=1e-5, abs=1e-5)


def test_a_score_without_variants_fails_alone(cli, tmp_path):
    weights = weights_of(3, 1.0)
    weights[1, :100] = 0
    library, cohort = library_of(tmp_path, weights), make_bed(tmp_path / "cohort", CALLS[:100])
    result = kinlocus.score(library=library, bfile=cohort)
    assert result.scores.columns == ["FID", "IID", "s0", "s2"]
    assert result.coverage["status"].to_list() == ["low coverage", "no variants", "low coverage"]
    assert cli("score", "--library", library, "--bfile", cohort, "--out", tmp_path / "out")[0] == 1
    chosen = kinlocus.score(library=library, bfile=cohort, traits="s2", exclude=["rs1_0"])
    assert values(chosen)[0] == pytest.approx(weights[2, 1:100] @ FILLED[1:100])


def test_genotypes_that_do_not_fit_are_refused(tmp_path):
    library = library_of(tmp_path, weights_of(1, 1.0))
    with pytest.raises(InputError, match="no variant of the scores"):
        kinlocus.score(library=library, bfile=make_bed(tmp_path / "elsewhere", CALLS, sites(VARIANTS, "2")))
    with pytest.raises(InputError, match="--chr"):
        kinlocus.score(library=library, bfile=tmp_path / "panel", chr="2")
    with pytest.raises(InputError, match="wrong way round, which would reverse every score"):
        kinlocus.score(library=library, bfile=make_bed(tmp_path / "mislabelled", 2 - CALLS))
