"""Learning what a person wants from their corrections: problems, simulated humans, rules and arms."""

from tutee.corrections.arm_task import ArmTask
from tutee.corrections.arms.franka import Franka
from tutee.corrections.arms.guard import Limits
from tutee.corrections.arms.interface import Arm, Reading
from tutee.corrections.bayes import Bayes
from tutee.corrections.calibration import Calibration, calibrate
from tutee.corrections.humans import Episodes
from tutee.corrections.learner import Learner
from tutee.corrections.prior import Prior
from tutee.corrections.recurrent import Recurrent
from tutee.corrections.rules import Gradient, Mof, One, Rule
from tutee.corrections.strol import EndToEnd, Strol
from tutee.corrections.task import CorrectionTask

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
    "Prior",
    "Reading",
    "Recurrent",
    "Rule",
    "Strol",
    "calibrate",
]
