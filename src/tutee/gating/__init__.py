"""Learning which behaviour to use when: arbiters, and the tasks that they arbitrate."""

from tutee.gating.arbiter import Arbiter
from tutee.gating.arbiters import Alone, QLearning, Random, RandomPersist
from tutee.gating.charts import learning_figures
from tutee.gating.course import Course, EnvironmentCourse, Stint, Strategy
from tutee.gating.definition import trained
from tutee.gating.gate import Gate
from tutee.gating.replay import ReplayArbiter
from tutee.gating.results import History
from tutee.gating.task import GatingTask

__all__ = [
    "Alone",
    "Arbiter",
    "Course",
    "EnvironmentCourse",
    "Gate",
    "GatingTask",
    "History",
    "QLearning",
    "Random",
    "RandomPersist",
    "ReplayArbiter",
    "Stint",
    "Strategy",
    "learning_figures",
    "trained",
]
