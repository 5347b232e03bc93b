"""Warm up, then sample each posterior until its diagnostics are good or its allowance is spent."""

import copy
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from kinlocus.mixed.components import Component
from kinlocus.mixed.sampler import diagnostics, hmc, tails
from kinlocus.mixed.sampler.chains import Chains, Runner
from kinlocus.mixed.sampler.density import Variants, white_size
from kinlocus.mixed.sampler.model import Draws, Model
from kinlocus.mixed.sampler.pilot import Layout, run_pilot
from kinlocus.mixed.sampler.prior import EffectPrior
from kinlocus.mixed.sampler.rough import Rough
from kinlocus.parallel import ordered_map

LARGEST_R_HAT = 1.01
LEAST_ESS_OF_ANY = 400
_WINDOWS = (20, 50, 50, 50, 100, 100, 200, 200)
_MOST_RESTARTS = 3
_WIDEST_BATCH, _NUMBERS_IN_A_BATCH = 64, 2**18
_WIDEST_ON_A_GPU, _NUMBERS_ON_A_GPU, _NUMBERS_THAT_FILL_A_GPU = 2048, 2**25, 2**21
# Up to here a step is too short to be worth spreading over cores.
_MOST_ROWS_ON_ONE_CORE = 1500
_BATCHES_AT_ONCE, _VARIANTS_AT_ONCE = 16, 1024


@dataclass(frozen=True, kw_only=True)
class Settings:
    chains: int = 4
    draws: int = 1000
    """Of each chain at first. Further draws come in multiples of this."""
    max_draws: int = 16_000
    min_ess: float = 2000
    """For the effect."""
    seed: int = 1
    threads: int = 1
    device: str = "cpu"


@dataclass(eq=False)
class _Job:
    chains: Chains
    rough: Rough
    traces: list[hmc.Trace] = field(default_factory=list)
    restarts: int = 0
    rounds_wanted: int = 1
    draws: Draws = field(init=False)


def _ignore(_: int) -> None:
    pass


