"""MuJoCo's profiler, which its Python bindings turn on. Reading the clock takes a quarter of a small model's step."""

import contextlib
import ctypes
from collections.abc import Iterator

import mujoco

# The bindings cannot remove the clock, but they take any C function in its place. This one returns a constant.
_STOPPED = ctypes.CFUNCTYPE(ctypes.c_double)(("PyFloat_GetMin", ctypes.pythonapi))


@contextlib.contextmanager
def paused() -> Iterator[None]:
    """Stop the profiler's clock for a while, unless somebody has installed their own."""
    if mujoco.get_mjcb_time() is not None:
        yield
        return
    mujoco.set_mjcb_time(_STOPPED)
    try:
        yield
    finally:
        mujoco.set_mjcb_time(None)
