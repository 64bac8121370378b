"""Runs Numba functions inside XLA programs, on XLA's own thread pool.

One handler serves every kernel. It reads XLA's call frame as 64-bit words, at the offsets that
`xla/ffi/api/c_api.h` has in the version below; later minor versions only append to those structures.
"""

import hashlib
import pickle
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, cast

import jax
import llvmlite.binding
import numba
import numpy as np

from .intrinsics import call, fetch_add, pointer, stack, symbol

FFI_MAJOR, FFI_MINOR = 0, 4

# XLA_FFI_CallFrame, and its XLA_FFI_Api.
_EXTENSION, _API, _CONTEXT, _ARGUMENTS, _RESULTS, _ATTRIBUTES = 1, 2, 3, 5, 10, 20
_DESTROY_ERROR, _SCHEDULE, _COUNT_THREADS = 8, 17, 18
# A job that the threads share: counters, the kernel, its sizes, then the address of each buffer.
_CLAIMED, _FINISHED, _USERS, _TASKS, _KERNEL, _SIZES, _BUFFERS = range(7)

# Machine code cannot hold addresses if it is to be cached, so it finds them here: `_help` first, then the kernels.
_addresses = np.zeros(256, np.int64)
_loaded: list[Any] = []
# Numba checks only the file that defines a function, so the name of each covers this whole folder.
_SOURCE = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))))

# No exceptions and no allocation: these functions run outside Python.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False}
inlined: Any = cast(Any, numba.njit)(forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)


@inlined
def words(address: int) -> Any:
    return pointer(address, np.int64)


@inlined
def _work(address: int) -> None:
    job = words(address)
    task = fetch_add(job, _CLAIMED, 1)
    while task < job[_TASKS]:
        call(job[_KERNEL], (task, job[_SIZES], address + 8 * _BUFFERS))
        fetch_add(job, _FINISHED, 1)
        task = fetch_add(job, _CLAIMED, 1)


@inlined
def _release(address: int) -> None:
    if fetch_add(words(address), _USERS, -1) == 1:
        call(symbol("free"), (address,))


def _help(address: int) -> None:
    # A helper may start after the call has returned. It then finds no task, and touches nothing but the job.
    _work(address)
    _release(address)


@inlined
def _ask(frame: Any, function: int, values: tuple[int, ...]) -> bool:
    """Call one of XLA's functions with its usual header followed by `values`, and say whether it succeeded."""
    address = stack(5, np.int64)
    arguments, api = words(address), words(frame[_API])
    arguments[0], arguments[1], arguments[2] = 8 * (3 + len(values)), 0, frame[_CONTEXT]
    for index, value in enumerate(values):
        arguments[3 + index] = value
    error = call(api[function], (address,))
    if error:
        arguments[0], arguments[2] = 24, error
        call(api[_DESTROY_ERROR], (address,))
    return not error


def _handle(address: int) -> int:
    frame = words(address)
    if frame[_EXTENSION] and pointer(frame[_EXTENSION] + 8, np.int32)[0] == 1:  # XLA asks for metadata.
        metadata = words(words(frame[_EXTENSION])[3])
        metadata[1], metadata[2], metadata[3], metadata[4] = 24, 0, FFI_MAJOR | FFI_MINOR << 32, 0
        return 0

    addresses = words(symbol("retrodict_addresses"))
    header = words(words(frame[_ATTRIBUTES])[0])[2]
    slot, tasks = words(header)[0], words(header)[1]
    shared = call(symbol("calloc"), (_BUFFERS + frame[_ARGUMENTS + 2] + frame[_RESULTS + 2], 8))
    job = words(shared)
    job[_USERS], job[_TASKS], job[_KERNEL], job[_SIZES] = 1, tasks, addresses[1 + slot], header + 16
    position = _BUFFERS
    for group in (_ARGUMENTS, _RESULTS):
        for index in range(frame[group + 2]):
            job[position] = words(words(frame[group + 4])[index])[3]
            position += 1

    threads = stack(1, np.int64)
    if tasks > 1 and _ask(frame, _COUNT_THREADS, (threads,)):
        for _ in range(min(tasks, words(threads)[0]) - 1):
            fetch_add(job, _USERS, 1)
            if not _ask(frame, _SCHEDULE, (addresses[0], shared)):
                fetch_add(job, _USERS, -1)
    # This thread takes tasks too, so a busy pool delays nothing and cannot deadlock.
    _work(shared)
    while fetch_add(job, _FINISHED, 0) < tasks:
        call(symbol("sched_yield"), (0,))
    _release(shared)
    return 0


def _compile(function: Callable[..., Any], signature: str, name: str) -> Any:
    # A name of its own gives each variant its own index file, which processes can then write at the same time.
    function.__qualname__ = f"{name}_{_SOURCE.hexdigest()[:16]}"
    try:
        compiled = numba.cfunc(signature, cache=True, **_OPTIONS)(function)
    except (RuntimeError, OSError, EOFError, pickle.UnpicklingError):  # The cache is read-only, full or damaged.
        compiled = numba.cfunc(signature, **_OPTIONS)(function)
    _loaded.append(compiled)
    return compiled


def installed_ffi_version() -> tuple[int, int]:
    """The version of the interface that jaxlib was built with."""
    header = Path(jax.ffi.include_dir(), "xla/ffi/api/c_api.h").read_text(encoding="utf-8")
    major, minor = re.findall(r"#define XLA_FFI_API_M(?:AJ|IN)OR (\d+)", header)
    return int(major), int(minor)


@cache
def _handler() -> Any:
    major, minor = installed_ffi_version()
    if major != FFI_MAJOR or minor < FFI_MINOR:
        raise RuntimeError(
            f"The CPU loops need XLA FFI {FFI_MAJOR}.{FFI_MINOR} or a later {FFI_MAJOR}.x, but jaxlib has "
            f"{major}.{minor}. Use backend='arrays', or the version of JAX in uv.lock."
        )
    llvmlite.binding.add_symbol("retrodict_addresses", _addresses.ctypes.data)
    _addresses[0] = _compile(_help, "void(int64)", "help").address
    return jax.ffi.pycapsule(_compile(_handle, "int64(int64)", "handle").ctypes)


def register(target: str, slot: int, kernel: Callable[[int, int, int], None]) -> None:
    """Make `kernel(task, address of its sizes, address of its buffers' addresses)` an XLA custom call.

    A call has one attribute, an int64 array: `slot`, the number of tasks, then the sizes. Tasks run in any order and
    on any thread.
    """
    _addresses[1 + slot] = _compile(kernel, "void(int64, int64, int64)", target).address
    jax.ffi.register_ffi_target(target, _handler(), platform="cpu")
