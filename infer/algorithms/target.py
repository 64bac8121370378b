"""A NumPyro model as a function of one flat, unconstrained vector. These are the only places that trace a model."""

import math
import zlib
from collections.abc import Callable, Collection
from dataclasses import dataclass
from enum import IntEnum
from functools import partial, wraps
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from numpyro import handlers
from numpyro.distributions import biject_to
from numpyro.infer.util import compute_log_probs

from ...models import slabs

type Model = Callable[[Any, Any], None]  # Takes inputs and data; its site "data" is the observation.
type Sites = tuple[tuple[str, tuple[int, ...]], ...]

MAX_SCALARS = 32  # Warm-up spends one gradient a round on each.
BASELINES = 4
_DRAWS_PER_START, _DRAWS_PER_CENTRE = 5, 2001


class Stream(IntEnum):
    """Independent random streams, so that equal seeds for a mock and for its chains share no numbers."""

    MOCK = 0
    START = 1
    WARMUP = 2
    SAMPLING = 3
    HOST = 4


def random_key(words: jax.Array) -> jax.Array:
    """A key from (seed, stream, chain, iteration). No random state is carried, so none can be lost on a resume."""
    key = jax.random.key(0, impl="threefry2x32")
    return jax.lax.fori_loop(0, 4, lambda index, key: jax.random.fold_in(key, words[index]), key)


def key_words(seed: int, stream: Stream, chain: int = 0, iteration: int = 0) -> np.ndarray:
    return np.array([seed, stream, chain, iteration], np.uint32)


