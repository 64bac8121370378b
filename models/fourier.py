"""Fourier grids and transforms of real fields, in the layout of `rfftn`."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from . import slabs

_AXES = (-3, -2, -1)


def _in_slabs(transform: Callable[[jax.Array], jax.Array], values: jax.Array, source: int, result: int) -> jax.Array:
    if values.shape[-3] % slabs.count() or values.shape[-2] % slabs.count():
        raise ValueError(f"{slabs.count()} devices cannot split a field whose first sides are {values.shape[-3:-1]}")
    return slabs.locally(transform, slabs.along(source, values.ndim), slabs.along(result, values.ndim))(values)


def _forward_turned(slab: jax.Array) -> jax.Array:
    """From a slab along x to one of the modes along y."""
    return jnp.fft.fft(slabs.turned(jnp.fft.rfft2(slab), -2), axis=-3)


def _inverse_turned(slab: jax.Array, shape: Sequence[int]) -> jax.Array:
    return jnp.fft.irfft2(slabs.turned(jnp.fft.ifft(slab, axis=-3), -3), shape[1:])


def forward(field: jax.Array) -> jax.Array:
    """The unnormalised transform over the last three axes."""
    if slabs.count() == 1:
        return jnp.fft.rfftn(field, axes=_AXES)
    return _in_slabs(lambda slab: slabs.turned(_forward_turned(slab), -3), field, -3, -3)


def inverse(modes: jax.Array, shape: Sequence[int]) -> jax.Array:
    """The inverse of `forward`."""
    if slabs.count() == 1:
        return jnp.fft.irfftn(modes, shape, axes=_AXES)
    return _in_slabs(lambda slab: _inverse_turned(slabs.turned(slab, -2), shape), modes, -3, -3)


def convolve(field: jax.Array, kernel: jax.Array) -> jax.Array:
    """The field whose modes are multiplied by `kernel`. In slabs, it takes half the traffic of the two transforms."""
    shape = field.shape[-3:]
    if slabs.count() == 1:
        return inverse(kernel * forward(field), shape)
    modes = slabs.split(kernel, -2) * _in_slabs(_forward_turned, field, -3, -2)
    return _in_slabs(lambda slab: _inverse_turned(slab, shape), modes, -2, -3)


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
    """`function(kx, ky, kz)` where no component is negative: an eighth of the work for one that is even in each.

    Slabs cannot mirror each other for free, so there the octant spans all of kx and ky.
    """
    kx, ky, kz = (jnp.abs(jnp.asarray(k)) for k in wavevectors(shape, box))
    if slabs.count() > 1:
        return slabs.split(function(kx, ky, kz))
    return function(kx[: shape[0] // 2 + 1], ky[:, : shape[1] // 2 + 1], kz)


def unfold(octant: jax.Array, shape: Sequence[int], *, full: bool = False) -> jax.Array:
    """Mirror the result of `on_octant` into the negative frequencies; `full` does so for the last axis too."""
    for axis in _AXES if full else _AXES[:2]:
        if octant.shape[axis] == shape[axis]:
            continue
        negative = jax.lax.slice_in_dim(octant, 1, (shape[axis] + 1) // 2, axis=axis)
        octant = jnp.concatenate([octant, jnp.flip(negative, axis)], axis)
    return octant


def _reflect(values: jax.Array) -> jax.Array:
    """The values at −k, on the full grid."""
    return jnp.roll(slabs.roll(slabs.flip(values), 1, -3), 1, _AXES[1:])


# It is its own transpose. The one that JAX derives pads and adds, and takes several times as long.
_reflect_for_reverse_mode = jax.custom_vjp(_reflect)
_reflect_for_reverse_mode.defvjp(lambda values: (_reflect(values), None), lambda _, cotangent: (_reflect(cotangent),))


def from_hartley(amplitudes: jax.Array, *, reverse_only: bool = True) -> jax.Array:
    """`forward` of the field that has these orthonormal Hartley amplitudes, on the full grid of k.

    The Hartley basis, cos(k·x) + sin(k·x), gives each Fourier mode one real number, so the amplitudes of unit white
    noise are independent unit normals.
    """
    half = amplitudes.shape[-1] // 2 + 1
    reflect = _reflect_for_reverse_mode if reverse_only else _reflect
    here, opposite = amplitudes[..., :half], reflect(amplitudes)[..., :half]
    return math.sqrt(math.prod(amplitudes.shape[-3:])) / 2 * jax.lax.complex(here + opposite, opposite - here)


def hartley(field: Any) -> Any:
    """The orthonormal Hartley transform of a NumPy or JAX array. It is its own inverse."""
    if isinstance(field, np.ndarray):
        modes = np.fft.fftn(field, axes=_AXES, norm="ortho")
        return modes.real - modes.imag
    modes = forward(field) / math.sqrt(math.prod(field.shape[-3:]))
    opposite = slabs.flip((modes.real + modes.imag)[..., 1 : (field.shape[-1] + 1) // 2])
    return jnp.concatenate([modes.real - modes.imag, jnp.roll(slabs.roll(opposite, 1, -3), 1, -2)], axis=-1)
