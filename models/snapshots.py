"""Particles at chosen redshifts, one snapshot at a time.

A snapshot is a side branch: a shortened step from the last step boundary before it. So it is at exactly its redshift,
and does not depend on which others are taken.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.core import Tracer
from jax.experimental import io_callback

from . import fourier, integrators, lpt, nbody
from .cosmology import Cosmology
from .evolution import Flow, Particles, advance, epoch_at, growth_in, to_particles
from .initial import as_field
from .simulation import Simulation


class Progress(NamedTuple):
    """The LPT `fields`, and the `state` after `steps` N-body steps."""

    fields: tuple[jax.Array, ...]
    state: nbody.State
    steps: jax.Array


@partial(jax.jit, static_argnums=0)
def begin(sim: Simulation, cosmo: Cosmology, linear: jax.Array) -> Progress:
    """The simulation before its first step."""
    fields = lpt.displacement_fields(sim, fourier.forward(as_field(sim, "linear", linear)))
    start = growth_in(linear.dtype, cosmo, integrators.step_boundaries(sim)[0])
    return Progress(fields, lpt.lpt_state(fields, start), jnp.int32(0))


@partial(jax.jit, static_argnums=0)
def segment(sim: Simulation, cosmo: Cosmology, progress: Progress, a: jax.Array) -> tuple[Progress, Particles]:
    """Carry on as far as scale factor `a` allows, and return the particles at `a` too."""
    fields, state, taken = progress
    dtype = fields[0].dtype
    times = jnp.append(integrators.step_boundaries(sim), a).astype(dtype)
    epochs = growth_in(dtype, cosmo, times)

    def between(state: nbody.State, start: jax.Array, end: jax.Array | int) -> nbody.State:
        ends = jnp.stack([start, end])
        flow = advance(sim, cosmo, state, times[ends], epoch_at(epochs, ends))
        return flow.displacement, flow.velocity

    branch = lpt.lpt_state(fields, epoch_at(epochs, -1))
    if sim.steps:
        last = jnp.sum(times[1:-2] < times[-1], dtype=jnp.int32)
        state = jax.lax.fori_loop(taken, last, lambda step, state: between(state, step, step + 1), state)
        branch = jax.lax.cond(times[-1] > times[0], lambda: between(state, last, -1), lambda: branch)
        taken = last
    return Progress(fields, state, taken), to_particles(
        sim, cosmo, Flow(branch[0], branch[1], epoch_at(epochs, -1)), times[-1]
    )


def in_time_order(sim: Simulation, redshifts: Sequence[float]) -> list[float]:
    """The distinct redshifts, earliest first."""
    if not all(sim.redshift <= redshift < np.inf for redshift in redshifts):
        raise ValueError(f"snapshots must be at redshift {sim.redshift:g}, where the simulation ends, or above")
    return sorted({float(redshift) for redshift in redshifts}, reverse=True)


def stream_snapshots(
    sim: Simulation,
    cosmo: Cosmology,
    linear: jax.Array,
    redshifts: Sequence[float],
    callback: Callable[[float, Particles], Any],
) -> None:
    """Evolve `linear`, and call `callback(redshift, particles)` with NumPy arrays at each redshift, earliest first.

    Memory does not grow with the number of snapshots. Under `jit` the callback runs when the compiled program does,
    and `jax.effects_barrier()` waits for it. No gradient flows through the snapshots.
    """
    ordered = in_time_order(sim, redshifts)
    scale_factors = 1 / (1 + np.array(ordered))
    cosmo, linear = jax.lax.stop_gradient((cosmo, linear))

    def deliver(index: Any, particles: Particles) -> None:
        callback(ordered[int(index)], jax.tree.map(np.asarray, particles))

    def take(index: jax.Array, progress: Progress) -> Progress:
        progress, particles = segment(sim, cosmo, progress, jnp.asarray(scale_factors)[index])
        io_callback(deliver, None, index, particles, ordered=True)
        return progress

    progress = begin(sim, cosmo, linear)
    if isinstance(progress.state[0], Tracer):
        jax.lax.fori_loop(0, len(ordered), take, progress)
        return
    # Outside `jit`, a compiled loop would be compiled again for every new callback.
    for index, a in enumerate(scale_factors):
        progress, particles = segment(sim, cosmo, progress, a)
        deliver(index, particles)
