"""The CPU loops over particles and mesh cells.

Particles read from a copy of the mesh with ghost cells, so a stencil never wraps. They add to slabs along x that
have ghost cells too, and that one task owns. The order of every sum thus depends on the shapes alone, and results
repeat exactly on any number of threads.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .bridge import inlined, words
from .intrinsics import add, pointer, read, stack
from .stencils import LANES, REACH

BLOCK = 512  # Particles that are located at once, in the first-level cache.
GHOSTS = (LANES - 2, LANES - 2, LANES)  # Extra cells along each axis; `REACH` of them come first.
MAX_SLABS = 64  # One bit each.
_GHOST_X, _GHOST_Y, _GHOST_Z = GHOSTS

type Kernel = Callable[[int, int, int], None]


class Sizes(NamedTuple):
    """What a kernel knows of the particles, whose lattice is (…, rows, columns), and of the (nx, ny, nz) mesh."""

    tasks: int
    particles: int
    rows: int
    columns: int
    spacing: int
    half_cells: int
    nx: int
    ny: int
    nz: int
    slab_bits: int  # A slab is 2**slab_bits planes thick.
    weighted: int


@inlined
def _sizes(address: int) -> Sizes:
    s = words(address)
    return Sizes(s[0], s[1], s[2], s[3], s[4], s[5], s[6], s[7], s[8], s[9], s[10])


@inlined
def _strides(s: Sizes) -> tuple[int, int]:
    return (s.ny + _GHOST_Y) * (s.nz + _GHOST_Z), s.nz + _GHOST_Z


@inlined
def _share(s: Sizes, task: int, count: int) -> range:
    """One task's part of `count` items."""
    return range(count * task // s.tasks, count * (task + 1) // s.tasks)


@inlined
def _blocks(s: Sizes) -> int:
    return (s.particles + BLOCK - 1) // BLOCK


@inlined
def _locate(s: Sizes, coordinates: Any, block: int, axes: int, cells: Any, fractions: Any, real: Any) -> int:
    """Fill (axes, BLOCK) arrays with the first node and fractional position of a block's particles; count them."""
    first = block * BLOCK
    count = min(BLOCK, s.particles - first)
    row, column = divmod(first, s.columns)
    plane, row = divmod(row, s.rows)
    done = 0
    while done < count:
        run = min(count - done, s.columns - column)
        for p in range(run):
            cells[done + p], cells[BLOCK + done + p], cells[2 * BLOCK + done + p] = plane, row, column + p
        done, column, row = done + run, 0, row + 1
        if row == s.rows:
            plane, row = plane + 1, 0

    spacing, scale, shift = real(s.spacing), real(max(s.spacing, 1)), real(s.half_cells / 2)
    for axis in range(axes):
        side = real((s.nx, s.ny, s.nz)[axis])
        per_side = real(1) / side
        for p in range(count):
            position = coordinates[axis * s.particles + first + p] * scale + shift
            node = np.floor(position)
            fractions[axis * BLOCK + p] = position - node
            node += real(cells[axis * BLOCK + p]) * spacing
            node -= side * np.floor((node + real(0.5)) * per_side)
            # NaN and huge positions fail this test, and so stay in bounds.
            cells[axis * BLOCK + p] = np.int32(node if (node >= 0) & (node < side) else real(0))
    return count


@inlined
def _site(s: Sizes, mesh: Any, first_plane: int, cells: Any, fractions: Any, p: int) -> tuple[Any, ...]:
    x_stride, y_stride = _strides(s)
    start = (cells[p] - first_plane) * x_stride + cells[BLOCK + p] * y_stride + cells[2 * BLOCK + p]
    return mesh, start, x_stride, y_stride, fractions[p], fractions[BLOCK + p], fractions[2 * BLOCK + p]


def _mark(real: Any) -> Kernel:
    """coordinates → for each block, one bit for each slab that holds some of its particles."""

    def kernel(task: int, sizes: int, buffers: int) -> None:
        s, coordinates, marks = _sizes(sizes), pointer(words(buffers)[0], real), words(words(buffers)[1])
        cells, fractions = pointer(stack(3 * BLOCK, np.int32), np.int32), pointer(stack(BLOCK, real), real)
        for block in _share(s, task, _blocks(s)):
            bits = 0
            for p in range(_locate(s, coordinates, block, 1, cells, fractions, real)):
                bits |= 1 << (cells[p] >> s.slab_bits)
            marks[block] = bits

    return kernel


def _scatter(name: str, real: Any, order: int) -> Kernel:
    """coordinates, marks, factors, values → slabs. "paint" adds weights; "spread" is the transpose of "kick"."""
    painting, itemsize = name == "paint", real().itemsize

    def kernel(slab: int, sizes: int, buffers: int) -> None:
        s, buffer, n = _sizes(sizes), words(buffers), words(sizes)[1]
        coordinates, marks, factors = pointer(buffer[0], real), words(buffer[1]), pointer(buffer[2], real)
        fx, fy, fz, values = factors[0], factors[1], factors[2], pointer(buffer[3], real)
        slab_size = ((1 << s.slab_bits) + _GHOST_X) * _strides(s)[0]
        mesh = pointer(buffer[4] + slab * slab_size * itemsize, real)
        for cell in range(slab_size):
            mesh[cell] = 0

        cells, fractions = pointer(stack(3 * BLOCK, np.int32), np.int32), pointer(stack(3 * BLOCK, real), real)
        queue = pointer(stack(BLOCK + 1, np.int32), np.int32)
        for block in range(_blocks(s)):
            if not marks[block] >> slab & 1:
                continue
            count, queued = _locate(s, coordinates, block, 3, cells, fractions, real), 0
            # Neighbours' rows overlap, and a load stalls on a store that it partly overlaps: take distant ones in turn.
            for offset in range(LANES + 1):
                for p in range(offset, count, LANES + 1):
                    queue[queued] = p
                    queued += cells[p] >> s.slab_bits == slab
            for turn in range(queued):
                site = _site(s, mesh, slab << s.slab_bits, cells, fractions, queue[turn])
                p = block * BLOCK + queue[turn]
                if painting:
                    add(site, order, "www", (values[p] if s.weighted else real(1),))
                else:
                    add(site, order, "dww wdw wwd", (fx * values[p], fy * values[n + p], fz * values[2 * n + p]))

    return kernel


def _gather(name: str, real: Any, order: int) -> Kernel:
    """coordinates, padded mesh, factors, values, then what is updated in place or written.

    - "kick" adds the mesh's finite-difference gradient, times each axis's factor, to the velocities.
    - "unkick" takes it off again, and adds its derivative, contracted with `values`, to the positions' cotangent.
    - "slope" adds the derivative of "paint" to the positions' cotangent, and writes that for the weights, if any.
    """
    slope, kick = name == "slope", name == "kick"

    def kernel(task: int, sizes: int, buffers: int) -> None:
        s, buffer, n = _sizes(sizes), words(buffers), words(sizes)[1]
        coordinates, mesh, factors = pointer(buffer[0], real), pointer(buffer[1], real), pointer(buffer[2], real)
        values, first, second = pointer(buffer[3], real), pointer(buffer[4], real), pointer(buffer[5], real)
        cells, fractions = pointer(stack(3 * BLOCK, np.int32), np.int32), pointer(stack(3 * BLOCK, real), real)
        fx, fy, fz, one, per_cell = factors[0], factors[1], factors[2], (real(1),), real(max(s.spacing, 1))
        for block in _share(s, task, _blocks(s)):
            for turn in range(_locate(s, coordinates, block, 3, cells, fractions, real)):
                site, p = _site(s, mesh, 0, cells, fractions, turn), block * BLOCK + turn
                # Every read comes before any write, which as far as LLVM knows might change the mesh.
                if slope:
                    x, y, z = (
                        read(site, order, "Www", one),
                        read(site, order, "wWw", one),
                        read(site, order, "wwW", one),
                    )
                    weight = per_cell * values[p] if s.weighted else per_cell
                    if s.weighted:
                        second[p] = read(site, order, "www", one)
                    _add_vector(first, n, p, weight * fx * x, weight * fy * y, weight * fz * z)
                    continue
                x, y, z = read(site, order, "dww", one), read(site, order, "wdw", one), read(site, order, "wwd", one)
                if kick:
                    _add_vector(first, n, p, fx * x, fy * y, fz * z)
                    continue
                pull = per_cell * fx * values[p], per_cell * fy * values[n + p], per_cell * fz * values[2 * n + p]
                tide_x = read(site, order, "Dww Wdw Wwd", pull)
                tide_y = read(site, order, "dWw wDw wWd", pull)
                tide_z = read(site, order, "dwW wdW wwD", pull)
                _add_vector(first, n, p, -fx * x, -fy * y, -fz * z)
                _add_vector(second, n, p, tide_x, tide_y, tide_z)

    return kernel


@inlined
def _add_vector(vectors: Any, count: int, p: int, x: Any, y: Any, z: Any) -> None:
    vectors[p] += x
    vectors[count + p] += y
    vectors[2 * count + p] += z


@inlined
def _wrap(index: int, side: int) -> int:
    return index if 0 <= index < side else index % side


def _pad(real: Any) -> Kernel:
    """mesh → mesh with ghost cells."""

    def kernel(task: int, sizes: int, buffers: int) -> None:
        s, mesh, padded = _sizes(sizes), pointer(words(buffers)[0], real), pointer(words(buffers)[1], real)
        x_stride, y_stride = _strides(s)
        for i in _share(s, task, s.nx + _GHOST_X):
            for j in range(s.ny + _GHOST_Y):
                source = (_wrap(i - REACH, s.nx) * s.ny + _wrap(j - REACH, s.ny)) * s.nz
                target = i * x_stride + j * y_stride
                for k in range(s.nz):
                    padded[target + REACH + k] = mesh[source + k]
                for k in range(REACH):
                    padded[target + k] = mesh[source + s.nz - REACH + k]
                for k in range(_GHOST_Z - REACH):
                    padded[target + REACH + s.nz + k] = mesh[source + _wrap(k, s.nz)]

    return kernel


def _fold(real: Any) -> Kernel:
    """slabs → mesh: the sum of every copy of each cell."""

    def kernel(task: int, sizes: int, buffers: int) -> None:
        s, slabs, mesh = _sizes(sizes), pointer(words(buffers)[0], real), pointer(words(buffers)[1], real)
        x_stride, y_stride = _strides(s)
        thickness = (1 << s.slab_bits) + _GHOST_X
        for i in _share(s, task, s.nx):
            for cell in range(s.ny * s.nz):
                mesh[i * s.ny * s.nz + cell] = 0
            for slab in range(((s.nx - 1) >> s.slab_bits) + 1):
                for plane in range((i + REACH - (slab << s.slab_bits)) % s.nx, thickness, s.nx):
                    for j in range(s.ny + _GHOST_Y):
                        source = (slab * thickness + plane) * x_stride + j * y_stride
                        target = (i * s.ny + _wrap(j - REACH, s.ny)) * s.nz
                        for k in range(s.nz):
                            mesh[target + k] += slabs[source + REACH + k]
                        for k in range(REACH):
                            mesh[target + s.nz - REACH + k] += slabs[source + k]
                        for k in range(_GHOST_Z - REACH):
                            mesh[target + _wrap(k, s.nz)] += slabs[source + REACH + s.nz + k]

    return kernel


PLAIN = {"mark": _mark, "pad": _pad, "fold": _fold}
WITH_STENCIL = {"paint": _scatter, "spread": _scatter, "slope": _gather, "kick": _gather, "unkick": _gather}
