"""Numba, as the planar simulator and the policy camera use it."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])


def compiled(function: F, **options: Any) -> F:
    """Compile on first use, and keep the result on disk if any of Numba's cache folders can be written.

    The function may not allocate arrays. That spares counting references to them, which adds 40% to a planar tick.
    Numba has no public switch for it. This is the one use of the private one, and a test sees that it still works.
    Numba renews a function's stored code only when its own file changes, so touch its callers' files after an edit.
    """
    options |= {"error_model": "numpy", "_nrt": False}
    try:
        return cast(F, numba.njit(cache=True, **options)(function))
    except RuntimeError:
        return cast(F, numba.njit(**options)(function))
