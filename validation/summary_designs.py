"""Checks `bwas`, `mr`, `ldsc` and `meta` on small, odd designs drawn from seeds, against dense formulas.

    python validation/summary_designs.py [CHECK ...]

Each design has a few of the oddities in odd_designs.py. Files go in with shuffled rows and swapped alleles, while the
formulas see them plain. `strong-score` and `two-steps` measure limits of the published methods themselves.
"""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import polars as pl
from checks import Check, run_named
from odd_designs import Design
from scipy import stats

import kinlocus
from kinlocus.errors import InputError
from kinlocus.scores import ldsc as regressions
from kinlocus.scores.conditional import joint_test, panel_variance
from kinlocus.scores.scorer import Covariance

DESIGNS = 100
Pairs = Iterator[tuple[str, object, object]]
"""What is compared, kinlocus's values and the formula's."""


def over_designs(compare: Callable[[Design], Pairs], tolerance: float = 1e-6) -> Callable[[Path], Iterator[Check]]:
    def check(_: Path) -> Iterator[Check]:
        errors = defaultdict(list)
        for seed in range(DESIGNS):
            for name, *both in compare(Design.draw(seed)):
                ours, theirs = (np.array(values, dtype=float) for values in both)
                error = np.abs(ours - theirs) / (np.abs(theirs) + 1e-3 * np.nanmax(np.abs(theirs), initial=0) + 1e-9)
                error = np.where(np.isnan(ours) != np.isnan(theirs), np.inf, np.nan_to_num(error))
                errors[name].append((error.max(initial=0), seed))
        for name, found in errors.items():
            error, seed = max(found)
            measured = f"largest relative difference {error:.1e} (seed {seed}) in {len(found)} comparisons"
            yield Check(f"{compare.__name__}, {name}", measured, f"under {tolerance:g}", error < tolerance)

    return check


