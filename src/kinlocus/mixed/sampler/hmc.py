"""Split Hamiltonian Monte Carlo for a batch of chains.

The posterior is a standard normal times a small remainder. Motion under the normal is an exact rotation, so only the
remainder's kicks bring error, and a few gradients carry a chain the quarter turn that gives an independent draw.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from kinlocus.mixed.sampler.density import Target, Variants, log_excess

LONGEST_RUN = 250
QUARTER_TURN = 1.5708
_DIVERGENCE = 1000.0
_JITTER = 0.3


class Kernel(NamedTuple):
    """The head is `centre + scale @ position`, with a lower triangular scale."""

    centre: Any
    scale: Any
    step: Any
    effect_pace: Any
    """The effect's step over that of the rest. 0 holds it still."""
    knots: Any
    """Edges of equally likely bins, from which jumps of the effect are proposed. Without any there are no jumps."""


class Trace(NamedTuple):
    """`LONGEST_RUN` rows, of which a run fills the first."""

    head: Any
    energy_error: Any
    slope: Any
    """Of the log posterior, in the first coordinate of the position."""


class _Point(NamedTuple):
    position: Any
    white: Any
    excess: Any
    position_force: Any
    white_force: Any
    predictor: Any


def advance(
    target: Target, variants: Variants, kernel: Kernel, position: Any, white: Any, key: Any, iterations: Any, steps: Any
) -> tuple[Any, ...]:
    """The last position, white coordinates and linear predictor, then the fields of a `Trace` of the way there."""
    size, chains = position.shape
    moves = 2 if len(kernel.knots) else 1

    def head_at(position: Any) -> Any:
        return kernel.centre + (kernel.scale * position).sum(axis=1)

    def evaluate(position: Any, white: Any) -> _Point:
        def excess(position: Any, white: Any) -> Any:
            value, predictor = log_excess(target, variants, head_at(position), white)
            return value + (position**2).sum(axis=0) / 2, predictor

        value, pull_back, predictor = jax.vjp(excess, position, white, has_aux=True)
        position_force, white_force = pull_back(jnp.ones_like(value))
        return _Point(position, white, value, position_force, white_force, predictor)

    def iterate(index: Any, carried: tuple[_Point, Trace]) -> tuple[_Point, Trace]:
        start, trace = carried
        # Pass -1 goes nowhere and only evaluates the starting point, so that the density is compiled once.
        is_first = index < 0
        is_jump = ~is_first & (index % moves < moves - 1)
        is_still = is_first | is_jump
        momentum_key, uniform_key = jax.random.split(jax.random.fold_in(key, index + 1))
        momentum = jax.random.normal(momentum_key, (size + len(white), chains), jnp.float32)
        jitter, threshold = jax.random.uniform(uniform_key, (2, chains), jnp.float32)
        step = jnp.where(is_still, 0, kernel.step * (1 + _JITTER * (2 * jitter - 1)))
        position_step = jnp.broadcast_to(step, (size, chains)).at[0].multiply(kernel.effect_pace)

        def leap(_: Any, moving: tuple[_Point, Any, Any]) -> tuple[_Point, Any, Any]:
            point, ahead, white_ahead = moving
            position, ahead = _rotate(point.position, ahead + position_step / 2 * point.position_force, position_step)
            white, white_ahead = _rotate(point.white, white_ahead + step / 2 * point.white_force, step)
            point = evaluate(position, white)
            return point, ahead + position_step / 2 * point.position_force, white_ahead + step / 2 * point.white_force

        momenta = momentum[:size], momentum[size:]
        launch, bias = _jump(kernel, start.position, jitter, is_jump) if moves > 1 else (start.position, 0)
        moving = (start._replace(position=launch), *momenta)
        end, *last = jax.lax.fori_loop(0, jnp.where(is_still, 1, steps), leap, moving)
        error = start.excess - end.excess + bias
        error += _gain(start.position, momenta[0], end.position, last[0])
        error += _gain(start.white, momenta[1], end.white, last[1])
        error = jnp.where(jnp.isfinite(error), error, jnp.inf)
        point = jax.tree.map(lambda new, old: jnp.where(is_first | (jnp.log(threshold) < -error), new, old), end, start)
        seen = Trace(head_at(point.position), error, point.position_force[0] - point.position[0])
        return point, jax.tree.map(lambda rows, row: rows.at[jnp.maximum(index, 0) // moves].set(row), trace, seen)

    blank = _Point(position, white, *map(jnp.zeros_like, (position[0], position, white, variants.genotypes)))
    trace = Trace(
        *(jnp.zeros((LONGEST_RUN, *like.shape), jnp.float32) for like in (position, position[0], position[0]))
    )
    point, trace = jax.lax.fori_loop(-1, iterations * moves, iterate, (blank, trace))
    return point.position, point.white, point.predictor, *trace


def has_diverged(energy_error: Any) -> Any:
    return energy_error > _DIVERGENCE


def _jump(kernel: Kernel, position: Any, share: Any, is_wanted: Any) -> tuple[Any, Any]:
    """A fresh effect, which can cross between the peaks of a posterior. Also returns the log ratio of proposals."""
    knots = (kernel.knots - kernel.centre[0]) / kernel.scale[0, 0]
    low, widths = knots[:-1], jnp.diff(knots, axis=0)
    proposed = knots[0] + (widths * jnp.clip(share * len(widths) - jnp.arange(len(widths))[:, None], 0, 1)).sum(axis=0)
    old, new = (jnp.where((low <= at) & (at < knots[1:]), 1 / widths, 0).sum(axis=0) for at in (position[0], proposed))
    is_made = is_wanted & (kernel.effect_pace > 0)
    return position.at[0].set(jnp.where(is_made, proposed, position[0])), jnp.where(is_made, jnp.log(new / old), 0)


def _rotate(position: Any, momentum: Any, angle: Any) -> tuple[Any, Any]:
    cosine, sine = jnp.cos(angle), jnp.sin(angle)
    return cosine * position + sine * momentum, cosine * momentum - sine * position


def _gain(position: Any, momentum: Any, new_position: Any, new_momentum: Any) -> Any:
    """In the normal's energy, taken element by element to keep its digits."""
    return (new_position**2 + new_momentum**2 - (position**2 + momentum**2)).sum(axis=0) / 2
