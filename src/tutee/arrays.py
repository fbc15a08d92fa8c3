"""The names that annotations give to arrays, and to the libraries that compute on them; and their columns."""

import itertools
from collections.abc import Iterable
from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
"""A NumPy array."""
Tensor: TypeAlias = Any
"""An array of whichever library ``xp`` is. They share no type that a checker could follow."""
Namespace: TypeAlias = Any
"""``xp``: NumPy when a policy acts, ``jax.numpy`` when it learns, and a tracer when it is exported."""
Tree: TypeAlias = Any
"""Arrays nested in tuples and dictionaries, which JAX calls a pytree."""
Raw: TypeAlias = Any
"""An observation or an action as a task or a user has it: an array, a number, or a dictionary of those."""


def spans(sizes: Iterable[int]) -> list[slice]:
    """Consecutive slices of these sizes."""
    return [slice(*ends) for ends in itertools.pairwise([0, *itertools.accumulate(sizes)])]
