"""Learning which behaviour to use when: arbiters, and the tasks that they arbitrate."""

from tutee.gating.arbiter import Arbiter
from tutee.gating.arbiters import Alone, QLearning, Random, RandomPersist
from tutee.gating.course import Stint
from tutee.gating.gate import Gate
from tutee.gating.replay import ReplayArbiter
from tutee.gating.task import GatingTask, trained

__all__ = [
    "Alone",
    "Arbiter",
    "Gate",
    "GatingTask",
    "QLearning",
    "Random",
    "RandomPersist",
    "ReplayArbiter",
    "Stint",
    "trained",
]
