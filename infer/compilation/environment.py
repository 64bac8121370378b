"""Everything outside a stage's own arguments that can change its executable."""

import hashlib
import os
import platform
from functools import cache
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

import jax
import numpy as np

_PACKAGE = Path(__file__).parents[2]
_LIBRARIES = ("jax", "numpy", "numba", "tfp_nightly", "blackjax", "scipy", "ml_dtypes", "nvidia")  # Name prefixes.
# Options that say where things are kept or logged, and leave programs as they are.
_HARMLESS_OPTIONS = ("cache", "log", "dump", "traceback", "debug_log", "platforms", "num_cpu_devices", "async")


def digest(content: str | bytes) -> str:
    return hashlib.sha256(content.encode() if isinstance(content, str) else content).hexdigest()


def program_digest(lowered: Any) -> str:
    """Stands for all that a lowered function does, whatever code and state went into tracing it."""
    # Large constants are not in the program's text, and JAX has no public way to them.
    constants = [digest(np.asarray(constant).tobytes()) for constant in lowered._lowering.const_args]
    return digest(f"{lowered.as_text()} {lowered.out_tree} {constants}")


@cache
def source_digest(folder: str) -> str:
    """Of the Python files in one of the package's folders, as they were when first asked for."""
    return digest(b"".join(path.read_bytes() for path in sorted((_PACKAGE / folder).rglob("*.py"))))[:16]


@cache
def _installation() -> dict[str, str]:
    # A distribution's folder is named after it and its version; parsing all their metadata would take much longer.
    installed = {
        Path(str(getattr(found, "_path", None) or f"{found.name}-{found.version}")).stem for found in distributions()
    }
    return {
        "source code": source_digest("models") + source_digest("infer"),
        "library versions": " ".join(sorted(name for name in installed if name.lower().startswith(_LIBRARIES))),
        "Python": platform.python_version(),
        "processor": _processor(),
    }


def _processor() -> str:
    """The CPU's model, with a digest of its instruction sets: machine code for another one may crash."""
    from llvmlite import binding

    return f"{binding.get_host_cpu_name()} {digest(binding.get_host_cpu_features().flatten())[:8]}"


def describe(devices: tuple[Any, ...]) -> dict[str, str]:
    """The part of a cache key that is the same for all stages on `devices`, by names that users can read."""
    options = {name: value for name, value in jax.config.values.items() if not any(map(name.count, _HARMLESS_OPTIONS))}
    numbers, version = [device.id for device in devices], digest(devices[0].client.platform_version)[:8]
    return _installation() | {
        "device": f"{devices[0].device_kind} {numbers} {version}, process {jax.process_index()}",
        # XLA splits loops and sums by the number of cores.
        "cores": str(usable_cores()),
        "precision": "float64" if jax.config.read("jax_enable_x64") else "float32",
        "XLA flags": os.environ.get("XLA_FLAGS", ""),
        "JAX options": digest(repr(sorted(options.items())))[:16],
    }


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
