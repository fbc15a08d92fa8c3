"""Foresight: predict under uncertainty, and tune a controller online inside its constraints.

After FORESEE, by Parwana and Panagou (arXiv 2209.12644).
"""

from tutee.figures import Area, Line, Points
from tutee.foresight.auditing import Audit, ModelCheck, Risk, audit, check_model
from tutee.foresight.barrier import BarrierQP, Decision, Status
from tutee.foresight.constraints import Chance, Expected, constraint
from tutee.foresight.controller import Controller
from tutee.foresight.gaussian_process import GaussianProcess
from tutee.foresight.mixture import Mixture
from tutee.foresight.parameters import Bounded, Frozen, Positive
from tutee.foresight.planning import Plan, open_loop, optimize_trajectory
from tutee.foresight.prediction import Prediction, propagate
from tutee.foresight.predictors import (
    Generalized,
    Linearized,
    MonteCarlo,
    Predictor,
    SuccessiveGaussian,
    Unscented,
)
from tutee.foresight.problem import Forecast, Problem, predict
from tutee.foresight.shapes import box, circle
from tutee.foresight.sigma import Belief, Moments, compress, expand, generalized, unscented
from tutee.foresight.task import ForesightTask
from tutee.foresight.transitions import Transitions
from tutee.foresight.tuner import Info, Tuner, Tuning
from tutee.foresight.update import Iterate, Update, constrained_update

__all__ = [
    "Area",
    "Audit",
    "BarrierQP",
    "Belief",
    "Bounded",
    "Chance",
    "Controller",
    "Decision",
    "Expected",
    "Forecast",
    "ForesightTask",
    "Frozen",
    "GaussianProcess",
    "Generalized",
    "Info",
    "Iterate",
    "Line",
    "Linearized",
    "Mixture",
    "ModelCheck",
    "Moments",
    "MonteCarlo",
    "Plan",
    "Points",
    "Positive",
    "Prediction",
    "Predictor",
    "Problem",
    "Risk",
    "Status",
    "SuccessiveGaussian",
    "Transitions",
    "Tuner",
    "Tuning",
    "Unscented",
    "Update",
    "audit",
    "box",
    "check_model",
    "circle",
    "compress",
    "constrained_update",
    "constraint",
    "expand",
    "generalized",
    "open_loop",
    "optimize_trajectory",
    "predict",
    "propagate",
    "unscented",
]
