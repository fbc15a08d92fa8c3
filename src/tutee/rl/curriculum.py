"""How a task's difficulty changes during training."""

from typing import Literal

Curriculum = Literal["none", "stages", "automatic", "mixed"]

STAGES = (0.0, 0.5, 1.0)
"""The toss source's three: a static goal, then wider offsets. Each gets a third of the steps."""
RAISE = 0.05


def levels(curriculum: Curriculum, share_done: float, earned: float, first: float = 0.0) -> tuple[float, float]:
    """The range from which new episodes draw their difficulty."""
    if curriculum == "mixed":
        return 0.0, 1.0
    stage = STAGES[min(int(share_done * len(STAGES)), len(STAGES) - 1)]
    level = {"none": 1.0, "stages": max(stage, first), "automatic": earned}[curriculum]
    return level, level


def promote(earned: float, success: float | None, threshold: float) -> float:
    """The automatic curriculum's level after a rollout; ``success`` is None if no episode ended in it."""
    return min(earned + RAISE, 1.0) if success is not None and success > threshold else earned
