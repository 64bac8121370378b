"""The same simulation in retrodict and in each peer that can be imported.

The reference problem takes white noise, Ωm and σ8 through growth, 2LPT at a = 0.1, particle-mesh steps to a = 1 and
cloud-in-cell assignment, with 4 Mpc/h cells, in float32. The reference gradient is that of the density's mean square.
"""

import importlib.util
import sys
import warnings

import jax
import jax.numpy as jnp
import numpy as np

CELL, A_START = 4.0, 0.1
FIXED = {"Omega_b": 0.049, "h": 0.6766, "n_s": 0.9665}


class Retrodict:
    def __init__(self, n, mesh_factor, steps, assignment="cic"):
        from retrodict import models

        self.models, self.sim = models, models.Simulation(n, CELL * n, steps, mesh_factor, assignment=assignment)

    def density(self, noise, omega_m, sigma8):
        models, cosmo = self.models, self.models.Cosmology(Omega_m=omega_m, sigma8=sigma8, **FIXED)
        particles = models.evolve(self.sim, cosmo, models.linear_field(self.sim, cosmo, noise))
        return models.density(self.sim, particles, self.sim.assignment)

    def positions(self, linear, omega_m):
        return self.models.evolve(self.sim, self.models.Cosmology(Omega_m=omega_m, **FIXED), linear).positions


class Pmwd:
    def __init__(self, n, mesh_factor, steps):
        with warnings.catch_warnings(action="ignore"):
            import pmwd
        jax.config.update("jax_enable_x64", False)  # Importing it turns that on for everyone; see `precision`.

        self.pmwd, self.mesh_factor = pmwd, mesh_factor
        longest = (1 - A_START) / steps * 1.0001
        self.conf = pmwd.Configuration(CELL, (n,) * 3, mesh_shape=mesh_factor, a_start=A_START, a_nbody_maxstep=longest)

    def _cosmology(self, omega_m, sigma8):
        return self.pmwd.boltzmann(
            self.pmwd.Cosmology.from_sigma8(self.conf, sigma8, Omega_m=omega_m, **FIXED), self.conf
        )

    def _evolve(self, modes, cosmo):
        return self.pmwd.nbody(*self.pmwd.lpt(modes, cosmo, self.conf), cosmo, self.conf)[0]

    def density(self, noise, omega_m, sigma8):
        cosmo = self._cosmology(omega_m, sigma8)
        particles = self._evolve(self.pmwd.linear_modes(noise, cosmo, self.conf), cosmo)
        return (
            self.pmwd.scatter(particles, self.conf, mesh=jnp.zeros_like(noise), cell_size=CELL) / self.mesh_factor**3
            - 1
        )

    def positions(self, linear, omega_m):
        cosmo = self._cosmology(omega_m, 0.8)
        modes = jnp.fft.rfftn(linear) * (CELL**3 / self.pmwd.growth(1.0, cosmo, self.conf)).astype(linear.dtype)
        return self._evolve(modes, cosmo).pos(dtype=jnp.float32)


class DiscoDj:
    def __init__(self, n, mesh_factor, steps):
        from discodj import DiscoDJ

        self.new, self.n, self.mesh_factor, self.steps = DiscoDJ, n, mesh_factor, steps

    def _box(self, omega_m, sigma8):
        cosmo = FIXED | {"Omega_c": omega_m - FIXED["Omega_b"], "sigma8": sigma8}
        return self.new(dim=3, res=self.n, boxsize=CELL * self.n, cosmo=cosmo).with_timetables()

    def _evolve(self, box):
        return box.with_lpt(n_order=2).run_nbody(A_START, 1.0, self.steps, res_pm=self.n * self.mesh_factor)[0]

    def density(self, noise, omega_m, sigma8):
        box = self._box(omega_m, sigma8).with_linear_ps().with_ics(white_noise_field=noise)
        return box.get_delta_from_pos(self._evolve(box), res=self.n)

    def positions(self, linear, omega_m):
        return self._evolve(self._box(omega_m, 0.8).with_external_ics(delta=linear)).reshape(-1, 3)


CODES = {"retrodict": Retrodict, "pmwd": Pmwd, "discodj": DiscoDj}


def available(names=tuple(CODES)):
    """The names of the codes that can be imported. It says which cannot."""
    missing = [name for name in names if importlib.util.find_spec(name) is None]
    if missing:
        print(f"Missing peers, left out of the comparison: {', '.join(missing)}", file=sys.stderr)
    return [name for name in names if name not in missing]


def precision(name):
    """pmwd keeps its cosmology in float64 and its fields in float32. The others run wholly in float32."""
    return jax.enable_x64(name == "pmwd")


def prepared(name, case, build, *inputs):
    """A call of the compiled `build(code)`, for the code that `name` and `case` give; and its scratch memory in MiB."""
    with precision(name):
        program = build(CODES[name](*case)).lower(*inputs).compile()

    def call():
        with precision(name):
            return program(*inputs)

    return call, program.memory_analysis().temp_size_in_bytes >> 20


def arguments(n):
    return jnp.asarray(np.random.default_rng(0).standard_normal((n,) * 3, np.float32)), 0.3, 0.8


def reference_gradient(code):
    return jax.jit(jax.value_and_grad(lambda *inputs: jnp.mean(code.density(*inputs) ** 2), argnums=(0, 1, 2)))
