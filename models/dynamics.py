"""Right-hand sides for `model=ode`. Each takes the state, the time and its parameters by name."""

import jax
import jax.numpy as jnp


def linear_decay(state: jax.Array, time: jax.Array, rate: jax.Array) -> jax.Array:
    """dx/dt = −rate x, in any number of dimensions."""
    return -rate * state


def lotka_volterra(
    state: jax.Array, time: jax.Array, birth: jax.Array, predation: jax.Array, death: jax.Array, gain: jax.Array
) -> jax.Array:
    """Prey x and predators y, with dx/dt = (birth − predation y) x and dy/dt = (gain x − death) y."""
    prey, predators = state
    return state * jnp.stack([birth - predation * predators, gain * prey - death])
