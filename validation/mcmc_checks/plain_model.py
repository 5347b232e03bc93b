"""The model as one would first write it in NumPyro, non-centred. It shares no code with kinlocus."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS


def root_of(kinship):
    values, vectors = np.linalg.eigh(kinship)
    return vectors * np.sqrt(values.clip(0))


def model(response, design, genotype, roots, level_count):
    """Each of `roots` is a [rows, columns] factor of one component's covariance. No levels means quantitative."""
    sigma = numpyro.sample("sigma", dist.InverseGamma(2.0, 1.0).expand([len(roots)]))
    stretch = jnp.sqrt(1 + 0.346 * sigma @ sigma) if level_count else 1.0
    eta = design @ numpyro.sample("beta", dist.Normal(0, stretch).expand([design.shape[1]]))
    eta += genotype * numpyro.sample("effect", dist.Normal())
    for index, root in enumerate(roots):
        eta += sigma[index] * (root @ numpyro.sample(f"white{index}", dist.Normal().expand([root.shape[1]])))
    if level_count:
        cuts = numpyro.sample("cuts", dist.ImproperUniform(dist.constraints.ordered_vector, (), (level_count - 1,)))
        numpyro.factor("cut_prior", dist.Normal(0, 5 * stretch).log_prob(cuts).sum())
        numpyro.sample("response", dist.OrderedLogistic(eta, cuts), obs=response)
    else:
        eta += numpyro.sample("intercept", dist.Normal(0, 5))
        numpyro.sample(
            "response", dist.Normal(eta, numpyro.sample("sigma_e", dist.InverseGamma(2.0, 1.0))), obs=response
        )


def nuts(response, covariates, genotypes, roots, *, quantitative, warm_up, draws):
    """One chain for each of the [variants, rows] genotypes, on the standardised scale. The model compiles once."""
    design = (covariates - covariates.mean(0)) / covariates.std(0)
    level_count = 0 if quantitative else int(response.max()) + 1
    response = (response - response.mean()) / response.std() if quantitative else response
    roots = [jnp.asarray(root) for root in roots]

    @jax.jit
    def chain(key, genotype):
        sampler = MCMC(NUTS(model), num_warmup=warm_up, num_samples=draws, progress_bar=False)
        sampler.run(key, response, design, genotype - genotype.mean(), roots, level_count)
        return {name: values for name, values in sampler.get_samples().items() if not name.startswith("white")}

    for index, genotype in enumerate(genotypes):
        yield jax.device_get(chain(jax.random.key(index), genotype))