def leaks(design: Design, weights: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """The variance that the panel gives each joint effect, from fits of the other scores alone."""
    names = design.variants["chromosome"].to_numpy()
    values = np.array([(weights * (names == name)) @ design.centred for name in np.unique(names)])
    covariance, found = np.einsum("cki,cli->kl", values, values) / values.shape[2], []
    for score, row in enumerate(np.linalg.inv(covariance)):
        others = np.arange(len(sums)) != score
        fitted = np.linalg.solve(covariance[others][:, others], sums[others]) @ values[:, others]
        found.append((row @ values * fitted).var(axis=1).sum() / values.shape[2])
    return np.array(found)


def bwas(design: Design) -> Pairs:
    """Scores 0 and 1 are nearly the same, 2 is dense, 3 has one variant, and 4 has weights of another size."""
    rng, count, x = design.rng, len(design), design.centred
    weights, variance = rng.normal(size=(5, count)) * (rng.random((5, count)) < 0.3), x.var(axis=1)
    weights[1], weights[2] = weights[0] + 0.05 * weights[1], rng.normal(size=count)
    locus = rng.choice(np.flatnonzero(variance > 0.1))
    weights[3], weights[4] = np.arange(count) == locus, weights[4] * 10.0 ** rng.choice([-7, 5])
    effects = 0.003 * weights[0] + 0.4 * ("huge locus" in design.odd) * weights[3]
    files = [design.gwas(effects), design.gwas(effects, 8000)]
    library = kinlocus.library_import(weights=design.disguised(design.weights(weights)), genotypes=design.genotypes)
    given = dict(zip(("sumstats", "replication"), map(design.disguised, files), strict=True))
    found = kinlocus.bwas(library=library, **given, condition=["t0", "t1", "t2", "t4"])
    ld, starts = x @ x.T / x.shape[1] * design.same_chromosome(), library.library.block_starts
    numbers = design.variants["chromosome"].replace("X", "1001").cast(int).to_numpy()
    block = np.searchsorted(starts, numbers << 32 | design.variants["position"].to_numpy(), "right")
    studies, joint_studies = [], []

    def tested(w: np.ndarray, scaled_z: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            return w @ scaled_z / np.sqrt(np.diag(w @ ld @ w.T))

    for file, role in zip(files, ("discovery", "replication"), strict=True):
        table, z = found.associations.filter(role=role).sort("trait"), (file["beta"] / file["se"]).to_numpy()
        w, scaled_z = weights * ~np.isnan(z) * (variance > 0), np.nan_to_num(z) * np.sqrt(variance)
        covariance, parts = w @ ld @ w.T, (w * scaled_z) @ (block[:, None] == np.unique(block))
        with np.errstate(invalid="ignore"):
            noise = w**2 @ variance / (w**2 @ (np.sqrt(variance) / file["se"].to_numpy()))
            polygenic = parts.sum(axis=1) / np.linalg.norm(parts, axis=1)
        single, error = tested(w, scaled_z), noise / np.sqrt(np.diag(covariance))
        top = np.unique(block)[(parts * np.sign(parts.sum(axis=1))[:, None]).argmax(axis=1)]
        yield "z", table["z"], single
        yield "standard error", table["standard_error"] / error, error / error
        yield "p_polygenic", table["p_polygenic"], 2 * stats.norm.sf(np.abs(polygenic))
        yield "without the top locus", table["z_without_top_locus"], tested(w * (block != top[:, None]), scaled_z)
        named, scale = [0, 1, 2, 4], np.sqrt(np.diag(covariance))[[0, 1, 2, 4]]
        inverse = np.linalg.inv(covariance[np.ix_(named, named)] / np.outer(scale, scale)) / np.outer(scale, scale)
        sums = parts[named].sum(axis=1)
        of_panel = leaks(design, w[named] / scale[:, None], sums / scale) / scale**2
        joint = inverse @ sums / np.sqrt(variances := np.diag(inverse) + of_panel)
        yield "joint z", found.conditional.filter(model="named", study=table["outcome"][0])["z"], joint
        studies.append((single, error, 0 * error))
        joint_studies.append((joint, noise[named] * np.sqrt(variances), noise[named] * np.sqrt(of_panel)))
    pooled_joint = found.conditional.filter(model="named", study="meta-analysis")
    for name, table, pair in (
        ("pooled z", found.meta.sort("trait"), studies),
        ("pooled joint z", pooled_joint, joint_studies),
    ):
        z, error, shared = np.array(pair).transpose(1, 0, 2)
        pooled_variance = (error**-2).sum(axis=0) + 2 * (shared / error**2).prod(axis=0)
        yield name, table["z"], (z / error).sum(axis=0) / np.sqrt(pooled_variance)
    part = kinlocus.bwas(library=library, sumstats=given["sumstats"], traits=["t1", "t4"]).associations.sort("trait")
    yield "z of part of the library", part["z"], studies[0][0][[1, 4]]


def mr(design: Design) -> Pairs:
    rng, count = design.rng, len(design)
    effects = 0.1 * rng.normal(size=count) * (rng.random(count) < rng.choice([0.01, 0.05, 0.3]))
    effects[rng.integers(count)] = 1.0 if "huge locus" in design.odd else 0.1
    exposure = design.gwas(effects * 10.0 ** rng.choice([0, 0, -0.7]))
    outcome = design.gwas(0.3 * effects + rng.choice([0, 0.003]) * rng.normal(size=count))
    unit = 10.0 ** rng.integers(-6, 6)
    rescaled = design.disguised(exposure).with_columns(pl.col("beta", "se") * unit)
    options = {"genotypes": design.genotypes, "preset": rng.choice(["strict", "paper"]).item()}
    try:
        found = kinlocus.mr(exposure=rescaled, outcome=design.disguised(outcome), **options)
    except InputError as error:
        if "instrument" not in str(error):
            raise
        return
    at = found.instruments["id"].str.slice(2).cast(int).to_numpy() - 1_000_000_000
    signs = np.sign(exposure["beta"].to_numpy()[at])
    bx, by, se = (
        exposure["beta"].to_numpy()[at] * signs * unit,
        outcome["beta"].to_numpy()[at] * signs,
        outcome["se"].to_numpy()[at],
    )
    r = np.atleast_2d(np.corrcoef(design.centred[at] * signs[:, None])) * design.same_chromosome()[np.ix_(at, at)]

    def regression(columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
        x, y, own = (columns / se[:, None])[rows], (by / se)[rows], r[np.ix_(rows, rows)]
        solver = np.linalg.pinv(x / np.linalg.norm(x, axis=0)) / np.linalg.norm(x, axis=0)[:, None]
        residual = np.eye(len(y)) - x @ solver
        freedom = min(np.trace(residual @ own), len(y) - x.shape[1])
        dispersion = max(y @ residual @ y / freedom, 1) if freedom > 0.01 else 1
        variances = np.maximum(np.diag(solver @ own @ solver.T), np.diag(solver @ solver.T))
        return np.array([solver @ y, np.sqrt(dispersion * variances)])

    def ours(method: str) -> tuple[float, ...]:
        return found.estimates.filter(method=method).select("effect", "standard_error").row(0)

    everyone = np.arange(len(at))
    yield "IVW", ours("ivw_random"), regression(bx[:, None], everyone)[:, 0]
    if len(at) >= 3:
        line = regression(np.column_stack([bx, np.ones(len(at))]), everyone)
        yield "Egger", ours("egger"), line[:, 0]
        yield "Egger's intercept", ours("egger_intercept"), line[:, 1]
        order = np.argsort(by / bx)
        steps = ((bx / se) ** 2 / ((bx / se) ** 2).sum())[order]
        yield "median", ours("weighted_median")[0], np.interp(0.5, steps.cumsum() - steps / 2, (by / bx)[order])
        without = [regression(bx[:, None], np.delete(everyone, one))[:, 0] for one in everyone]
        yield "leave one out", found.leave_one_out.select("effect", "standard_error").to_numpy(), without


def meta(design: Design) -> Pairs:
    rng, count = design.rng, len(design)
    effects, unit = 0.02 * rng.normal(size=count) * (1 + 30 * ("huge locus" in design.odd)), 10.0 ** rng.integers(-5, 4)
    files = [
        design.gwas(effects * rng.choice([1, 1, 0, 2]), 10 ** rng.uniform(2.5, 6)).with_columns(
            pl.col("beta", "se") * unit
        )
        for _ in range(rng.integers(2, 7))
    ]
    y, v, n = (np.array([file[name] for file in files]) for name in ("beta", "se", "n"))
    has, given = ~np.isnan(y), [design.disguised(file) for file in files]
    y, v, n, has = (values[:, has.any(axis=0)] for values in (np.nan_to_num(y), v**2, n, has))
    first = design.variants.filter(np.any([file["beta"].is_not_nan() for file in files], axis=0))

    def run(**options: str) -> pl.DataFrame:
        table = first.select(rsid="id", own="effect_allele").join(
            kinlocus.meta(sumstats=given, **options).results, "rsid", "left", maintain_order="left"
        )
        return table.with_columns(pl.col("^(beta|z)$") * (2 * (pl.col("own") == pl.col("effect_allele")).cast(int) - 1))

    def pooled(between: np.ndarray | float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        weights = has / (v + between)
        mean = (weights * y).sum(axis=0) / weights.sum(axis=0)
        return mean, weights, (weights * (y - mean) ** 2).sum(axis=0)

    def restricted(between: np.ndarray) -> np.ndarray:
        _, weights, q = pooled(between)
        return -(has * np.log(v + between)).sum(axis=0) - np.log(weights.sum(axis=0)) - q

    (mean, weights, q), freedom, fixed = pooled(0.0), np.where(has.sum(axis=0) > 1, has.sum(axis=0) - 1, np.nan), run()
    yield "effect", fixed["beta"] / fixed["standard_error"], mean * np.sqrt(weights.sum(axis=0))
    yield "P of heterogeneity", fixed["p_heterogeneity"], stats.chi2.sf(q, freedom)
    with np.errstate(invalid="ignore", divide="ignore"):
        between = np.fmax((q - freedom) / (weights.sum(axis=0) - (weights**2).sum(axis=0) / weights.sum(axis=0)), 0)
    yield "DerSimonian and Laird", run(method="random-effects")["beta"], pooled(between)[0]
    reached = restricted(run(method="random-effects", tau2="reml")["tau2"].to_numpy())
    best = np.max([restricted(v.min(axis=0) * factor) for factor in [0, *np.geomspace(1e-3, 1e9, 200)]], axis=0)
    yield "REML at the highest peak", 1 + np.maximum(best - reached, 0), np.ones(len(best))
    by_size = (has * np.sqrt(n / v) * y).sum(axis=0) / np.sqrt((has * n).sum(axis=0))
    yield "by sample size", run(method="sample-size")["z"], by_size


def ldsc(design: Design) -> Pairs:
    """LDSC's one-step regression, with a jackknife that refits by least squares. Heritability may be 0."""
    rng, count, m = design.rng, 3000, 1e5
    ld, h2 = 1 + rng.gamma(2, 20, count), rng.choice([0, 0.005, 0.3, 0.8], 2)
    n = 10 ** rng.uniform(3.5, 5, (2, 1)) * rng.uniform(0.1 if "varying N" in design.odd else 1, 1, (2, count))
    shared = rng.normal(size=(2, count))
    z = np.sqrt(n * h2[:, None] * ld / m) * (0.8 * shared[0] + 0.6 * rng.normal(size=(2, count)))
    z += 0.5 * shared[1] + np.sqrt(0.75) * rng.normal(size=(2, count))
    z[0, 1000:1005] += 30 * ("huge locus" in design.odd)
    scores = pl.DataFrame(
        {"CHR": 1, "SNP": [f"rs{at}" for at in range(count)], "BP": 1000 + np.arange(count), "L2": ld}
    )
    named = scores.select(id="SNP", effect_allele=pl.lit("A"), other_allele=pl.lit("G"), se=0.01)
    files = [design.disguised(named.with_columns(beta=0.01 * z[at], n=n[at])) for at in range(2)]
    options = {"ref_ld": scores, "m": m, "n_min": 0, "n_blocks": 20, "pop_prev": 0.01, "samp_prev": 0.003}
    found = kinlocus.ldsc_rg(sumstats=files, **options).rg.row(0, named=True)

    def fit(y: np.ndarray, size: np.ndarray, null: float, variance: Callable[..., np.ndarray]) -> np.ndarray:
        """[1 + blocks, 2]: the slope and the intercept."""
        x = np.column_stack([size * ld / m, np.ones(count)])
        line = (y.mean() - null) / x[:, 0].mean(), null
        for _ in range(3):
            root = (ld * variance(*line)) ** -0.5
            line = np.linalg.lstsq(x * root[:, None], y * root)[0]
        kept = [np.arange(count) // (count // 20) != block for block in range(-1, 20)]
        return np.array([np.linalg.lstsq((x * root[:, None])[rows], (y * root)[rows])[0] for rows in kept])

    def mean(at: int, slope: float, base: float) -> np.ndarray:
        return np.clip(slope, 0, 1) * n[at] * ld / m + base

    one, two = (fit(z[at] ** 2, n[at], 1, lambda *line, at=at: mean(at, *line) ** 2) for at in range(2))
    if min(one[0, 1], two[0, 1]) <= 0:
        return
    both, own = np.sqrt(n[0] * n[1]), mean(0, *one[0]) * mean(1, *two[0])
    cross = fit(z[0] * z[1], both, 0, lambda slope, base: own + (np.clip(slope, -1, 1) * both * ld / m + base) ** 2)
    with np.errstate(invalid="ignore"):
        rg = cross[:, 0] / np.sqrt(one[:, 0]) / np.sqrt(two[:, 0])
    for name, values in {"h2_1": one[:, 0], "intercept_2": two[:, 1], "gencov": cross[:, 0], "rg": rg}.items():
        yield name, [found[name], found[f"{name}_se"]], [values[0], np.sqrt(19) * values[1:].std() + 0 * values[0]]
    factor = (0.01 * 0.99) ** 2 / (0.003 * 0.997 * stats.norm.pdf(stats.norm.isf(0.01)) ** 2)
    yield "liability scale", found["h2_1_liability"], one[0, 0] * factor


def strong_score(_: Path) -> Iterator[Check]:
    """Two scores on one chromosome correlate by 0.6. Each draw has its own panel of 503."""
    rng, people = np.random.default_rng(0), 503
    root = np.linalg.cholesky([[1, 0.6], [0.6, 1]])
    for strength in (5, 20, 50):
        z = []
        for _ in range(40_000):
            values = root @ rng.normal(size=(2, people))
            covariance = Covariance(np.cov(values, ddof=0), values[:, None], people)
            joint = joint_test(covariance.matrix, strength * np.array([1, 0.6]) + root @ rng.normal(size=2))
            widening = np.sqrt(1 + panel_variance(joint, covariance)[1] / joint.inverse[1, 1])
            z.append((joint.z[1], joint.z[1] / widening))
        plain, ours = (np.abs(z) > 1.96).mean(axis=0)
        measured = f"{ours:.3f} at P < 0.05; the paper's test {plain:.3f}"
        yield Check(f"a null score, given one with a z of {strength}", measured, "0.04 to 0.06", 0.04 < ours < 0.06)


def two_steps(_: Path) -> Iterator[Check]:
    rng = np.random.default_rng(0)
    ld = 1 + rng.gamma(2, 50, 1_000_000)
    for n in (50_000, 500_000):
        z, design = np.sqrt(1 + n * 0.5 * ld / 6e6) * rng.normal(size=len(ld)), regressions.Design(ld, ld, 6e6)
        two, one = (regressions.heritability(design, z, np.full(len(z), n), cutoff=at).estimate for at in (30, np.inf))
        measured = f"{two:.3f} in two steps, {one:.3f} in one"
        name = f"h2 of 0.5, with a mean chi-square of {np.mean(z**2):.1f}"
        yield Check(name, measured, "one step within 0.01", abs(one - 0.5) < 0.01)


if __name__ == "__main__":
    compared = {compare.__name__: over_designs(compare) for compare in (bwas, mr, meta, ldsc)}
    sys.exit(run_named(compared | {"strong-score": strong_score, "two-steps": two_steps}, __doc__))
