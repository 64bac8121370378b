"""Mesh operations on a CPU: the compiled loops as JAX functions, with their reverse-mode derivatives."""

import math
import threading
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from . import bridge, kernels
from .stencils import ORDERS, Grid

_PRECISIONS = ("float32", "float64")
_VARIANTS = [(name, precision, 0) for name in kernels.PLAIN for precision in _PRECISIONS] + [
    (name, precision, order) for name in kernels.WITH_STENCIL for precision in _PRECISIONS for order in ORDERS.values()
]
_SLOTS = {"retrodict_{}_{}_{}".format(*variant): slot for slot, variant in enumerate(_VARIANTS)}
# Below these, waking a thread costs more than it saves.
_PARTICLES_PER_TASK = 8192
_CELLS_PER_TASK = 65536

_registered: set[str] = set()
_registering = threading.Lock()


def load(target: str) -> None:
    """Compile the kernel behind an XLA custom call, or read it from Numba's cache."""
    with _registering:
        if target not in _registered:
            name, precision, order = _VARIANTS[_SLOTS[target]]
            real = getattr(np, precision)
            kernel = kernels.WITH_STENCIL[name](name, real, order) if order else kernels.PLAIN[name](real)
            bridge.register(target, _SLOTS[target], kernel)
            _registered.add(target)


def _slabs(grid: Grid) -> tuple[int, int]:
    """The number of slabs, and the base-2 logarithm of their thickness."""
    # Thin slabs would be mostly ghost cells, and would each have to look through most of the particles.
    thickness = max(16 * max(grid.spacing, 1), -(-grid.shape[0] // kernels.MAX_SLABS))
    bits = (min(thickness, grid.shape[0]) - 1).bit_length()
    return -(-grid.shape[0] >> bits), bits


def _run(
    name: str,
    grid: Grid,
    tasks: int,
    results: Any,
    *operands: Any,
    lattice: tuple[int, ...] = (0, 0, 0),
    weighted: bool = False,
    in_place: dict[int, int] | None = None,
) -> Any:
    target = f"retrodict_{name}_{operands[0].dtype}_{grid.order if name in kernels.WITH_STENCIL else 0}"
    load(target)
    tasks = max(tasks, 1)
    sizes = kernels.Sizes(
        tasks,
        math.prod(lattice),
        lattice[1],
        lattice[2],
        grid.spacing,
        grid.half_cells,
        *grid.shape,
        _slabs(grid)[1],
        weighted,
    )
    call = jax.ffi.ffi_call(target, results, vmap_method="sequential", input_output_aliases=in_place)
    return call(*operands, header=np.array([_SLOTS[target], tasks, *sizes], np.int64))


def _options(coordinates: jax.Array, factors: Any, values: jax.Array | None) -> tuple[jax.Array, jax.Array]:
    """The two operands that not every kernel reads."""
    factors = jnp.broadcast_to(factors, 3).astype(coordinates.dtype)
    return factors, factors if values is None else values.astype(coordinates.dtype)


def _scatter(name: str, grid: Grid, coordinates: jax.Array, factors: Any, values: jax.Array | None) -> jax.Array:
    lattice, dtype, cells = coordinates.shape[1:], coordinates.dtype, math.prod(grid.shape)
    count, (slabs, bits) = math.prod(lattice), _slabs(grid)
    marks = jax.ShapeDtypeStruct((-(-count // kernels.BLOCK), 2), jnp.uint32)
    marks = _run("mark", grid, count // (8 * _PARTICLES_PER_TASK), marks, coordinates, lattice=lattice)
    padded = jax.ShapeDtypeStruct((slabs, *np.add((1 << bits, *grid.shape[1:]), kernels.GHOSTS).tolist()), dtype)
    operands = coordinates, marks, *_options(coordinates, factors, values)
    padded = _run(name, grid, slabs, padded, *operands, lattice=lattice, weighted=values is not None)
    return _run("fold", grid, cells // _CELLS_PER_TASK, jax.ShapeDtypeStruct(grid.shape, dtype), padded)


def _gather(
    name: str,
    grid: Grid,
    coordinates: jax.Array,
    field: jax.Array,
    factors: Any,
    values: jax.Array | None,
    *updated: jax.Array,
) -> list[jax.Array]:
    lattice, dtype = coordinates.shape[1:], coordinates.dtype
    padded = jax.ShapeDtypeStruct(np.add(grid.shape, kernels.GHOSTS).tolist(), dtype)
    padded = _run("pad", grid, field.size // _CELLS_PER_TASK, padded, field.astype(dtype))
    return _run(
        name,
        grid,
        math.prod(lattice) // _PARTICLES_PER_TASK,
        [jax.ShapeDtypeStruct(array.shape, dtype) for array in updated],
        *(coordinates, padded, *_options(coordinates, factors, values), *updated),
        lattice=lattice,
        weighted=values is not None,
        in_place={4 + index: index for index in range(len(updated))},
    )


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def paint(grid: Grid, coordinates: jax.Array, weights: jax.Array | None) -> jax.Array:
    return _scatter("paint", grid, coordinates, 1, weights)


def _paint_backward(
    grid: Grid, saved: tuple[jax.Array, jax.Array | None], cotangent: jax.Array
) -> tuple[jax.Array, jax.Array | None]:
    coordinates, weights = saved
    zeros = [jnp.zeros_like(array, coordinates.dtype) for array in saved if array is not None]
    slopes = _gather("slope", grid, coordinates, cotangent, 1, weights, *zeros)
    return slopes[0], None if weights is None else slopes[1].astype(weights.dtype)


paint.defvjp(lambda grid, *operands: (paint(grid, *operands), operands), _paint_backward)


def kick(grid: Grid, x: jax.Array, potential: jax.Array, factors: jax.Array, u: jax.Array) -> jax.Array:
    return _gather("kick", grid, x, potential, factors, None, u)[0]


def unkick(grid: Grid, x: jax.Array, potential: jax.Array, *factors_and_vectors: jax.Array) -> list[jax.Array]:
    return _gather("unkick", grid, x, potential, *factors_and_vectors)


def spread(grid: Grid, x: jax.Array, factors: Any, u_bar: jax.Array) -> jax.Array:
    return _scatter("spread", grid, x, factors, u_bar)


def slope(grid: Grid, x: jax.Array, counts_bar: jax.Array, amount: jax.Array, x_bar: jax.Array) -> jax.Array:
    return _gather("slope", grid, x, counts_bar, amount, None, x_bar)[0]
