"""MuJoCo's process-wide callbacks, changed for a moment and put back."""

import contextlib
import ctypes
import warnings
from collections.abc import Iterator

import mujoco

# Python's bindings install a clock and cannot remove it, but any C function can replace it. This one is constant.
_STOPPED = ctypes.CFUNCTYPE(ctypes.c_double)(("PyFloat_GetMin", ctypes.pythonapi))
_already_said: set[str] = set()


@contextlib.contextmanager
def unprofiled() -> Iterator[None]:
    """Stop the profiler's clock, unless somebody installed their own. It takes a quarter of a small model's step."""
    if mujoco.get_mjcb_time() is not None:
        yield
        return
    mujoco.set_mjcb_time(_STOPPED)
    try:
        yield
    finally:
        mujoco.set_mjcb_time(None)


@contextlib.contextmanager
def warning_once() -> Iterator[None]:
    """MuJoCo prints a model's warnings for every copy, and logs them to a file. Python shows each once."""
    heard: list[str] = []
    before = mujoco.get_mju_user_warning()
    mujoco.set_mju_user_warning(heard.append)
    try:
        yield
    finally:
        mujoco.set_mju_user_warning(before)
    for message in set(heard) - _already_said:
        _already_said.add(message)
        warnings.warn(f"MuJoCo: {message}", stacklevel=1)
