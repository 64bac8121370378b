"""What tracing and compiling cost: under an outer jit, in the solvers, and in a second process."""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

from .codes import CODES, arguments, available, reference_gradient
from .timing import header, in_new_process, interleaved, peak_growth, row

SHORT = ["optimizer.iterations=5", "sampler.chains=1", "sampler.warmup=2", "sampler.draws=4"]


def _build_time(function, *inputs):
    start = time.perf_counter()
    function.lower(*inputs).compile()
    return time.perf_counter() - start


def outer_jit_time(name, steps):
    return _build_time(reference_gradient(CODES[name](64, 1, steps)), *arguments(64))


def kernel_time():
    """Compiling the CPU loops that the reference gradient needs, which happens once for each installation."""
    import numba
    from retrodict.models.mesh import cpu

    with tempfile.TemporaryDirectory() as numba.config.CACHE_DIR:
        start = time.perf_counter()
        for name in ("mark", "pad", "fold", "paint", "spread", "slope", "kick", "unkick"):
            cpu.load(f"retrodict_{name}_float32_{0 if name in ('mark', 'pad', 'fold') else 2}")
        return time.perf_counter() - start


def outer_jit():
    in_new_process(outer_jit_time, "retrodict", 5)
    cases = [("retrodict", 5), ("retrodict", 200), *((name, 5) for name in available(["discodj"]))]
    times = np.median([[in_new_process(outer_jit_time, *case) for case in cases] for _ in range(3)], axis=0)
    header("reference gradient, 64³", "steps", "trace + compile (s)", "relative to the first")
    for case, seconds in zip(cases, times.tolist(), strict=True):
        row(*case, seconds, seconds / float(times[0]))
    print(f"\nThe CPU loops, once for each installation: {in_new_process(kernel_time):.1f} s")


def scan():
    from retrodict.models import Simulation, nbody

    sim, table = Simulation(64, 256.0, mesh_factor=1), jnp.full((10, 2), 0.05)
    state, rows = tuple(jax.random.normal(jax.random.key(0), (2, 3, *sim.shape)) / 3), list(table)

    def python_loop():
        current = state
        for coefficients in rows:
            current = nbody.step(sim, current, coefficients)
        return current

    times = interleaved(
        {"scan": partial(jax.jit(nbody.integrate, static_argnums=0), sim, state, table), "loop": python_loop}
    )
    print(f"\nThe scan takes {times['scan'] / times['loop']:.2f} of the time of a Python loop over the same step.")


def _command(folder, *overrides):
    """The stages' records, and the seconds from the process's start to its first line of progress."""
    run_dir = tempfile.mkdtemp(dir=folder)
    command = [
        Path(sys.executable).with_name("retrodict"),
        f"run_dir={run_dir}",
        f"cache_dir={folder}/cache",
        *overrides,
    ]
    start, first_progress = time.perf_counter(), None
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        for line in process.stderr:
            if first_progress is None and line.startswith("fit: "):
                first_progress = time.perf_counter() - start
    return json.loads(Path(run_dir, "summary.json").read_text())["stages"], first_progress


def _total(stages):
    return sum(stage["trace_s"] + stage["compile_s"] + stage["load_s"] for stage in stages.values())


def solvers():
    others = "seed=1", "data.seed=1", "model.parameters.sigma8=0.7", "sampler.draws=6"
    cold, warm = [], []
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(3):
            shutil.rmtree(f"{folder}/cache", ignore_errors=True)
            cold.append(_command(folder, *SHORT)[0])
            warm.append(_command(folder, *SHORT, *others)[0])
        header("stage of the default experiment", "trace (s)", "compile (s)", "compile / the gradient's", "load (s)")
        for name in cold[0]:
            trials = [
                (
                    a[name]["trace_s"],
                    a[name]["compile_s"],
                    a[name]["compile_s"] / a["gradient"]["compile_s"],
                    b[name]["load_s"],
                )
                for a, b in zip(cold, warm, strict=True)
            ]
            row(name, *np.median(trials, axis=0).tolist())
        first_time, second_time = (np.median([_total(stages) for stages in runs]) for runs in (cold, warm))
        print(
            f"\nCold: {first_time:.1f} s. A second process: {second_time:.2f} s, or 1/{first_time / second_time:.0f}."
        )
        libraries = "import jax, numpyro, hydra, h5py, numba, tensorflow_probability.substrates.jax.optimizer"
        imports, first = [], []
        for seed in range(3):
            start = time.perf_counter()
            subprocess.run([sys.executable, "-c", libraries], check=True)
            imports.append(time.perf_counter() - start)
            first.append(_command(folder, "task=fit", "optimizer.iterations=1", f"data.seed={seed}")[1])
        print(
            f"First gradient after {np.median(first):.2f} s; importing the libraries takes {np.median(imports):.2f} s."
        )


def plain_ode_time(outputs):
    from jax.experimental.ode import odeint
    from tensorflow_probability.substrates.jax.optimizer import lbfgs_minimize

    times = jnp.linspace(0, 10, outputs)

    def fit(start, data):
        loss = jax.value_and_grad(lambda x: jnp.sum((odeint(lambda x, _: -0.1 * x, x, times) - data) ** 2))
        return lbfgs_minimize(loss, start).position

    return _build_time(jax.jit(jax.vmap(fit, (0, None))), jnp.zeros((10, 3)), jnp.zeros((outputs, 3)))


def ode():
    header("output times", "retrodict's L-BFGS (s)", "jit(vmap(lbfgs_minimize)) (s)", "ratio")
    for outputs in (10, 1000):
        settings, times = ["model=ode", "task=fit", "optimizer.starts=10", "model.free=[initial_state]"], []
        for _ in range(3):
            with tempfile.TemporaryDirectory() as folder:
                stages, _ = _command(folder, *settings, f"model.times={outputs}")
            times.append((_total({"lbfgs": stages["lbfgs"]}), in_new_process(plain_ode_time, outputs)))
        ours, plain = np.median(times, axis=0).tolist()
        row(outputs, ours, plain, ours / plain)


def snapshot_growth(count):
    from retrodict.models import Cosmology, Simulation, stream_snapshots

    sim, linear = Simulation(96, 384.0, mesh_factor=1), arguments(96)[0]
    program = jax.jit(
        lambda linear: stream_snapshots(sim, Cosmology(), linear, np.linspace(0, 3, count), lambda *_: None)
    )
    program = program.lower(linear).compile()
    return peak_growth(lambda: (program(linear), jax.effects_barrier()))


def curvature_growth(hessian):
    from retrodict.infer.algorithms import curvature

    noise, *scalars = arguments(64)
    program = reference_gradient(CODES["retrodict"](64, 2, 10)).lower(noise, *scalars).compile()
    position = np.asarray(noise).ravel()

    def gradient(position):
        return np.asarray(program(position.reshape(noise.shape), *scalars)[1][0]).ravel()

    if hessian:
        return peak_growth(lambda: curvature.diagonal(gradient, position, np.ones_like(position), 8, np.zeros(1, int)))
    return peak_growth(lambda: gradient(position))


def memory():
    header("work", "growth of peak RSS (MiB)")
    for count in (2, 20):
        row(f"{count} snapshots of 96³, inside jit", round(in_new_process(snapshot_growth, count)))
    for name, hessian in (("one gradient at 64³", False), ("the Hessian's trace and diagonal at 64³", True)):
        row(name, round(in_new_process(curvature_growth, hessian)))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (outer_jit, scan, solvers, ode, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    for part in parser.parse_args().parts:
        parts[part]()
