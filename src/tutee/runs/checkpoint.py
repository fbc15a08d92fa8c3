"""A trainer's state as named arrays, and back. Nothing is pickled: the structure comes from a fresh state."""

from collections.abc import Mapping

import jax
import numpy as np

from tutee.arrays import Array, Tree


def flatten(state: Tree) -> dict[str, Array]:
    """Name each leaf by its path."""
    return {_name(path): np.asarray(_key_data(leaf)) for path, leaf in jax.tree.leaves_with_path(state)}


def rebuild(template: Tree, arrays: Mapping[str, Array], is_partial: bool = False) -> Tree:
    """The state that was flattened. A dictionary of NumPy arrays may have gained keys since the template's start.

    It may also lack those that are newer than the checkpoint, which keep their first values. In a
    partial checkpoint that holds for any array, and those that the template has no place for are left out.
    """
    unused = dict(arrays)

    def restore(path: Tree, fresh: Tree) -> Tree:
        if _is_table(fresh):
            prefix = _name(path) + "/" if path else ""
            keys = dict.fromkeys([*fresh, *(name.removeprefix(prefix) for name in arrays if name.startswith(prefix))])
            return {key: unused.pop(prefix + key, fresh.get(key)).copy() for key in keys}
        if is_partial and _name(path) not in unused:
            return fresh
        saved = unused.pop(_name(path))
        if _is_key(fresh):
            return jax.random.wrap_key_data(jax.device_put(saved), impl=jax.random.key_impl(fresh))
        if isinstance(fresh, jax.Array):
            return jax.device_put(saved.copy())
        return saved.copy() if isinstance(fresh, np.ndarray | np.generic) else saved.item()

    state = jax.tree.map_with_path(restore, template, is_leaf=_is_table)
    if unused and not is_partial:
        raise KeyError(f"unexpected array {next(iter(unused))}")
    return state


def _name(path: Tree) -> str:
    return str(jax.tree_util.keystr(path, simple=True, separator="/"))


def _is_table(node: Tree) -> bool:
    return type(node) is dict and all(isinstance(key, str) and isinstance(x, np.ndarray) for key, x in node.items())


def _is_key(leaf: Tree) -> bool:
    return isinstance(leaf, jax.Array) and jax.numpy.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _key_data(leaf: Tree) -> Tree:
    return jax.random.key_data(leaf) if _is_key(leaf) else leaf
