"""Compiling with an option of XLA's that another release of JAX may not know."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

QUICK_TO_COMPILE = {"xla_cpu_use_fusion_emitters": False}
"""The older code generator. On long programs of small arrays it takes half the time, and its code is as fast.
The updates of wide networks are a quarter slower with it, so they do without."""


def jit(function: Callable[..., Any], **arguments: Any) -> Any:
    """``jax.jit`` with that option, if it is known. The result cannot be called inside another ``jit``."""
    return jax.jit(function, compiler_options=_options(), **arguments)


@functools.cache
def _options() -> dict[str, Any]:
    try:
        jax.jit(jnp.negative, compiler_options=QUICK_TO_COMPILE).lower(np.float32(0)).compile()
    except jax.errors.JaxRuntimeError:
        return {}
    return QUICK_TO_COMPILE
