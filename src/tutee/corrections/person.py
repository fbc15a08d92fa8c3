"""The traits of a simulated human."""

from typing import NamedTuple

import numpy as np

from tutee.arrays import Tensor


class Person(NamedTuple):
    """With no trait set, a greedy person: each push is the one that gains most under their wish θ*.

    Attributes:
        noise: the deviation of each push, in action limits.
        bias: added to each push, in action limits; one number or one for each axis.
        strength: scales the intended push; one number or one for each axis.
        teaching: 1 for someone who pushes so that the gradient rule's estimate nears θ*.
        temperature: of a softmax choice, as a share of the best push's gain.
        effort: the cost of a push of full size on every axis, as a share of the best push's gain.
    """

    noise: Tensor = 0.0
    bias: Tensor = 0.0
    strength: Tensor = 1.0
    teaching: Tensor = 0.0
    temperature: Tensor = 0.0
    effort: Tensor = 0.0

    def repeated(self, count: int) -> "Person":
        """So many people who are all alike."""
        return Person(*(np.repeat([trait], count, axis=0) for trait in self))
