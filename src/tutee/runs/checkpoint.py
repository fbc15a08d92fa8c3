"""A trainer's state as named arrays, and back. Nothing is pickled: the structure comes from a fresh state."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from tutee.contracts import Array


def flatten(state: Any) -> dict[str, Array]:
    """Name each leaf by its path."""
    return {_name(path): np.asarray(_key_data(leaf)) for path, leaf in jax.tree.leaves_with_path(state)}


def rebuild(template: Any, arrays: Mapping[str, Array]) -> Any:
    """The state that was flattened. A dictionary of NumPy arrays may have gained keys since the template's start.

    It may also lack those that are newer than the checkpoint, which keep their first values.
    """
    unused = dict(arrays)

    def restore(path: Any, fresh: Any) -> Any:
        if _is_table(fresh):
            prefix = _name(path) + "/" if path else ""
            keys = dict.fromkeys([*fresh, *(name.removeprefix(prefix) for name in arrays if name.startswith(prefix))])
            return {key: unused.pop(prefix + key, fresh.get(key)).copy() for key in keys}
        saved = unused.pop(_name(path))
        if _is_key(fresh):
            return jax.random.wrap_key_data(jax.device_put(saved), impl=jax.random.key_impl(fresh))
        if isinstance(fresh, jax.Array):
            return jax.device_put(saved.copy())
        return saved.copy() if isinstance(fresh, np.ndarray | np.generic) else saved.item()

    state = jax.tree.map_with_path(restore, template, is_leaf=_is_table)
    if unused:
        raise KeyError(f"unexpected array {next(iter(unused))}")
    return state


def _name(path: Any) -> str:
    return str(jax.tree_util.keystr(path, simple=True, separator="/"))


def _is_table(node: Any) -> bool:
    return type(node) is dict and all(isinstance(key, str) and isinstance(x, np.ndarray) for key, x in node.items())


def _is_key(leaf: Any) -> bool:
    return isinstance(leaf, jax.Array) and jax.numpy.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _key_data(leaf: Any) -> Any:
    return jax.random.key_data(leaf) if _is_key(leaf) else leaf
