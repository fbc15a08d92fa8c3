"""What a left–right mirror does to a vector."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tutee.arrays import Tensor
from tutee.errors import InputError


class Mirror(NamedTuple):
    """The mirror image of x is ``centre + signs * (x − centre)[order]``. Make one with :meth:`of`."""

    order: tuple[int, ...]
    signs: tuple[float, ...]
    centre: tuple[float, ...]

    @classmethod
    def of(cls, signs: ArrayLike = 1.0, order: ArrayLike | None = None, centre: ArrayLike = 0.0) -> "Mirror":
        """By default each entry keeps its place and its sign."""
        places = np.arange(np.size(signs)) if order is None else np.asarray(order)
        factors, middle = (np.broadcast_to(np.asarray(one, float), places.shape) for one in (signs, centre))
        is_shuffle = np.array_equal(np.sort(places), np.arange(len(places)))
        if not is_shuffle or (places[places] != np.sort(places)).any() or (factors * factors[places] != 1).any():
            raise InputError(f"Mirroring twice must change nothing, unlike with order {places} and signs {factors}.")
        return cls(tuple(places.tolist()), tuple(factors.tolist()), tuple(middle.tolist()))

    @classmethod
    def joined(cls, mirrors: Sequence["Mirror"]) -> "Mirror":
        """For their vectors side by side."""
        starts = np.cumsum([0, *(len(one.order) for one in mirrors)]).tolist()
        order = tuple(start + place for one, start in zip(mirrors, starts, strict=False) for place in one.order)
        return cls(order, sum((one.signs for one in mirrors), ()), sum((one.centre for one in mirrors), ()))

    def of_changes(self) -> "Mirror":
        """For the difference between two such vectors."""
        return self._replace(centre=(0.0,) * len(self.order))

    def __call__(self, values: Tensor) -> Tensor:
        """The images of some vectors, (..., size)."""
        centre = np.array(self.centre, np.float32)
        return centre + np.array(self.signs, np.float32) * (values - centre)[..., np.array(self.order)]
