import io
import shutil
import subprocess

import numpy as np
import pytest
from scipy import optimize, special, stats

from kinlocus.kernels.meta import log10_chi_square_tail
from kinlocus.scores.meta import genomic_inflation, pool, pool_random

METAFOR = """
suppressMessages(library(metafor))
values <- as.matrix(read.table(file("stdin")))
for (row in seq_len(nrow(values))) for (method in c("DL", "REML")) {
  fit <- suppressWarnings(rma(values[row, 1:6], sei = values[row, 7:12], method = method,
                              control = list(threshold = 1e-12, maxiter = 10000, stepadj = 0.5)))
  cat(sprintf("%.12g", c(fit$b, fit$se, fit$tau2, fit$QE, fit$QEp)), "\\n")
}
"""


def draw(count):
    rng = np.random.default_rng(1)
    errors = rng.uniform(0.05, 0.4, (6, count))
    effects = rng.normal(0.1, np.hypot(errors, rng.uniform(0, 0.4, count)))
    effects[2:][rng.random((4, count)) < 0.3] = np.nan
    return effects, errors


def test_random_effects_equal_metafor():
    effects, errors = draw(25)
    text = "\n".join(" ".join(map(str, row)) for row in np.vstack([effects, errors]).T).replace("nan", "NA")
    if not shutil.which("Rscript"):
        pytest.skip("R is absent")
    answer = subprocess.run(["Rscript", "-e", METAFOR], input=text, capture_output=True, text=True, check=False)
    if "no package called" in answer.stderr:
        pytest.skip("metafor is absent")
    expected, fixed = np.loadtxt(io.StringIO(answer.stdout)), pool(effects / errors, errors)
    for reml in (False, True):
        pooled, between = pool_random(effects / errors, errors, fixed, reml=reml)
        found = [pooled.z * pooled.standard_error, pooled.standard_error, between, fixed.q, fixed.p_heterogeneity]
        assert np.transpose(found) == pytest.approx(expected[int(reml) :: 2], rel=1e-5, abs=1e-8)


def test_the_variance_between_studies_solves_its_equations():
    effects, errors = draw(40)
    fixed = pool(effects / errors, errors)
    moments, reml = (pool_random(effects / errors, errors, fixed, reml=reml)[1] for reml in (False, True))
    for at in range(40):
        present = ~np.isnan(effects[:, at])
        y, v = effects[present, at], errors[present, at] ** 2

        def deviance(between, y=y, v=v):
            w = 1 / (v + between)
            return np.log(w.sum()) - np.log(w).sum() + w @ (y - np.average(y, weights=w)) ** 2

        q = ((y - np.average(y, weights=1 / v)) ** 2 / v).sum()
        assert moments[at] == pytest.approx(max(q - len(y) + 1, 0) / ((1 / v).sum() - (v**-2).sum() / (1 / v).sum()))
        assert deviance(reml[at]) <= optimize.minimize_scalar(deviance, bounds=(0, 5)).fun + 1e-9


def test_one_study_or_none():
    z, errors = np.array([[2.0, np.nan], [np.nan, np.nan]]), np.full((2, 2), 0.1)
    fixed = pool(z, errors)
    for reml in (False, True):
        pooled, between = pool_random(z, errors, fixed, reml=reml)
        np.testing.assert_allclose([pooled.z, pooled.standard_error, between], [[2, np.nan], [0.1, np.nan], [0, 0]])
    assert np.isnan([fixed.q, fixed.i_squared, fixed.p_heterogeneity]).all()


def test_the_chi_square_tail_near_and_far():
    q, freedom = (
        grid.ravel() for grid in np.meshgrid([0, 1e-9, 0.7, 9, 300, 1199, 1201, 1350], [1.0, 2, 3, 8, 51, 999])
    )
    assert log10_chi_square_tail(q, freedom) == pytest.approx(np.log10(stats.chi2.sf(q, freedom)), rel=1e-9, abs=1e-12)
    far = log10_chi_square_tail(np.array([1e4, 1e4]), np.array([1.0, 2.0])) * np.log(10)
    assert far == pytest.approx([special.log_ndtr(-100) + np.log(2), -5000], rel=1e-12)


@pytest.mark.parametrize("count", [1, 10, 11])
def test_genomic_inflation(count):
    z = np.random.default_rng(count).normal(size=count)
    assert genomic_inflation(z) == pytest.approx(np.median(z**2) / stats.chi2.median(1))


def test_reml_finds_the_highest_of_two_peaks():
    """Three large studies nearly agree, and two small ones lie far from them. The lower peak is near 9."""
    y, errors = np.array([[48.4, -61.0, -6.5, -2.2, -0.7], [27.2, 16.3, 2.1, 1.7, 1.5]])[:, :, None]
    grid = np.linspace(0, 2000, 20_001)
    w = 1 / (errors**2 + grid)
    deviance = np.log(w.sum(0)) - np.log(w).sum(0) + (w * (y - (w * y).sum(0) / w.sum(0)) ** 2).sum(0)
    between = pool_random(y / errors, errors, pool(y / errors, errors), reml=True)[1]
    assert between[0] == pytest.approx(grid[deviance.argmin()], abs=0.1)
