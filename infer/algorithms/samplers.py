"""One draw of each sampler. Each is a thin adapter from a library's kernel to the same small state.

Steps and trajectory lengths are times, in which a unit normal oscillates with period 2π.
"""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from numpyro.infer.hmc import hmc
from numpyro.infer.util import ParamInfo

from .coordinates import Coordinates, differentiable, energy_in
from .target import Conditions, Target, random_key

MCLMC_STEPS = 8  # Per draw. Each takes two gradients.
MAX_TREE_DEPTH = 10
# Isokinetic dynamics is singular in one dimension and erratic in a few, so small models get extra unit normals.
MCLMC_MIN_SIZE = 32


class Walker(NamedTuple):
    """A chain's point `y` with its energy and gradient, and MCLMC's unit momentum and extra coordinates."""

    y: Any
    energy: Any
    slope: Any
    momentum: Any
    extra: Any


class Tuning(NamedTuple):
    """The `step_size`, and the `trajectory`: HMC's mean length, or the time over which MCLMC's momentum is renewed."""

    step_size: Any
    trajectory: Any


type Draw = tuple[Walker, jax.Array, dict[str, jax.Array]]  # The new walker, the model's flat vector, and statistics.


def _numpyro_draw(
    algorithm: str,
    target: Target,
    conditions: Conditions,
    coordinates: Coordinates,
    walker: Walker,
    tuning: Tuning,
    words: jax.Array,
) -> Draw:
    key, jitter = jax.random.split(random_key(words))
    # Most modes share one period. A fixed step can hide their U-turn from NUTS, and a fixed length can undo HMC's move.
    step_jitter, length_jitter = jax.random.uniform(jitter, (2,), minval=-1, maxval=1)
    steps = jnp.ceil(tuning.trajectory / tuning.step_size * (1 + 0.5 * length_jitter))
    init, sample = hmc(
        potential_fn=differentiable(lambda y: energy_in(target, conditions, coordinates, y)),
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
    walker = walker._replace(y=state.z, energy=state.potential_energy, slope=state.z_grad)
    return walker, coordinates.position(state.z), statistics


def nuts(*arguments: Any) -> Draw:
    """NumPyro's No-U-Turn sampler. The arguments are those of `mclmc`."""
    return _numpyro_draw("NUTS", *arguments)


def hamiltonian(*arguments: Any) -> Draw:
    """NumPyro's Hamiltonian Monte Carlo. The arguments are those of `mclmc`."""
    return _numpyro_draw("HMC", *arguments)


def mclmc(
    target: Target, conditions: Conditions, coordinates: Coordinates, walker: Walker, tuning: Tuning, words: jax.Array
) -> Draw:
    """BlackJAX's microcanonical Langevin Monte Carlo (Robnik & Seljak 2024, arXiv:2303.18221), with no accept step."""
    from blackjax.mcmc import integrators
    from blackjax.mcmc.mclmc import build_kernel

    size, total = len(walker.y), len(walker.momentum)

    def extended(energy: jax.Array, slope: jax.Array, extra: jax.Array) -> tuple[Any, jax.Array]:
        return -energy - jnp.sum(extra**2) / 2, -jnp.concatenate([slope, extra])

    log_density = differentiable(
        lambda y: extended(*energy_in(target, conditions, coordinates, y[:size])[:2], y[size:])
    )
    # A step whose energy error is far beyond any tuned one is undone, and counted as a divergence.
    kernel = build_kernel(desired_energy_var=1.0, desired_energy_var_max_ratio=1.0)
    speed = math.sqrt(total)  # BlackJAX moves at unit speed, so its times are this much longer.

    def step(state: Any, key: jax.Array) -> tuple[Any, Any]:
        moved, info = kernel(key, state, log_density, 1.0, speed * tuning.trajectory, speed * tuning.step_size)
        return moved, (info.energy_change, jnp.all(moved.position == state.position))

    position = jnp.concatenate([walker.y, walker.extra])
    state = integrators.IntegratorState(position, walker.momentum, *extended(walker.energy, walker.slope, walker.extra))
    state, (errors, undone) = jax.lax.scan(step, state, jax.random.split(random_key(words), MCLMC_STEPS))
    y, extra = state.position[:size], state.position[size:]
    walker = Walker(y, -state.logdensity - jnp.sum(extra**2) / 2, -state.logdensity_grad[:size], state.momentum, extra)
    statistics = {
        "n_steps": jnp.asarray(2 * MCLMC_STEPS),
        "diverging": undone.any(),
        "energy_error": jnp.mean(errors**2) / total,
    }
    return walker, coordinates.position(y), statistics


SAMPLERS = {"nuts": nuts, "hmc": hamiltonian, "mclmc": mclmc}