def _batch_widths(settings: Settings, rows: int, variant_count: int) -> tuple[int, int]:
    """As `Runner.widths`. A processor's batch stays in its cache. A GPU's costs the same until it fills the cores."""

    def fitting(chains: int, numbers: int) -> int:
        return max(min(chains, numbers // rows) // settings.chains, 1)

    wanted = max(variant_count, 1)
    if settings.device == "gpu":
        wide = min(wanted, fitting(_WIDEST_ON_A_GPU, _NUMBERS_ON_A_GPU))
        return min(wide, fitting(_WIDEST_ON_A_GPU, _NUMBERS_THAT_FILL_A_GPU)), wide
    widest = fitting(_WIDEST_BATCH, _NUMBERS_IN_A_BATCH)
    narrow = min(wanted, 2, widest)
    return narrow, widest if variant_count > widest else narrow


class Sampler:
    """Construction runs the pilot, which every variant then shares. Results repeat with the seed."""

    def __init__(
        self, model: Model, settings: Settings, variant_count: int = 0, prior_model: str | None = None
    ) -> None:
        """`variant_count` is about how many will be given at a time. It and `prior_model` only spare compilations."""
        self._settings, self._rng = settings, np.random.default_rng(settings.seed)
        self._widths = _batch_widths(settings, len(model.response), variant_count)
        self._standard = replace(EffectPrior.of(1), model=prior_model)
        is_small = settings.device == "cpu" and len(model.response) <= _MOST_ROWS_ON_ONE_CORE
        self._device = "core" if is_small else settings.device
        self._layout = run_pilot(model, self._standard, self._device, self._widths[1] * settings.chains, self._rng)

    def fork(self, stream: int, threads: int, components: Sequence[Component] | None = None) -> Sampler:
        """With its own random numbers, and perhaps similar components, such as kinship without one chromosome."""
        other = copy.copy(self)
        other._settings = replace(self._settings, threads=threads)
        other._rng = np.random.default_rng([self._settings.seed, stream + 1])
        if components is not None:
            lessened = replace(self._layout.model, components=components)
            other._layout = Layout(lessened, self._layout.pilot, self._device)
        return other

    def without_variant(self) -> Draws:
        variants = self._layout.variants(np.zeros((1, len(self._layout.rows))), self._standard)
        return self._sample(variants, _ignore, has_effect=False)[0].draws

    def sample(
        self, genotypes: np.ndarray, prior: EffectPrior, advance: Callable[[int], None] = _ignore
    ) -> Iterator[Draws]:
        """A posterior for each row of the [variants, rows] centred genotypes. `advance` counts those done."""
        size = min(self._widths[1] * _BATCHES_AT_ONCE, _VARIANTS_AT_ONCE)
        for start in range(0, len(genotypes), size):
            part = slice(start, start + size)
            jobs = self._sample(self._layout.variants(genotypes[part], prior.take(part)), advance)
            unit = self._layout.model.unit
            posteriors = [tails.Posterior(job.chains, job.draws.effect / unit, job.rough) for job in jobs]
            found = tails.tail_probabilities(self._runner(), posteriors)
            for job, (log_tail, error, is_counted) in zip(jobs, found, strict=True):
                yield replace(job.draws, log_tail=log_tail, log_tail_error=error, tail_is_counted=is_counted)

    def _runner(self) -> Runner:
        return Runner(self._layout.target, self._widths, self._rng, self._settings.threads, self._device)

    def _sample(self, variants: list[Variants], advance: Callable[[int], None], has_effect: bool = True) -> list[_Job]:
        runner, jobs = self._runner(), [self._start(variant) for variant in variants]
        warming = [job.chains for job in jobs]
        for window, iterations in enumerate(_WINDOWS):
            runner.run(warming, iterations)
            settled = [one.tune_steps() & one.tune_scale(one.trace.head[5:], 15) for one in warming]
            warming = [one for one, is_done in zip(warming, settled, strict=True) if not (window and is_done)]
        pending = jobs
        while pending:
            runner.run([job.chains for job in pending], self._settings.draws)
            # Beside a GPU, the diagnostics take longer than the draws.
            needs = ordered_map(lambda job: self._needs_more(job, has_effect), pending, self._settings.threads)
            count, pending = len(pending), [job for job, need in zip(pending, needs, strict=True) if need]
            advance(count - len(pending))
        return jobs

    def _start(self, variant: Variants) -> _Job:
        """Chains start from a rough posterior of the effect, so that they disagree if it has two modes."""
        pilot, count = self._layout.pilot, self._settings.chains
        rough, direction = self._layout.glance(variant)
        even = rough.quantiles((np.arange(100) + 0.5) / 100)
        mean, spread = even.mean(), even.std()
        starts = even[(np.arange(count) * 100 + self._rng.integers(100, size=count)) // count]
        scale = np.c_[spread * direction, pilot.scale[:, 1:]]
        position = np.vstack([(starts - mean) / spread, self._rng.standard_normal((len(scale) - 1, count))])
        white = self._rng.standard_normal((white_size(self._layout.target), count), np.float32)
        centre = pilot.centre + mean * direction
        return _Job(
            Chains(variant, centre, scale, position, white, pilot.steps, rough.knots(), pilot.safe_steps), rough
        )

    def _needs_more(self, job: _Job, has_effect: bool) -> bool:
        chains, settings = job.chains, self._settings
        if hmc.has_diverged(chains.trace.energy_error).any() and job.restarts < _MOST_RESTARTS:
            # Steps that are too long somewhere may keep the chains out of that region: start again with shorter ones.
            job.restarts, job.traces, job.rounds_wanted = job.restarts + 1, [], 1
            chains.tune_scale(chains.trace.head, 1)
            chains.steps = 2 * chains.steps_taken
            return True
        job.traces.append(chains.trace)
        rounds, most_rounds = len(job.traces), settings.max_draws // settings.draws
        if rounds < job.rounds_wanted:
            return True
        heads = np.concatenate([trace.head for trace in job.traces])
        diverging = hmc.has_diverged(np.concatenate([trace.energy_error for trace in job.traces])).T
        job.draws = self._judge(heads, diverging, has_effect)
        if job.draws.converged or rounds >= most_rounds:
            return False
        job.rounds_wanted = min(rounds + max(rounds // 2, 1), most_rounds)
        steps = chains.steps
        chains.tune_steps()
        chains.steps = max(chains.steps, steps)
        chains.tune_scale(heads, 1)
        return True

    def _judge(self, heads: np.ndarray, diverging: np.ndarray, has_effect: bool) -> Draws:
        parameters = self._layout.model.parameters(heads.transpose(1, 2, 0))
        stacked = np.moveaxis(np.dstack(parameters if has_effect else parameters[1:]), -1, 0)
        r_hat, ess = diagnostics.r_hat_and_ess(np.ascontiguousarray(stacked))
        is_good = r_hat.max() <= LARGEST_R_HAT and ess.min() >= min(LEAST_ESS_OF_ANY, self._settings.min_ess)
        is_good &= not has_effect or ess[0] >= self._settings.min_ess
        return Draws(*parameters, diverging, float(r_hat.max()), float(ess.min()), float(ess[0]), bool(is_good))
