"""A CPU device that computes on the thread that calls it."""

import ctypes
import functools

import jax
import numpy as np
from jaxlib.xla_client import make_cpu_client

from tutee.arrays import Array


@functools.cache
def device() -> jax.Device:
    """Give it to ``jax.default_device``.

    JAX's own CPU device hands all but tiny programs to a pool of threads. There an action would wait for the tuner's
    program to end, and the hand-over alone takes longer than a barrier's QP. JAX's switch for that acts on the whole
    process, and only before its first computation. So this is a second client, which changes nothing for other code.
    """
    return make_cpu_client(asynchronous=False).devices()[0]  # type: ignore[attr-defined]


def shared_vector(size: int) -> tuple[jax.Array, Array]:
    """A float64 vector on that device, and a NumPy view through which to write it. Keep both, or neither.

    Write only once the result of every program that was given the vector has been read.
    """
    with jax.enable_x64(True):
        vector = jax.device_put(np.zeros(size), device()).block_until_ready()
    return vector, np.ctypeslib.as_array((ctypes.c_double * size).from_address(vector.unsafe_buffer_pointer()))
