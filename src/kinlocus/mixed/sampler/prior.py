"""The priors on a set of variants' effects, in a form that JAX can carry."""

from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np

from kinlocus.mixed import priors


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class EffectPrior:
    """Arrays have a number a variant. One without a published result has a normal prior with this precision."""

    precision: Any
    is_published: Any
    centre: Any
    spread: Any
    model: str | None = field(metadata={"static": True})

    @classmethod
    def of(cls, count: int, prior_sd: float = 1.0, published: priors.Priors | None = None) -> EffectPrior:
        model, centre, spread = published or (None, np.full(count, np.nan), np.ones(count))
        known = ~np.isnan(centre)
        return cls(np.full(count, prior_sd**-2), known, np.where(known, centre, 0), np.where(known, spread, 1), model)

    def take(self, chosen: Any) -> EffectPrior:
        return jax.tree.map(lambda numbers: numbers[chosen], self)

    def log_density(self, effects: Any, xp: Any = np) -> Any:
        normal = -self.precision * effects**2 / 2
        if self.model is None:
            return normal
        published = priors.log_density(self.model, effects, self.centre, self.spread, xp)
        return xp.where(self.is_published, published, normal)
