"""The few operations that Numba lacks: raw pointers, atomics, and stencils on vector registers."""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .stencils import LANES, widened

# Numba calls these with its own types first, and they return a signature and a code generator.
_intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic(prefer_literal=True)  # pyright: ignore
_WORD = ir.IntType(64)
_LANE = ir.IntType(32)
# No flag assumes finite values: diverging trajectories do bring NaN.
_FAST = ("contract", "reassoc", "nsz")


@_intrinsic
def pointer(_: Any, address: Any, kind: Any) -> Any:
    """An integer address as a pointer to a NumPy scalar type."""
    target = types.CPointer(kind.instance_type)
    return target(address, kind), lambda context, builder, _, args: builder.inttoptr(
        args[0], context.get_value_type(target)
    )


@_intrinsic
def stack(_: Any, count: Any, kind: Any) -> Any:
    """The address of room for `count` scalars, valid until the calling function returns."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        room = builder.alloca(context.get_value_type(kind.instance_type), args[0])
        return builder.ptrtoint(room, _WORD)

    return types.int64(types.int64, kind), generate


@_intrinsic
def symbol(_: Any, name: Any) -> Any:
    """The address of a symbol. It is looked up when the code is loaded, so the code can be cached."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        function = cgutils.get_or_insert_function(builder.module, ir.FunctionType(_WORD, []), name.literal_value)
        return builder.ptrtoint(function, _WORD)

    return types.int64(name), generate


@_intrinsic
def call(_: Any, address: Any, arguments: Any) -> Any:
    """Call the C function at `address` with a tuple of 64-bit integers or addresses."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        kind = ir.FunctionType(_WORD, [_WORD] * len(arguments))
        return builder.call(builder.inttoptr(args[0], kind.as_pointer()), cgutils.unpack_tuple(builder, args[1]))

    return types.int64(address, arguments), generate


@_intrinsic
def fetch_add(_: Any, words: Any, index: Any, amount: Any) -> Any:
    """Add to `words[index]` atomically, and return what it was."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.atomic_rmw("add", builder.gep(args[0], [args[1]]), args[2], "acq_rel")

    return types.int64(words, types.int64, types.int64), generate


class _Stencil:
    """Emits the unrolled stencil of one particle. LLVM merges the work that several of them share.

    A site is (mesh, index of the first node, x stride, y stride, fx, fy, fz). A row of `LANES` nodes along z is one
    vector, and rows with no weight are left out.
    """

    def __init__(self, builder: Any, site: Any, order: int, kinds: str) -> None:
        self.builder = builder
        self.mesh, self.start, self.x_stride, self.y_stride, *fractions = cgutils.unpack_tuple(builder, site)
        self.vector = ir.VectorType(fractions[0].type, LANES)
        tables = [widened(order, kind) for kind in kinds]
        self.x_nodes, self.y_nodes = (np.flatnonzero(table.any(axis=0)).tolist() for table in tables[:2])
        self.x, self.y, self.z = map(self._evaluate, tables, fractions)

    def lane(self, vector: Any, index: int) -> Any:
        """One element of `vector`, in every lane."""
        return self.builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(_LANE, LANES), [index] * LANES))

    def broadcast(self, scalar: Any) -> Any:
        return self.lane(self.builder.insert_element(ir.Constant(self.vector, ir.Undefined), scalar, _LANE(0)), 0)

    def multiply_add(self, a: Any, b: Any, total: Any = None) -> Any:
        product = self.builder.fmul(a, b, flags=_FAST)
        return product if total is None else self.builder.fadd(product, total, flags=_FAST)

    def row(self, i: int, j: int) -> Any:
        add, multiply = self.builder.add, self.builder.mul
        offset = add(multiply(self.x_stride, _WORD(i)), multiply(self.y_stride, _WORD(j)))
        node = self.builder.gep(self.builder.gep(self.mesh, [self.start]), [offset])
        return self.builder.bitcast(node, self.vector.as_pointer())

    def _evaluate(self, table: np.ndarray, fraction: Any) -> Any:
        highest, *lower = (ir.Constant(self.vector, row.tolist()) for row in table[::-1])
        for coefficients in lower:
            highest = self.multiply_add(highest, self.broadcast(fraction), coefficients)
        return highest


@_intrinsic
def read(_: Any, site: Any, order: Any, kinds: Any) -> Any:
    """The sum of the mesh times the product of three stencils, whose `kinds` are letters of `stencils.widened`."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        stencil = _Stencil(builder, args[0], order.literal_value, kinds.literal_value)
        plane = None
        for i in stencil.x_nodes:
            line = None
            for j in stencil.y_nodes:
                line = stencil.multiply_add(builder.load(stencil.row(i, j), align=4), stencil.lane(stencil.y, j), line)
            plane = stencil.multiply_add(line, stencil.lane(stencil.x, i), plane)
        real = stencil.vector.element
        name = f"llvm.vector.reduce.fadd.v{LANES}f{site[-1].bitwidth}"
        reduce = cgutils.get_or_insert_function(builder.module, ir.FunctionType(real, [real, stencil.vector]), name)
        return builder.call(reduce, [real(0), stencil.multiply_add(plane, stencil.z)], fastmath=_FAST)

    return site[-1](site, order, kinds), generate


@_intrinsic
def add(_: Any, site: Any, order: Any, kinds: Any, value: Any) -> Any:
    """The transpose of `read`: add `value` times the product of three stencils to the mesh."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        stencil = _Stencil(builder, args[0], order.literal_value, kinds.literal_value)
        plane = stencil.multiply_add(stencil.broadcast(args[3]), stencil.z)
        for i in stencil.x_nodes:
            line = stencil.multiply_add(plane, stencil.lane(stencil.x, i))
            for j in stencil.y_nodes:
                row = stencil.row(i, j)
                total = stencil.multiply_add(line, stencil.lane(stencil.y, j), builder.load(row, align=4))
                builder.store(total, row, align=4)
        return context.get_dummy_value()

    return types.void(site, order, kinds, site[-1]), generate
