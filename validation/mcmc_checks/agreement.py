"""The sampler, at its default settings, beside NUTS and beside the scan."""

from functools import partial

import numpy as np
import polars as pl
from checks import Check
from gwas_checks.cohorts import KINDS, families
from gwas_checks.posteriors import COHORTS, REFERENCE, planted_cohort
from scipy import stats

import kinlocus
from kinlocus.mixed.components import Component
from kinlocus.mixed.priors import MODELS
from kinlocus.mixed.sampler import EffectPrior, Model, Sampler, Settings
from kinlocus.parallel import thread_count

_SETTINGS = Settings(threads=thread_count(None))
_WITHIN = 0.12


def _close(name, means, sds, true_means, true_sds, *, within=_WITHIN, spread=0.1):
    error, ratio = np.abs((np.array(means) - true_means) / true_sds).max(), np.array(sds) / true_sds
    measured = f"worst mean {error:.3f} SD off, SD ratio {ratio.min():.3f} to {ratio.max():.3f}"
    holds = error < within and np.abs(ratio - 1).max() < spread
    return Check(name, measured, f"within {within} SD and {spread:.0%}", holds)


def _mixed(name, r_hat, ess, divergences):
    measured = f"largest R-hat {max(r_hat):.4f}, smallest ESS {min(ess):.0f}, {sum(divergences)} divergences"
    return Check(f"{name}, mixing", measured, "R-hat at most 1.01", max(r_hat) <= 1.01)


def _scan_reference(trait, out, **options):
    files = {"bfile": REFERENCE / "cohort", "pheno": REFERENCE / "phenotypes.tsv", "grm": REFERENCE / "kinship"}
    model = {"pheno_name": trait, "trait_type": KINDS[trait], "covar_name": "age,female"}
    return kinlocus.gwas(**files, **model, **options, out=out, overwrite=True)


def reference(trait, work):
    truth = pl.read_csv(REFERENCE / "posterior.tsv", separator="\t").filter(trait=trait)
    result = kinlocus.mcmc(
        _scan_reference(trait, work / f"scan-{trait}"), p=1, out=work / f"mcmc-{trait}", overwrite=True
    )
    found, sigma, name = result.variants, result.parameters.filter(kind="sigma"), f"reference, {KINDS[trait]}"
    yield _close(f"{name}, effect", found["posterior_mean"], found["posterior_sd"], *truth["mean", "sd"].to_numpy().T)
    yield _mixed(name, found["r_hat"], found["ess"], found["divergences"])
    # Sigma's tail is heavy, so one variant's SD is noisy in both samplers.
    errors = ((sigma["mean"] - truth["sigma_mean"]) / truth["sigma_sd"]).to_numpy()
    ratio = (sigma["sd"] / truth["sigma_sd"]).median()
    yield Check(
        f"{name}, sigma",
        f"worst mean {np.abs(errors).max():.3f} SD off, on average {errors.mean():+.3f}, median SD ratio {ratio:.3f}",
        "within 0.2 SD, 0.05 on average, and 10%",
        np.abs(errors).max() < 0.2 and abs(errors.mean()) < 0.05 and abs(ratio - 1) < 0.1,
    )


def simulated(name, trait, work):
    traits, covariates, kinship, genotypes = planted_cohort(name)

    def nuts(label, rows):
        if not (path := work / f"nuts-{name}-{trait}{label}.npy").exists():
            from gwas_checks.nuts import sample_effects

            np.save(path, sample_effects(traits[trait], covariates, kinship, rows, quantitative=trait == "score"))
        return np.load(path)

    model = Model(traits[trait], covariates, [Component("kinship", np.arange(len(kinship)), kinship)], trait == "score")
    centred = genotypes - genotypes.mean(1, keepdims=True)
    found = list(Sampler(model, _SETTINGS, len(centred)).sample(centred, EffectPrior.of(len(centred))))
    means, sds = (np.array([summary(one.effect) for one in found]) for summary in (np.mean, np.std))
    exact = list(nuts("", genotypes))
    # One chain of NUTS has a Monte Carlo error of up to 0.04 SD, so a miss is judged by four new chains.
    for row, draws in enumerate(exact):
        if abs(means[row] - draws.mean()) >= _WITHIN * draws.std():
            exact[row] = nuts(f"-{row}", genotypes[[row] * 4])
    title = f"{name}, {KINDS[trait]}"
    again = sum(draws.ndim > 1 for draws in exact)
    effect = f"{title}, effect" + f" ({again} beside four new chains)" * bool(again)
    yield _close(effect, means, sds, *(np.array(list(map(of, exact))) for of in (np.mean, np.std)))
    yield _mixed(title, *zip(*((one.r_hat, one.effect_ess, one.divergences) for one in found), strict=True))


