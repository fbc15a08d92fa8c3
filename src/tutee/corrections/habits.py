"""How far a simulated human looks ahead, and how often they err or keep still."""

from typing import NamedTuple

from tutee.arrays import Tensor


class Habits(NamedTuple):
    """With none set, a person judges a push by its own gain, and makes it at every chance.

    Attributes:
        plan_ahead: over how many pushes they follow each one that they consider.
        wrong: the share of their pushes that are mistakes. Half of those are reversed, and half are random.
        silent: the share of their chances at which they do not push.
    """

    plan_ahead: Tensor = 0
    wrong: Tensor = 0.0
    silent: Tensor = 0.0


FALLIBLE = Habits(plan_ahead=4, wrong=0.15, silent=0.3)
"""Four full pushes reach about as far as a plan of the default length."""
