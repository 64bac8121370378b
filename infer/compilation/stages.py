"""Runs functions as compiled stages: from memory, else from the disk, else by compiling them."""

import logging
import pickle
import re
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import serialize_executable

from ..cluster.memory import GIB, device_limit
from ..cluster.placement import Placement
from ..errors import RunError
from . import environment
from .cache import ExecutableCache

log = logging.getLogger(__name__)

_executables: dict[Hashable, Any] = {}
_building: dict[Hashable, threading.Lock] = defaultdict(threading.Lock)
_tracing = threading.Lock()  # NumPyro keeps its handlers in one stack for all threads.


@dataclass
class StageRecord:
    """Where a stage came from ("compiled" or "cache"), why it was compiled, and what it cost."""

    source: str = "cache"
    trace_s: float = 0.0
    compile_s: float = 0.0
    load_s: float = 0.0
    memory_bytes: int = 0
    reason: str | None = None


def _as_array(leaf: Any) -> Any:
    """A leaf in the run's precision, so that a Python number and an array share one executable."""
    if isinstance(leaf, jax.Array):
        return leaf
    array = np.asarray(leaf)
    return array.astype(jax.dtypes.canonicalize_dtype(array.dtype), copy=False)


def _load_kernels(targets: list[str]) -> None:
    if targets:
        from ...models.mesh import cpu

        for target in targets:
            cpu.load(target)


@dataclass(frozen=True)
class Stages:
    """Calls `function(spec, *arrays)` on one placement. `spec` is static, and its repr must say all that it holds.

    Attributes:
        user_code: Specs may hold a user's functions, whose state no source hash can cover. Each stage is then
            traced in every process, and found on the disk by its lowered program.
        rehearsal: Compile or load each stage without running it, and return zeros.
    """

    cache: ExecutableCache
    user_code: bool = False
    rehearsal: bool = False
    placement: Placement = field(default_factory=lambda: Placement((jax.local_devices()[0],)))
    records: dict[str, StageRecord] = field(default_factory=dict)

    def on(self, placement: Placement) -> "Stages":
        """The same stages on other devices."""
        return replace(self, placement=placement)

    def summary(self) -> dict[str, dict[str, Any]]:
        """The record of each stage that has run."""
        return {name: asdict(record) for name, record in self.records.items()}

    def put[T](self, tree: T) -> T:
        """Arrays that many calls use, moved to the devices once."""
        return jax.tree.map(lambda leaf: self.placement.put(_as_array(leaf)), tree)

    def run(self, function: Callable[..., Any], spec: Hashable, *arguments: Any) -> Any:
        leaves, structure = jax.tree.flatten(arguments)
        leaves = [_as_array(leaf) for leaf in leaves]
        shapes = tuple((leaf.shape, leaf.dtype) for leaf in leaves)
        identity = (function, spec, structure, shapes, self.placement, jax.config.read("jax_enable_x64"))
        record = self.records.setdefault(function.__name__.lstrip("_"), StageRecord())
        if (executable := _executables.get(identity)) is None:
            with _building[identity]:
                if identity not in _executables:
                    _executables[identity] = self._build(function, spec, structure, shapes, record)
            executable = _executables[identity]
        if not record.memory_bytes and (memory := executable.memory_analysis()):
            record.memory_bytes = (
                memory.temp_size_in_bytes + memory.argument_size_in_bytes + memory.output_size_in_bytes
            )
            if record.memory_bytes > (limit := device_limit()):
                raise RunError(
                    f"The stage {function.__name__} needs {record.memory_bytes / GIB:.3g} GiB on a device that has "
                    f"{limit / GIB:.3g} GiB. Make the model smaller, or raise parallel.shards."
                )
        if self.rehearsal:
            return jax.tree.map(lambda result: np.zeros(result.shape, result.dtype), executable.out_info)
        if not self.placement.is_split:
            return executable(*leaves)
        # Programs that exchange slabs must not overlap.
        return jax.block_until_ready(executable(*map(self.placement.put, leaves)))

    def _build(
        self, function: Callable[..., Any], spec: Hashable, structure: Any, shapes: Any, record: StageRecord
    ) -> Any:
        name, placement = function.__name__.lstrip("_"), self.placement

        def lower() -> Any:
            def flat(*leaves: jax.Array) -> Any:
                results = function(spec, *jax.tree.unflatten(structure, leaves))
                if not placement.is_split:
                    return results
                shardings = jax.tree.map(lambda result: placement.sharding(jnp.shape(result)), results)
                return jax.lax.with_sharding_constraint(results, shardings)

            leaves = [jax.ShapeDtypeStruct(shape, dtype, sharding=placement.sharding(shape)) for shape, dtype in shapes]
            with _tracing, placement.tracing():
                start = time.perf_counter()
                lowered = jax.jit(flat).lower(*leaves)
                record.trace_s += time.perf_counter() - start
            return lowered

        lowered = lower() if self.user_code else None
        key = environment.describe(placement.devices) | {"shapes": f"{structure} {shapes}"}
        if lowered is None:
            key["static settings"] = repr(spec)
        else:
            key["the model's program"] = environment.program_digest(lowered)

        start = time.perf_counter()
        if payload := self.cache.load(name, key):
            targets, serialized = pickle.loads(payload)
            _load_kernels(targets)
            executable = serialize_executable.deserialize_and_load(*serialized, execution_devices=placement.devices)
            record.load_s += time.perf_counter() - start
            return executable

        record.source, record.reason = "compiled", self.cache.explain_miss(name, key)
        log.info("Compiling %s (%s)", name, record.reason)
        lowered = lowered or lower()
        start = time.perf_counter()
        # Processes that shared the tuning of kernels would wait for one that has found the stage in the cache.
        executable = lowered.compile({"xla_gpu_shard_autotuning": False} if jax.process_count() > 1 else None)
        record.compile_s += time.perf_counter() - start
        targets = sorted(set(re.findall(r"custom_call @(retrodict_\w+)", lowered.as_text())))
        try:
            self.cache.store(name, key, pickle.dumps((targets, serialize_executable.serialize(executable))))
        except (pickle.PicklingError, TypeError, ValueError, AttributeError, jax.errors.JaxRuntimeError) as error:
            log.warning("Cannot cache %s; a Python callback in the model is the usual cause (%s)", name, error)
        return executable
