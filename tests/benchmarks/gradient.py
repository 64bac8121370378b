"""The speed and memory of the reference gradient, beside the peers. A GPU is first checked against the CPU."""

import argparse
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from .codes import CODES, Retrodict, arguments, available, prepared, reference_gradient
from .timing import header, in_new_process, interleaved, peak_growth, row

ON_CPU = jax.default_backend() == "cpu"


def check_against_cpu():
    header("32³ on " + jax.devices()[0].device_kind, "relative difference from the CPU")
    for assignment, tolerance in (("cic", 3e-2), ("tsc", 1e-3)):  # Rounding takes some particles across CIC's kinks.
        gradient = reference_gradient(Retrodict(32, 2, 10, assignment))
        results = [
            jax.tree.leaves(gradient(*jax.device_put(arguments(32), device)))
            for device in (jax.devices()[0], jax.devices("cpu")[0])
        ]
        error = max(
            float(np.linalg.norm(np.asarray(a) - np.asarray(b)) / np.linalg.norm(b))
            for a, b in zip(*results, strict=True)
        )
        row(assignment, error)
        if not error < tolerance:
            raise SystemExit("The device and the CPU disagree.")


def speed(options):
    names = available(options.codes)
    header("case", *(f"{name} (s)" for name in names), "speed-up", *(f"{name} (MiB)" for name in names))
    cases = [("gradient", n, 1) for n in options.sizes] + [("gradient", n, 2) for n in options.fine_sizes]
    for kind, n, factor in cases + [("forward", n, 1) for n in options.fine_sizes]:
        build = reference_gradient if kind == "gradient" else lambda code: jax.jit(code.density)
        calls, scratch = zip(*(prepared(name, (n, factor, 10), build, *arguments(n)) for name in names), strict=True)
        ours, *peers = interleaved(dict(zip(names, calls, strict=True)), options.rounds).values()
        row(f"{kind}, {n}³, {factor}× mesh", ours, *peers, min(peers, default=np.nan) / ours, *scratch)


def resident_growth(name, n, steps):
    return peak_growth(prepared(name, (n, 1, steps), reference_gradient, *arguments(n))[0])


def memory(options):
    header("code, 128³", "steps", "growth of peak RSS (MiB)")
    for name, steps in [("retrodict", 40), *((name, 10) for name in available(options.codes))]:
        row(name, steps, round(in_new_process(resident_growth, name, 128, steps)))


def scaling(options):
    """Time per particle, the variants' costs, and the share of the memory bandwidth that the largest size reaches."""
    cases = {f"{n}³": (n, 1, 10) for n in (64, 128, options.largest)}
    cases |= {"64³, TSC": (64, 1, 10, "tsc"), "64³, 2LPT alone": (64, 1, 0), "16³, 2LPT alone": (16, 1, 0)}
    calls = {name: partial(reference_gradient(Retrodict(*case)), *arguments(case[0])) for name, case in cases.items()}
    # In place, so that no time goes on fresh pages: two reads and a write of 256 MiB, ten times over.
    stream = jax.jit(lambda a, b: jax.lax.fori_loop(0, 10, lambda _, a: 0.5 * a + b, a), donate_argnums=0)
    buffers = [jnp.ones(2**26, jnp.float32), jnp.ones(2**26, jnp.float32)]

    def streaming():
        buffers[0] = stream(*buffers)
        return buffers[0]

    times = interleaved(calls | {"stream": streaming}, options.rounds, turn=1.5)
    header("gradient", "seconds", "ns per particle", "relative to 64³")
    for name, case in cases.items():
        row(
            name,
            times[name],
            round(1e9 * times[name] / case[0] ** 3),
            times[name] / case[0] ** 3 / (times["64³"] / 64**3),
        )
    # The least that a step and its adjoint can move in this design: 33 passes over a vector for each particle, and 3
    # Poisson solves. Each makes 6 one-dimensional transforms and 3 copies, which read and write a mesh.
    moved = 10 * (33 * 12 + 3 * 9 * 2 * 4) * options.largest**3 / times[f"{options.largest}³"]
    bandwidth = 30 * 2**28 / times["stream"]
    print(
        f"\nAt {options.largest}³ the gradient moves {moved / 1e9:.1f} of {bandwidth / 1e9:.1f} GB/s: "
        f"{moved / bandwidth:.0%}."
    )


if __name__ == "__main__":
    parts = {"speed": speed, "scaling": scaling} | ({"memory": memory} if ON_CPU else {})
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--peers", nargs="*", choices=list(CODES)[1:], default=list(CODES)[1:])
    parser.add_argument("--sizes", nargs="*", type=int, default=[32, 48, 64, 96, 128] if ON_CPU else [64, 128, 256])
    parser.add_argument("--fine-sizes", nargs="*", type=int, default=[64], help="for the 2× mesh and the forward run")
    parser.add_argument("--largest", type=int, default=256 if ON_CPU else 512)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    options.codes = ["retrodict", *options.peers]
    print(f"JAX {jax.__version__} on {jax.devices()[0].device_kind}")
    if not ON_CPU:
        check_against_cpu()
    for part in options.parts:
        parts[part](options)
