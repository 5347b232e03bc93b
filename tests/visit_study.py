"""A cohort of families with repeated visits, whose variances and effects are known."""

from typing import NamedTuple

import numpy as np
import polars as pl


class VisitStudy(NamedTuple):
    visits: pl.DataFrame
    """FID, IID, site, age, sex, then the quantitative `memory`, `speed`, `language` and `reasoning`, the ordinal
    `stage` and the binary `impaired`."""
    scores: pl.DataFrame
    """FID, IID, then S1 and so on. Only S1 has an effect."""


def simulate_visits(people, visits, *, scores=3, sites=6, sds=(0.9, 0.7, 0.0), effect=0.2, seed=1):
    """`sds` are those of the person, the family and the site. The rows come in random order."""
    rng = np.random.default_rng(seed)
    family = np.repeat(np.arange(people), rng.integers(1, 8, people))[:people]
    person = rng.permutation(np.r_[np.arange(people), rng.integers(people, size=visits - people)])
    groups = person, family[person], family[person] % sites
    standard = np.sqrt(0.5) * (rng.normal(size=(people, scores)) + rng.normal(size=(people, scores))[family])
    age = np.round(rng.normal(70, 8, people)[person] + rng.uniform(0, 8, visits), 1)
    sex = rng.integers(2, size=people)[person]

    def predictor():
        intercepts = sum(sd * rng.normal(size=people)[group] for sd, group in zip(sds, groups, strict=True))
        return 0.05 * (age - 74) + 0.3 * sex + effect * standard[person, 0] + intercepts

    traits = {
        name: 50 + 10 * (predictor() + rng.normal(size=visits)) for name in ["memory", "speed", "language", "reasoning"]
    }
    traits["stage"] = 1 + np.digitize(predictor() + rng.logistic(size=visits), [-1, 0.5, 2])
    traits["impaired"] = (predictor() + rng.logistic(size=visits) > 1).astype(int)
    ids = pl.DataFrame({"FID": [f"F{number}" for number in family], "IID": [f"P{number}" for number in range(people)]})
    columns = pl.DataFrame({"site": [f"site{number}" for number in groups[2]], "age": age, "sex": sex, **traits})
    values = (standard + rng.normal(size=scores)) * 10 ** rng.uniform(-3, 2, scores)
    return VisitStudy(
        ids[person].hstack(columns), ids.hstack(pl.DataFrame(values, [f"S{at + 1}" for at in range(scores)]))
    )
