"""A CPU device that computes on the thread that calls it."""

import functools

import jax
from jaxlib.xla_client import make_cpu_client


@functools.cache
def device() -> jax.Device:
    """Give it to ``jax.default_device``.

    JAX's own CPU device hands all but tiny programs to a pool of threads. There an action would wait for the tuner's
    program to end, and the hand-over alone takes longer than a barrier's QP. JAX's switch for that acts on the whole
    process, and only before its first computation. So this is a second client, which changes nothing for other code.
    """
    return make_cpu_client(asynchronous=False).devices()[0]  # type: ignore[attr-defined]