@dataclass(frozen=True)
class Target:
    """A model, with the order of its latent sites in the flat vector: a few `scalars`, then the `fields`.

    A fit of a field `holds_scalars`: their gradient is then zero, and none of it is compiled. With `in_modes`,
    the one field holds the Hartley amplitudes of a mesh.

    With several `shards`, the vector is that many equal blocks, each with a share of the scalars and then of the
    field. No device then has to fetch another's field. Spare places among the scalars have no effect.
    """

    model: Model
    scalars: Sites
    fields: Sites
    in_modes: bool = False
    shards: int = 1
    holds_scalars: bool = False

    @property
    def scalar_count(self) -> int:
        return sum(math.prod(shape) for _, shape in self.scalars)

    @property
    def field_size(self) -> int:
        return sum(math.prod(shape) for _, shape in self.fields)

    @property
    def size(self) -> int:
        return self.scalar_count + self.field_size

    @property
    def _places(self) -> int:
        """For scalars, in each block."""
        return -(-self.scalar_count // self.shards)

    def parts(self, vector: Any) -> tuple[Any, Any]:
        """The scalars and the field of a NumPy or JAX vector."""
        blocks = vector.reshape(self.shards, -1)
        return blocks[:, : self._places].ravel()[: self.scalar_count], blocks[:, self._places :].ravel()

    def joined(self, scalars: Any, field: Any) -> Any:
        """The inverse of `parts`."""
        xp = jnp if isinstance(scalars, jax.Array) or isinstance(field, jax.Array) else np
        scalars = xp.pad(scalars, (0, self._places * self.shards - self.scalar_count))
        blocks = scalars.reshape(self.shards, self._places), field.reshape(self.shards, self.field_size // self.shards)
        return xp.concatenate(blocks, axis=1).ravel()

    def flatten(self, sites: dict[str, Any]) -> np.ndarray:
        values = np.concatenate([np.ravel(sites[name]) for name, _ in self.scalars + self.fields])
        return self.joined(*np.split(values, [self.scalar_count]))

    def split(self, position: Any) -> dict[str, Any]:
        sites = {}
        for part, layout in zip(self.parts(position), (self.scalars, self.fields), strict=True):
            start = 0
            for name, shape in layout:
                sites[name] = part[start : start + math.prod(shape)].reshape(shape)
                start += math.prod(shape)
        return sites


def arrange(model: Model, shapes: dict[str, tuple[int, ...]], fields: Collection[str], **options: Any) -> Target:
    """The target whose scalars are the smallest sites that are not `fields`, as many as `MAX_SCALARS` allows."""
    scalars, rest, count = [], [], 0
    for name, shape in sorted(shapes.items(), key=lambda site: (math.prod(site[1]), site[0])):
        is_scalar = name not in fields and count + math.prod(shape) <= MAX_SCALARS
        (scalars if is_scalar else rest).append((name, shape))
        count += is_scalar * math.prod(shape)
    return Target(model, tuple(scalars), tuple(rest), **options)


class Conditions(NamedTuple):
    """The traced arguments of the energy.

    `baseline` is subtracted from every term of the log density, with one value for each of the `BASELINES` largest
    sites. Near their means, it keeps the sum small enough for float32 to resolve an accept step.
    """

    inputs: Any
    data: Any
    baseline: Any


def _is_latent(site: dict[str, Any]) -> bool:
    return site["type"] == "sample" and not site["is_observed"]


def _transform(site: dict[str, Any]) -> Any:
    """From a latent's coordinate to its value. A site may bring its own, which may depend on earlier sites."""
    return site["infer"].get("transform") or biject_to(site["fn"].support)


def _constraining(target: Target, position: jax.Array, log_jacobians: list[jax.Array]) -> handlers.substitute:
    """The model with its latents taken from `position`. Running it fills `log_jacobians`."""
    sites = target.split(position)
    if target.holds_scalars:
        sites |= {name: jax.lax.stop_gradient(sites[name]) for name, _ in target.scalars}

    def constrained(site: dict[str, Any]) -> jax.Array | None:
        if not _is_latent(site):
            return None
        transform = _transform(site)
        value = transform(sites[site["name"]])
        log_jacobians.append(jnp.sum(transform.log_abs_det_jacobian(sites[site["name"]], value)))
        return value

    return handlers.substitute(target.model, substitute_fn=constrained)


def _energy(target: Target, conditions: Conditions, position: jax.Array) -> tuple[jax.Array, jax.Array]:
    log_jacobians = []
    model = _constraining(target, position, log_jacobians)
    terms, _ = compute_log_probs(model, conditions[:2], {}, {}, sum_log_prob=False)
    terms = sorted(map(jnp.asarray, terms.values()), key=lambda term: -term.size)
    total, means = sum(log_jacobians), jnp.zeros(BASELINES)
    for index, term in enumerate(terms):
        if index < BASELINES and term.size > 1:
            centred = jnp.sum(term - conditions.baseline[index])
            total, means = total + centred, means.at[index].set(conditions.baseline[index] + centred / term.size)
        else:
            total += jnp.sum(term)
    return -jnp.asarray(total), means


def compiled_once[F: Callable[..., Any]](function: F) -> F:
    """Pre-jit a function of a static argument and arrays, for solvers that call it from many places.

    Inlining it late lets XLA compile it once. The barriers stop it from making a copy for each caller that passes a
    constant or ignores a result.
    """
    late, plain = (jax.jit(function, static_argnums=0, inline=inline) for inline in (jax.Inline.XLA_LATE, False))

    @wraps(function)
    def call(static: Any, *arrays: Any) -> Any:
        jitted = late if slabs.count() == 1 else plain  # XLA cannot split a program that has late calls.
        return jax.lax.optimization_barrier(jitted(static, *jax.lax.optimization_barrier(arrays)))

    return cast(F, call)


@compiled_once
def gradient(target: Target, conditions: Conditions, position: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    """The energy (minus the log posterior), its gradient, and the baseline that suits this position."""
    (energy, baseline), slope = jax.value_and_grad(partial(_energy, target, conditions), has_aux=True)(position)
    return energy, slope, baseline


def _values(trace: dict[str, Any]) -> dict[str, jax.Array]:
    kept = (site for site in trace.values() if site["type"] == "deterministic" or _is_latent(site))
    # In a file, a slash would open a group.
    return {site["name"].replace("/", "."): jnp.asarray(site["value"]) for site in kept}


def record(target: Target, inputs: Any, data: Any, position: jax.Array) -> dict[str, jax.Array]:
    """The latent and deterministic sites at `position`, in the model's own units."""
    return _values(handlers.trace(_constraining(target, position, [])).get_trace(inputs, data))


def _draw(site: dict[str, Any], key: jax.Array, count: tuple[int, ...] = ()) -> jax.Array:
    # Keyed by name, a site's draw does not depend on which other parameters are free.
    key = jax.random.fold_in(key, np.uint32(zlib.crc32(site["name"].encode())))
    return site["fn"].sample(key, count + tuple(site["kwargs"]["sample_shape"]))


def mock(model: Model, inputs: Any, truth: dict[str, jax.Array], words: jax.Array) -> dict[str, jax.Array]:
    """All sites, "data" included, drawn from the prior except for those that `truth` gives."""
    key = random_key(words)

    def value(site: dict[str, Any]) -> jax.Array | None:
        if not _is_latent(site):
            return None
        return jnp.broadcast_to(truth[site["name"]], site["fn"].shape()) if site["name"] in truth else _draw(site, key)

    return _values(handlers.trace(handlers.substitute(model, substitute_fn=value)).get_trace(inputs, None))


def start(
    model: Model, inputs: Any, data: Any, given: dict[str, jax.Array], spread: dict[str, jax.Array], words: jax.Array
) -> dict[str, jax.Array]:
    """Unconstrained values of the latents: `given` where it is not NaN, and elsewhere dispersed.

    A dispersed value is the median of five prior draws, which spreads about half as wide as the prior. For the
    sites that `spread` names, its distance from the prior's median is multiplied by that.
    """
    key, sites = random_key(words), {}

    def value(site: dict[str, Any]) -> jax.Array | None:
        if not _is_latent(site):
            return None
        name = site["name"]
        if site["fn"].support.is_discrete:
            raise ValueError(f'site "{name}" is discrete, and only continuous ones can be inferred')
        transform = _transform(site)
        if name in given and given[name].size == 0:  # An empty value asks for zeros, without the cost of a draw.
            sites[name] = jnp.zeros(transform.inverse_shape(site["fn"].shape()))
        else:

            def median(count: int) -> jax.Array:
                return jnp.sort(transform.inv(_draw(site, key, (count,))), axis=0)[count // 2]

            sites[name] = median(_DRAWS_PER_START)
            if name in spread:
                centre = median(_DRAWS_PER_CENTRE)
                sites[name] = centre + spread[name] * (sites[name] - centre)
            if name in given:
                sites[name] = jnp.where(jnp.isnan(given[name]), sites[name], transform.inv(given[name]))
        return transform(sites[name])

    handlers.substitute(model, substitute_fn=value)(inputs, data)
    return sites
