"""The N-body loop and its adjoint."""

from functools import partial

import jax
import jax.numpy as jnp

from . import mesh
from .gravity import gravity
from .simulation import Simulation

type State = tuple[jax.Array, jax.Array]  # The displacement x and scaled velocity u of `integrators.Schedule`.


@partial(jax.jit, static_argnums=0)
def step(sim: Simulation, state: State, coefficients: jax.Array) -> State:
    """One kick and one drift."""
    (x, u), (kick, drift) = state, coefficients
    u = mesh.kick(*gravity(sim), x, u, kick)
    return x + drift * u, u


def _scan(sim: Simulation, state: State, table: jax.Array) -> State:
    return jax.lax.scan(lambda state, row: (step(sim, state, row), None), state, table)[0]


def _forward(sim: Simulation, state: State, table: jax.Array) -> tuple[State, tuple[State, jax.Array]]:
    final = _scan(sim, state, table)
    return final, (final, table)


@partial(jax.jit, static_argnums=0)
def _backward(sim: Simulation, saved: tuple[State, jax.Array], cotangent: State) -> tuple[State, jax.Array]:
    """Undo each step while pulling the cotangent back through it, so that no step's state is stored.

    The method is that of Li et al. 2024, arXiv:2211.09815.
    """
    final, table = saved

    def undo(carry: tuple[State, State], coefficients: jax.Array) -> tuple[tuple[State, State], jax.Array]:
        ((x, u), (x_bar, u_bar)), (kick, drift) = carry, coefficients
        drift_bar = jnp.tensordot(x_bar, u, 4, precision="highest")  # vdot would flatten, and so gather, the slabs.
        x, u_bar = x - drift * u, u_bar + drift * x_bar
        u, x_bar, kick_bar = mesh.undo_kick(*gravity(sim), x, u, kick, x_bar, u_bar)
        return ((x, u), (x_bar, u_bar)), jnp.stack([kick_bar, drift_bar])

    (_, cotangent), table_bar = jax.lax.scan(undo, (final, cotangent), table, reverse=True)
    return cotangent, table_bar


_reversible_scan = jax.custom_vjp(_scan, nondiff_argnums=(0,))
_reversible_scan.defvjp(_forward, _backward)


def integrate(sim: Simulation, state: State, table: jax.Array) -> State:
    """Take every step of `table`, of shape (steps, 2), in one scan."""
    return (_scan if sim.backend == "autodiff" else _reversible_scan)(sim, state, table)
