"""Foresight: predict under uncertainty, and tune a controller online inside its constraints.

After FORESEE, by Parwana and Panagou (arXiv 2209.12644).
"""

from tutee.foresight.auditing import audit
from tutee.foresight.barrier import BarrierQP, Status
from tutee.foresight.controller import Controller
from tutee.foresight.gaussian_process import GaussianProcess
from tutee.foresight.gaussian_sum import GaussianSum
from tutee.foresight.parameters import Bounded, Frozen, Positive
from tutee.foresight.planning import open_loop, optimise_trajectory
from tutee.foresight.precision import mend_shared_constants
from tutee.foresight.prediction import propagate
from tutee.foresight.predictors import Generalised, Linearised, MonteCarlo, Unscented
from tutee.foresight.problem import Constraint, Problem, predict
from tutee.foresight.sigma import compress, expand, sigma_points
from tutee.foresight.simulated_task import SimulatedTask
from tutee.foresight.task import ForesightTask
from tutee.foresight.transitions import Transitions
from tutee.foresight.tuning import Tuning, constrained_update

mend_shared_constants()

__all__ = [
    "BarrierQP",
    "Bounded",
    "Constraint",
    "Controller",
    "ForesightTask",
    "Frozen",
    "GaussianProcess",
    "GaussianSum",
    "Generalised",
    "Linearised",
    "MonteCarlo",
    "Positive",
    "Problem",
    "SimulatedTask",
    "Status",
    "Transitions",
    "Tuning",
    "Unscented",
    "audit",
    "compress",
    "constrained_update",
    "expand",
    "open_loop",
    "optimise_trajectory",
    "predict",
    "propagate",
    "sigma_points",
]
