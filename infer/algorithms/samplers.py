"""One draw of each sampler. Each is a thin adapter from a library's kernel to the same small state.

Steps and trajectory lengths are times, in which a unit normal oscillates with period 2π.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from numpyro.infer.hmc import hmc
from numpyro.infer.util import ParamInfo

from .coordinates import Coordinates, differentiable, energy_in
from .speeds import speeds_for
from .target import Conditions, Target, random_key

MCLMC_STEPS = 8  # Per draw. Each takes two gradients.
MAX_TREE_DEPTH = 10
# Isokinetic dynamics is singular in one dimension and erratic in a few, so small models get extra unit normals.
MCLMC_MIN_SIZE = 32
# The two-stage integrator of Blanes, Casas & Sanz-Serna 2014 (arXiv:1405.3153). At long steps it biases a field's
# scalars less than McLachlan's 0.193.
_OUTER_KICK = 0.21178


class Walker(NamedTuple):
    """A chain's point `y` with its energy and gradient, and MCLMC's unit momentum and extra coordinates."""

    y: Any
    energy: Any
    slope: Any
    momentum: Any
    extra: Any


class Tuning(NamedTuple):
    """The `trajectory` is HMC's mean length, or the time over which MCLMC's momentum is renewed."""

    step_size: Any
    trajectory: Any
    scalar_speed: Any = 1.0


type Draw = tuple[Walker, jax.Array, dict[str, jax.Array]]  # The new walker, the model's flat vector, and statistics.
type Energy = Callable[[jax.Array], tuple[jax.Array, jax.Array]]  # With its gradient.
type Move = tuple[Walker, dict[str, jax.Array]]


def _numpyro_move(algorithm: str, energy: Energy, walker: Walker, tuning: Tuning, key: jax.Array) -> Move:
    key, jitter = jax.random.split(key)
    # Most modes share one period. A fixed step can hide their U-turn from NUTS, and a fixed length can undo HMC's move.
    step_jitter, length_jitter = jax.random.uniform(jitter, (2,), minval=-1, maxval=1)
    steps = jnp.ceil(tuning.trajectory / tuning.step_size * (1 + 0.5 * length_jitter))
    init, sample = hmc(
        potential_fn=differentiable(energy),
        # Centred, like the energy, so that float32 resolves its changes.
        kinetic_fn=lambda _, momentum: jnp.sum(momentum**2 - 1) / 2,
        algo=algorithm,
    )
    state = init(
        ParamInfo(walker.y, walker.energy, walker.slope),
        num_warmup=0,
        step_size=tuning.step_size * (1 + 0.2 * step_jitter),
        adapt_step_size=False,
        adapt_mass_matrix=False,
        num_steps=jnp.minimum(steps, 2**MAX_TREE_DEPTH - 1).astype(int) if algorithm == "HMC" else None,
        trajectory_length=None,  # pyright: ignore[reportArgumentType]
        max_tree_depth=MAX_TREE_DEPTH,
        rng_key=key,
    )
    state = sample(state)
    statistics = {"n_steps": state.num_steps, "diverging": state.diverging, "acceptance_rate": state.accept_prob}
    return walker._replace(y=state.z, energy=state.potential_energy, slope=state.z_grad), statistics


def _mclmc_move(energy: Energy, walker: Walker, tuning: Tuning, key: jax.Array) -> Move:
    from blackjax.mcmc import integrators
    from blackjax.mcmc.mclmc import build_kernel

    size, total = len(walker.y), len(walker.momentum)

    def extended(value: jax.Array, slope: jax.Array, extra: jax.Array) -> tuple[Any, jax.Array]:
        return -value - jnp.sum(extra**2) / 2, -jnp.concatenate([slope, extra])

    log_density = differentiable(lambda y: extended(*energy(y[:size]), y[size:]))
    integrator = integrators.generate_isokinetic_integrator([_OUTER_KICK, 0.5, 1 - 2 * _OUTER_KICK, 0.5, _OUTER_KICK])
    # A step whose energy error is far beyond any tuned one is undone, and counted as a divergence.
    kernel = build_kernel(integrator, desired_energy_var=1.0, desired_energy_var_max_ratio=1.0)
    speed = math.sqrt(total)  # BlackJAX moves at unit speed, so its times are this much longer.

    def step(state: Any, key: jax.Array) -> tuple[Any, Any]:
        moved, info = kernel(key, state, log_density, 1.0, speed * tuning.trajectory, speed * tuning.step_size)
        return moved, (info.energy_change, jnp.all(moved.position == state.position))

    position = jnp.concatenate([walker.y, walker.extra])
    state = integrators.IntegratorState(position, walker.momentum, *extended(walker.energy, walker.slope, walker.extra))
    state, (errors, undone) = jax.lax.scan(step, state, jax.random.split(key, MCLMC_STEPS))
    y, extra = state.position[:size], state.position[size:]
    walker = Walker(y, -state.logdensity - jnp.sum(extra**2) / 2, -state.logdensity_grad[:size], state.momentum, extra)
    statistics = {
        "n_steps": jnp.asarray(2 * MCLMC_STEPS),
        "diverging": undone.any(),
        "energy_error": jnp.mean(errors**2) / total,
    }
    return walker, statistics


def _draw(
    move: Callable[[Energy, Walker, Tuning, jax.Array], Move],
    target: Target,
    conditions: Conditions,
    coordinates: Coordinates,
    walker: Walker,
    tuning: Tuning,
    words: jax.Array,
) -> Draw:
    speeds = speeds_for(target, coordinates, tuning.scalar_speed, tuning.step_size)

    def energy(u: jax.Array) -> tuple[jax.Array, jax.Array]:
        value, slope, _ = energy_in(target, conditions, coordinates, speeds.to_y(u))
        return value, speeds.slope_to_u(slope)

    start = walker._replace(y=speeds.reciprocal().slope_to_u(walker.y), slope=speeds.slope_to_u(walker.slope))
    end, statistics = move(energy, start, tuning, random_key(words))
    # Rounding on the way there and back must not pass for a move, or a frozen chain would not show.
    y = jnp.where(jnp.all(end.y == start.y), walker.y, speeds.to_y(end.y))
    return end._replace(y=y, slope=speeds.reciprocal().to_y(end.slope)), coordinates.position(target, y), statistics


def nuts(*arguments: Any) -> Draw:
    """NumPyro's No-U-Turn sampler."""
    return _draw(partial(_numpyro_move, "NUTS"), *arguments)


def hamiltonian(*arguments: Any) -> Draw:
    """NumPyro's Hamiltonian Monte Carlo."""
    return _draw(partial(_numpyro_move, "HMC"), *arguments)


def mclmc(*arguments: Any) -> Draw:
    """BlackJAX's microcanonical Langevin Monte Carlo (Robnik & Seljak 2024, arXiv:2303.18221), with no accept step."""
    return _draw(_mclmc_move, *arguments)


SAMPLERS = {"nuts": nuts, "hmc": hamiltonian, "mclmc": mclmc}
