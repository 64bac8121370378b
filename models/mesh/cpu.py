"""Mesh operations on a CPU: the compiled loops as JAX functions, with their reverse-mode derivatives."""

import math
import threading
from functools import partial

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
    result: jax.ShapeDtypeStruct,
    *operands: jax.Array,
    lattice: tuple[int, ...] = (0, 0, 0),
    weighted: bool = False,
) -> jax.Array:
    target = f"retrodict_{name}_{operands[0].dtype}_{grid.order if name in kernels.WITH_STENCIL else 0}"
    load(target)
    tasks = max(tasks, 1)
    sizes = kernels.Sizes(
        tasks, math.prod(lattice), *lattice[1:], grid.spacing, grid.half_cells, *grid.shape, _slabs(grid)[1], weighted
    )
    header = np.array([_SLOTS[target], tasks, *sizes], np.int64)
    return jax.ffi.ffi_call(target, result, vmap_method="sequential")(*operands, header=header)


def _scatter(name: str, grid: Grid, coordinates: jax.Array, values: jax.Array | None) -> jax.Array:
    lattice, dtype, cells = coordinates.shape[1:], coordinates.dtype, math.prod(grid.shape)
    count, (slabs, bits) = math.prod(lattice), _slabs(grid)
    marks = jax.ShapeDtypeStruct((-(-count // kernels.BLOCK), 2), jnp.uint32)
    marks = _run("mark", grid, count // (8 * _PARTICLES_PER_TASK), marks, coordinates, lattice=lattice)
    padded = jax.ShapeDtypeStruct((slabs, *np.add((1 << bits, *grid.shape[1:]), kernels.GHOSTS).tolist()), dtype)
    operands = coordinates, marks, coordinates if values is None else values.astype(dtype)
    padded = _run(name, grid, slabs, padded, *operands, lattice=lattice, weighted=values is not None)
    return _run("fold", grid, cells // _CELLS_PER_TASK, jax.ShapeDtypeStruct(grid.shape, dtype), padded)


def _pad(grid: Grid, field: jax.Array) -> jax.Array:
    padded = jax.ShapeDtypeStruct(np.add(grid.shape, kernels.GHOSTS).tolist(), field.dtype)
    return _run("pad", grid, field.size // _CELLS_PER_TASK, padded, field)


def _gather(name: str, grid: Grid, coordinates: jax.Array, padded: jax.Array, values: jax.Array | None) -> jax.Array:
    lattice, dtype, weighted = coordinates.shape[1:], coordinates.dtype, values is not None
    result = jax.ShapeDtypeStruct((4 if name == "slope" and weighted else 3, *lattice), dtype)
    operands = coordinates, padded.astype(dtype), coordinates if values is None else values.astype(dtype)
    tasks = math.prod(lattice) // _PARTICLES_PER_TASK
    return _run(name, grid, tasks, result, *operands, lattice=lattice, weighted=weighted)


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def paint(grid: Grid, coordinates: jax.Array, weights: jax.Array | None) -> jax.Array:
    return _scatter("paint", grid, coordinates, weights)


def _paint_backward(
    grid: Grid, saved: tuple[jax.Array, jax.Array | None], cotangent: jax.Array
) -> tuple[jax.Array, jax.Array | None]:
    coordinates, weights = saved
    slope = _gather("slope", grid, coordinates, _pad(grid, cotangent), weights)
    return slope[:3], None if weights is None else slope[3].astype(weights.dtype)


paint.defvjp(lambda grid, *operands: (paint(grid, *operands), operands), _paint_backward)


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def read_gradient(grid: Grid, coordinates: jax.Array, field: jax.Array) -> jax.Array:
    return _gradient_forward(grid, coordinates, field)[0]


def _gradient_forward(grid: Grid, coordinates: jax.Array, field: jax.Array) -> tuple[jax.Array, tuple[jax.Array, ...]]:
    padded = _pad(grid, field)
    return _gather("gradient", grid, coordinates, padded, None), (coordinates, padded)


def _gradient_backward(grid: Grid, saved: tuple[jax.Array, ...], cotangent: jax.Array) -> tuple[jax.Array, jax.Array]:
    coordinates, padded = saved
    return _gather("tide", grid, coordinates, padded, cotangent), _scatter("spread", grid, coordinates, cotangent)


read_gradient.defvjp(_gradient_forward, _gradient_backward)
