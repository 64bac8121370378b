"""Fourier grids and transforms of real fields, in the layout of `rfftn`."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

_AXES = (-3, -2, -1)


def forward(field: jax.Array) -> jax.Array:
    """The unnormalised transform over the last three axes."""
    return jnp.fft.rfftn(field, axes=_AXES)


def inverse(modes: jax.Array, shape: Sequence[int]) -> jax.Array:
    """The inverse of `forward`."""
    return jnp.fft.irfftn(modes, shape, axes=_AXES)


def wavevectors(
    shape: Sequence[int], box: Sequence[float], dtype: DTypeLike = float, *, odd: bool = False, full: bool = False
) -> list[np.ndarray]:
    """The components of k in h/Mpc, as three arrays that broadcast together.

    `odd` zeroes the Nyquist frequency, which has no sign: i k times a field's modes then stays Hermitian, and CPU
    and GPU transforms agree. `full` keeps the last axis's negative frequencies.
    """
    components = []
    for axis, (cells, length) in enumerate(zip(shape, box, strict=True)):
        frequencies = np.fft.rfftfreq if axis == 2 and not full else np.fft.fftfreq
        k = 2 * np.pi * frequencies(cells, length / cells)
        if odd and cells % 2 == 0:
            k[cells // 2] = 0
        components.append(k.astype(dtype))
    return list(np.meshgrid(*components, indexing="ij", sparse=True))


def inverse_laplacian(shape: Sequence[int], box: Sequence[float], dtype: DTypeLike) -> jax.Array:
    """−1/k² in (Mpc/h)², and 0 for the mean."""
    squared = sum(jnp.asarray(k) ** 2 for k in wavevectors(shape, box, dtype))
    return jnp.where(squared > 0, -1 / squared, 0)


def on_octant(function: Callable[..., jax.Array], shape: Sequence[int], box: Sequence[float]) -> jax.Array:
    """`function(kx, ky, kz)` where no component is negative: an eighth of the work for one that is even in each."""
    kx, ky, kz = (jnp.abs(jnp.asarray(k)) for k in wavevectors(shape, box))
    return function(kx[: shape[0] // 2 + 1], ky[:, : shape[1] // 2 + 1], kz)


def unfold(octant: jax.Array, shape: Sequence[int], *, full: bool = False) -> jax.Array:
    """Mirror the result of `on_octant` into the negative frequencies; `full` does so for the last axis too."""
    for axis in _AXES if full else _AXES[:2]:
        negative = jax.lax.slice_in_dim(octant, 1, (shape[axis] + 1) // 2, axis=axis)
        octant = jnp.concatenate([octant, jnp.flip(negative, axis)], axis)
    return octant


@jax.custom_vjp
def _reflect(values: jax.Array) -> jax.Array:
    """The values at −k, on the full grid."""
    return jnp.roll(jnp.flip(values, _AXES), 1, _AXES)


# It is its own transpose. The one that JAX derives pads and adds, and takes several times as long.
_reflect.defvjp(lambda values: (_reflect(values), None), lambda _, cotangent: (_reflect(cotangent),))


def from_hartley(amplitudes: jax.Array) -> jax.Array:
    """`forward` of the field that has these orthonormal Hartley amplitudes, on the full grid of k.

    The Hartley basis, cos(k·x) + sin(k·x), gives each Fourier mode one real number, so the amplitudes of unit white
    noise are independent unit normals.
    """
    half = amplitudes.shape[-1] // 2 + 1
    here, opposite = amplitudes[..., :half], _reflect(amplitudes)[..., :half]
    return math.sqrt(math.prod(amplitudes.shape[-3:])) / 2 * jax.lax.complex(here + opposite, opposite - here)


def hartley(field: Any) -> Any:
    """The orthonormal Hartley transform of a NumPy or JAX array. It is its own inverse."""
    xp = field.__array_namespace__()
    modes = xp.fft.rfftn(field, axes=_AXES, norm="ortho")
    opposite = (modes.real + modes.imag)[..., 1 : (field.shape[-1] + 1) // 2]
    return xp.concatenate([modes.real - modes.imag, xp.roll(xp.flip(opposite, _AXES), 1, _AXES[:2])], axis=-1)