def components(trait, work):
    """Three visits a person, with kinship and intercepts for person and site."""
    cohort = families(120, 21, generations=2)
    kinship = np.corrcoef(stats.zscore(cohort.dosages(4000, 0.3), axis=1).T)
    rng, person = cohort.rng, np.repeat(np.arange(120), 3)
    site, covariates = rng.integers(6, size=360), np.c_[cohort.covariates[person], np.tile([0, 1, 2], 120)]
    genotype = cohort.dosages(1, 0.3)[:, person]
    from mcmc_checks.plain_model import nuts, root_of

    roots = [root_of(kinship)[person], np.eye(120)[person], np.eye(6)[site]]
    latent = sum(root @ rng.normal(size=root.shape[1]) for root in roots) + 0.5 * genotype[0] + rng.logistic(size=360)
    values = latent if trait == "score" else np.searchsorted(np.quantile(latent, [0.3, 0.7]), latent)
    if not (path := work / f"nuts-components-{trait}.npz").exists():
        chain = nuts(values, covariates, genotype, roots, quantitative=trait == "score", warm_up=500, draws=6000)
        np.savez(path, **next(chain))
    parts = [Component("kinship", person, kinship), Component("person", person), Component("site", site)]
    model, exact = Model(values, covariates, parts, trait == "score"), np.load(path)
    (found,) = Sampler(model, _SETTINGS).sample(genotype - genotype.mean(), EffectPrior.of(1))
    ours = np.dstack([found.effect, found.coefficients * covariates.std(0), found.sds]) / model.unit
    ours[..., -3:] = np.log(ours[..., -3:])
    theirs = np.c_[exact["effect"], exact["beta"], np.log(exact["sigma"])]
    name = f"three components, {KINDS[trait]}"
    yield _close(
        f"{name}, effect, coefficients and log SDs", ours.mean((0, 1)), ours.std((0, 1)), theirs.mean(0), theirs.std(0)
    )
    yield _mixed(name, [found.r_hat], [found.effect_ess], [found.divergences])


def prior(model, trait, work):
    """The ten planted variants and six others, under published results that agree, are silent and conflict."""
    sites = _scan_reference(trait, None).variants.head(16)
    z = np.resize([4, -6, -5, 0.5, 8, 2, 3, -9], 16)
    published = sites.select(
        *("chromosome", "base_pair_location", "effect_allele", "other_allele"),
        beta=pl.col("standard_error") / 3 * z,
        standard_error=pl.col("standard_error") / 3,
    )
    scan = _scan_reference(trait, work / "scan-prior", prior=_saved(published, work / "prior.tsv"), prior_model=model)
    found, name = kinlocus.mcmc(scan, extract=sites["id"].to_list()).variants, f"prior {model}, {KINDS[trait]}"
    columns = found["scan_posterior_mean", "scan_posterior_sd", "posterior_mean", "posterior_sd"].to_numpy().T
    yield _close(f"{name}, scan beside sampler", *columns, within=0.15, spread=0.15)
    yield _mixed(name, found["r_hat"], found["ess"], found["divergences"])
    if trait == "score":
        flipped = published.with_columns(
            effect_allele="other_allele", other_allele="effect_allele", beta=-pl.col("beta")
        )
        again = kinlocus.mcmc(scan, extract=sites["id"].to_list(), prior=_saved(flipped, work / "flipped.tsv")).variants
        is_same = again.equals(found)
        yield Check(f"{name}, on the other allele", "identical" if is_same else "different", "identical", is_same)


def _saved(table, path):
    table.write_csv(path, separator="\t")
    return path


CHECKS = {
    **{f"reference-{trait}": partial(reference, trait) for trait in KINDS},
    **{f"{name}-{trait}": partial(simulated, name, trait) for name in COHORTS for trait in KINDS},
    **{f"components-{trait}": partial(components, trait) for trait in ("stage", "score")},
    **{f"prior-{model}-{trait}": partial(prior, model, trait) for model in MODELS for trait in KINDS},
}
