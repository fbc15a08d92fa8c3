"""Nested weights as named arrays, and back. It needs no JAX, and so neither does a loaded policy."""

from collections.abc import Callable, Mapping

import numpy as np

from tutee.arrays import Array, Tree
from tutee.policy.dense import Layer


def mapped(function: Callable[[str, Array], Array], prefix: str, tree: Tree) -> Tree:
    """The same nest, with each array replaced by a function of its name and itself.

    Names look like ``actor.0.bias``.
    """
    if isinstance(tree, Mapping):
        return {key: mapped(function, f"{prefix}.{key}", part) for key, part in tree.items()}
    if not isinstance(tree, tuple | list):
        return None if tree is None else function(prefix, np.asarray(tree))
    keys = getattr(tree, "_fields", range(len(tree)))
    parts = [mapped(function, f"{prefix}.{key}", part) for key, part in zip(keys, tree, strict=True)]
    return getattr(tree, "_make", type(tree))(parts)


def named(prefix: str, tree: Tree) -> dict[str, Array]:
    """Each array under its name."""
    arrays: dict[str, Array] = {}
    mapped(arrays.setdefault, prefix, tree)
    return arrays


def nested(prefix: str, arrays: Mapping[str, Array]) -> Tree:
    """What :func:`named` took apart, as tuples, dictionaries and layers; an empty tuple if there is none."""
    if prefix in arrays:
        return arrays[prefix]
    inner = {name: values for name, values in arrays.items() if name.startswith(f"{prefix}.")}
    keys = {name[len(prefix) + 1 :].partition(".")[0] for name in inner}
    parts = {key: nested(f"{prefix}.{key}", inner) for key in keys}
    if all(key.isdigit() for key in keys):
        return tuple(parts[key] for key in sorted(keys, key=int))
    return Layer(**parts) if keys == set(Layer._fields) else parts


def recalled(prefix: str, fresh: Tree, arrays: Mapping[str, Array]) -> Tree:
    """The stored weights that have the names and shapes of ``fresh``; None unless they are all there."""
    fits = all(name in arrays and arrays[name].shape == x.shape for name, x in named(prefix, fresh).items())
    return mapped(lambda name, _: arrays[name], prefix, fresh) if fits else None
