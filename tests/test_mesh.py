import os
import subprocess
import sys
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from retrodict.models import Particles, Simulation, density, mesh
from retrodict.models.mesh import bridge

BACKENDS, ASSIGNMENTS = ("auto", "arrays"), ("cic", "tsc")


def density_of(sim, positions, assignment):
    positions = jnp.asarray(positions)
    return np.asarray(density(sim, Particles(positions, positions), assignment))


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("assignment", ASSIGNMENTS)
def test_painting_matches_the_kernel_summed_over_every_cell(backend, assignment):
    sim = Simulation((35, 4, 7), (70, 12, 7), backend=backend)
    positions = np.random.default_rng(0).uniform(-1, 2, (1500, 3)) * sim.box
    weights = []
    for axis, side in enumerate(sim.shape):
        distance = np.abs((positions[:, axis, None] / sim.cell[axis] - np.arange(side) + side / 2) % side - side / 2)
        triangle = np.where(distance < 0.5, 0.75 - distance**2, np.maximum(1.5 - distance, 0) ** 2 / 2)
        weights.append(np.maximum(1 - distance, 0) if assignment == "cic" else triangle)
    expected = np.einsum("pi,pj,pk->ijk", *weights) * sim.size / len(positions) - 1
    assert_allclose(density_of(sim, positions, assignment), expected, atol=5e-5)


@pytest.mark.parametrize("backend", BACKENDS)
@given(
    st.lists(st.sampled_from([-1e-9, 0.0, 10.0, 35.0, 1e30, -1e30]) | st.floats(-1e4, 1e4), min_size=12, max_size=12)
)
def test_mass_is_conserved_wherever_particles_are(backend, coordinates):
    field = density_of(Simulation((5, 6, 7), 10, backend=backend), np.reshape(coordinates, (4, 3)), "tsc")
    assert abs(field.mean()) < 1e-5
    assert field.min() >= -1.0001


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_position_that_is_no_number_shows_in_the_result(backend, bad):
    positions = np.array([[1, 2, 3], [bad, 2, 3], [1, -bad, bad], [1, 2, 3]])
    assert np.isnan(density_of(Simulation((5, 6, 7), 10, backend=backend), positions, "tsc")).any()


def test_more_particles_than_float32_can_count_are_binned_exactly():
    shape = (256, 256, 512)
    counts = mesh.paint(mesh.Grid(shape, "cic", "auto", spacing=1), jnp.zeros((3, *shape)))
    assert counts.min() == counts.max() == 1


def test_a_mesh_past_the_index_limit_is_refused():
    with pytest.raises(ValueError, match="limit"):
        mesh.Grid((2048,) * 3, "cic", "auto")


@pytest.mark.parametrize("assignment", ASSIGNMENTS)
@pytest.mark.parametrize(("lattice", "spacing"), [((37, 20, 23), 2), ((2, 3, 2), 1)])
def test_the_loops_match_the_array_code(assignment, lattice, spacing):
    random, shape = np.random.default_rng(1), tuple(spacing * side for side in lattice)
    x, u, x_bar, u_bar = jnp.asarray(4 * random.standard_normal((4, 3, *lattice)))
    weights, field = jnp.asarray(random.standard_normal(lattice)), jnp.asarray(random.standard_normal(shape))
    force = mesh.Force(lambda counts: field * counts, np.array([1.0, -2.0, 0.5]))

    @partial(jax.jit, static_argnums=0)
    def everything(backend):
        grid = mesh.Grid(shape, assignment, backend, spacing, staggered=True)
        counts, pull_back = jax.vjp(partial(mesh.paint, grid), x, weights)
        return (
            counts,
            *pull_back(field),
            mesh.kick(grid, force, x, u, 0.3),
            *mesh.undo_kick(grid, force, x, u, 0.3, x_bar, u_bar),
        )

    for ours, theirs in zip(everything("auto"), everything("arrays"), strict=True):
        assert_allclose(ours, theirs, atol=1e-4 * np.abs(theirs).max())


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs to choose cores")
def test_painting_repeats_exactly_on_any_number_of_threads():
    script = """
import hashlib, os, sys
if sys.argv[1] == "one":
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
import numpy as np
from retrodict.models import mesh
x = 5 * np.random.default_rng(0).standard_normal((3, 64, 48, 48), np.float32)
for _ in range(5):
    print(hashlib.sha256(np.asarray(mesh.paint(mesh.Grid((64, 48, 48), "cic", "auto", 1), x))).hexdigest())
"""
    outputs = [subprocess.check_output([sys.executable, "-c", script, cores], text=True) for cores in ("one", "all")]
    assert len(set("".join(outputs).split())) == 1


def test_the_bridge_refuses_an_interface_that_it_was_not_written_for(monkeypatch):
    assert bridge.installed_ffi_version()[0] == bridge.FFI_MAJOR
    monkeypatch.setattr(bridge, "installed_ffi_version", lambda: (1, 0))
    with pytest.raises(RuntimeError, match="backend='arrays'"):
        bridge._handler.__wrapped__()
