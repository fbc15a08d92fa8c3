"""Learning what a person wants from their corrections: problems, simulated humans, rules and arms."""

from tutee.corrections.arm_task import ArmTask
from tutee.corrections.arms.franka import Franka
from tutee.corrections.arms.guard import Limits
from tutee.corrections.arms.interface import Arm, Reading
from tutee.corrections.bayes import Bayes
from tutee.corrections.calibration import Calibration, calibrate
from tutee.corrections.humans import Episodes, push, push_once
from tutee.corrections.learner import Learner
from tutee.corrections.person import Person
from tutee.corrections.pictures import draw_weights
from tutee.corrections.planner import shortfall
from tutee.corrections.prior import Prior, direction
from tutee.corrections.problem import Problem, compiled
from tutee.corrections.recurrent import Recurrent
from tutee.corrections.rules import Gradient, Mof, One, Rule
from tutee.corrections.strol import EndToEnd, Strol
from tutee.corrections.task import CorrectionTask, require_learner

__all__ = [
    "Arm",
    "ArmTask",
    "Bayes",
    "Calibration",
    "CorrectionTask",
    "EndToEnd",
    "Episodes",
    "Franka",
    "Gradient",
    "Learner",
    "Limits",
    "Mof",
    "One",
    "Person",
    "Prior",
    "Problem",
    "Reading",
    "Recurrent",
    "Rule",
    "Strol",
    "calibrate",
    "compiled",
    "direction",
    "draw_weights",
    "push",
    "push_once",
    "require_learner",
    "shortfall",
]
