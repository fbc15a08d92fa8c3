"""Letting one NumPy array be a constant of both the caller's float32 code and tutee's float64 code."""

import contextlib

import jax
import numpy as np


def mend_shared_constants() -> None:
    """JAX 0.10 remembers how it converted an array, but not for which precision, and then fails to compile.

    Where it shows that fault, it is given a conversion that remembers nothing. Nothing else about JAX changes.
    """
    # These names are JAX's own. A release without them is not one with the fault.
    with contextlib.suppress(ImportError, AttributeError):
        from jax._src import dtypes, literals

        probe = np.zeros(1)
        with jax.enable_x64(False):
            single = dtypes.canonicalize_value(probe)
        with jax.enable_x64(True):
            is_faulty = dtypes.canonicalize_value(probe) is single
        if is_faulty:
            dtypes.register_canonicalize_value_handler(
                np.ndarray, lambda x: literals.TypedNdArray(np.asarray(x, dtypes.canonicalize_dtype(x.dtype)))
            )
