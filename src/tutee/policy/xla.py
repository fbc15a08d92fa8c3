"""Compiling with options of XLA's that another release of JAX may not know."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

QUICK_TO_COMPILE = {"xla_cpu_use_fusion_emitters": False}
"""The older code generator. On long programs of small arrays it takes half the time, and its code is as fast."""


def jit(function: Callable[..., Any], options: dict[str, Any] = QUICK_TO_COMPILE, **arguments: Any) -> Any:
    """``jax.jit`` with those options that are known. The result cannot be called inside another ``jit``."""
    known = {name: value for name, value in options.items() if _is_known(name, value)}
    return jax.jit(function, compiler_options=known, **arguments)


@functools.cache
def _is_known(name: str, value: Any) -> bool:
    try:
        jax.jit(jnp.negative, compiler_options={name: value}).lower(np.float32(0)).compile()
    except jax.errors.JaxRuntimeError:
        return False
    return True
