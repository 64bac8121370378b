"""The few operations that Numba lacks: raw pointers, atomics, and stencils on vector registers."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .stencils import LANES, widened

_WORD = ir.IntType(64)
_LANE = ir.IntType(32)
# No flag assumes finite values: diverging trajectories do bring NaN.
_FAST = ("contract", "nsz")


def _intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    """Numba calls `definition` with a context and the arguments' types, for a signature and a code generator."""
    return cast(Any, intrinsic)(prefer_literal=True)(definition)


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
    """Emits one particle's unrolled stencil. LLVM merges the work that several of them share.

    A site is (mesh, index of the first node, x stride, y stride, fx, fy, fz). A row of `LANES` nodes along z is one
    vector, and rows with no weight are left out.
    """

    def __init__(self, builder: Any, site: Any, order: int) -> None:
        self.builder, self.order = builder, order
        self.mesh, self.start, self.x_stride, self.y_stride, *self.fractions = cgutils.unpack_tuple(builder, site)
        self.vector = ir.VectorType(self.fractions[0].type, LANES)

    def broadcast(self, scalar: Any) -> Any:
        first = self.builder.insert_element(ir.Constant(self.vector, ir.Undefined), scalar, _LANE(0))
        return self.builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(_LANE, LANES), [0] * LANES))

    def multiply_add(self, a: Any, b: Any, total: Any = None) -> Any:
        product = self.builder.fmul(a, b, flags=_FAST)
        return product if total is None else self.builder.fadd(product, total, flags=_FAST)

    def along_z(self, kind: str) -> Any:
        """The weights along z, one in each lane."""
        return self._polynomial(widened(self.order, kind), 2)

    def across(self, kind: str, axis: int) -> dict[int, Any]:
        """The weight of each node along x or y, in every lane."""
        columns = enumerate(widened(self.order, kind).T)
        return {
            node: self._polynomial(np.outer(column, np.ones(LANES)), axis) for node, column in columns if column.any()
        }

    def row(self, i: int, j: int) -> Any:
        add, multiply = self.builder.add, self.builder.mul
        offset = add(multiply(self.x_stride, _WORD(i)), multiply(self.y_stride, _WORD(j)))
        node = self.builder.gep(self.builder.gep(self.mesh, [self.start]), [offset])
        return self.builder.bitcast(node, self.vector.as_pointer())

    def _polynomial(self, table: np.ndarray, axis: int) -> Any:
        value, *lower = (ir.Constant(self.vector, row.tolist()) for row in table[::-1])
        for coefficients in lower:
            value = self.multiply_add(value, self.broadcast(self.fractions[axis]), coefficients)
        return value


@_intrinsic
def read(_: Any, site: Any, order: Any, terms: Any, factors: Any) -> Any:
    """The sum of the mesh times a stencil.

    The stencil is a sum of `terms`, each times one of the `factors`. A term such as "dww" is a product of one
    `stencils.widened` for each axis.
    """

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        stencil, total = _Stencil(builder, args[0], order.literal_value), None
        for (x, y, z), factor in zip(terms.literal_value.split(), cgutils.unpack_tuple(builder, args[3]), strict=True):
            plane = None
            for i, x_weight in stencil.across(x, 0).items():
                line = None
                for j, y_weight in stencil.across(y, 1).items():
                    line = stencil.multiply_add(builder.load(stencil.row(i, j), align=4), y_weight, line)
                plane = stencil.multiply_add(line, x_weight, plane)
            total = stencil.multiply_add(
                plane, stencil.multiply_add(stencil.along_z(z), stencil.broadcast(factor)), total
            )
        real = stencil.vector.element
        name = f"llvm.vector.reduce.fadd.v{LANES}f{site[-1].bitwidth}"
        reduce = cgutils.get_or_insert_function(builder.module, ir.FunctionType(real, [real, stencil.vector]), name)
        return builder.call(reduce, [real(0), total], fastmath=("reassoc", "nsz"))

    return site[-1](site, order, terms, types.UniTuple(site[-1], len(factors))), generate


@_intrinsic
def add(_: Any, site: Any, order: Any, terms: Any, factors: Any) -> Any:
    """The transpose of `read`: add the stencil to the mesh."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        stencil, rows = _Stencil(builder, args[0], order.literal_value), {}
        for (x, y, z), factor in zip(terms.literal_value.split(), cgutils.unpack_tuple(builder, args[3]), strict=True):
            plane = stencil.multiply_add(stencil.along_z(z), stencil.broadcast(factor))
            for i, x_weight in stencil.across(x, 0).items():
                for j, y_weight in stencil.across(y, 1).items():
                    rows.setdefault((i, j), []).append((stencil.multiply_add(plane, x_weight), y_weight))
        for node, products in rows.items():
            total = builder.load(stencil.row(*node), align=4)
            for line, y_weight in products:
                total = stencil.multiply_add(line, y_weight, total)
            builder.store(total, stencil.row(*node), align=4)
        return context.get_dummy_value()

    return types.void(site, order, terms, types.UniTuple(site[-1], len(factors))), generate
