"""Hamiltonian Monte Carlo on the exact mixed model, batched over variants and chains. Importing this loads JAX."""

from kinlocus.mixed.sampler.model import Draws, Model
from kinlocus.mixed.sampler.prior import EffectPrior
from kinlocus.mixed.sampler.schedule import Sampler, Settings

__all__ = ["Draws", "EffectPrior", "Model", "Sampler", "Settings"]
