import numpy as np
import pytest
from scipy.signal import lfilter

from kinlocus.mixed.sampler import diagnostics


@pytest.mark.parametrize("memory", [-0.3, 0.0, 0.5, 0.9])
def test_diagnostics_are_those_of_arviz(memory):
    arviz = pytest.importorskip("arviz")
    rng = np.random.default_rng(3)
    draws = lfilter([1], [1, -memory], rng.standard_t(3, (3, 4, 501)))
    draws[1, 0] *= 2
    draws[2] = draws[2].round(1)
    r_hat, ess = diagnostics.r_hat_and_ess(draws)
    assert r_hat == pytest.approx([float(arviz.rhat(one)) for one in draws], abs=2e-4)
    assert ess == pytest.approx([float(arviz.ess(one)) for one in draws], rel=0.02)
    assert diagnostics.standard_error(draws) == pytest.approx([np.ravel(arviz.mcse(one))[0] for one in draws], rel=0.02)


def test_chains_that_stand_still_or_apart_are_caught():
    noise = np.random.default_rng(1).normal(size=(4, 400))
    apart = np.arange(4.0)[:, None]
    r_hat, _ = diagnostics.r_hat_and_ess(np.array([noise, noise + apart / 3, 0 * noise + apart, 0 * noise]))
    assert r_hat[0] < 1.01 and (r_hat[1:] > 1.05).all()
