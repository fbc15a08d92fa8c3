"""A problem's policy for a NumPy control loop: it retunes and audits itself as it is called."""

import contextlib
import warnings
from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple

import jax
import numpy as np

from tutee.arrays import Array
from tutee.closures import Watch
from tutee.contracts import Learned, Model, Task
from tutee.errors import InputError, RunError
from tutee.foresight import auditing
from tutee.foresight.barrier import RECOMPILING
from tutee.foresight.compiled import Compiled, Situation, as_state, draw_seeds, flat
from tutee.foresight.definition import Definition
from tutee.foresight.gaussian_process import GaussianProcess
from tutee.foresight.gaussian_sum import GaussianSum
from tutee.foresight.predictors import Generalised, Linearised, Predictor, Unscented
from tutee.foresight.problem import Forecast, Problem
from tutee.foresight.transitions import Transitions
from tutee.foresight.tuning import Iterate, Tuning

PREDICTORS = {
    "unscented": Unscented(),
    "generalised": Generalised(),
    "gaussian-sum": GaussianSum(8),
    "linearised": Linearised(),
}
CHALLENGE_EVERY = 3
"""Periods between rival parameters, while the tuned ones are feasible."""
BREACHES, MOST_PARTICLES, DOUBT, MOST_TIGHTENING = 25, 20_000, 2.0, 10.0
"""A controller's own audits have 500 particles at 95%, and tighten by at most 10 standard deviations."""


class Info(NamedTuple):
    """What the prediction says of the parameters that act; without a line search, of those one update earlier.

    Attributes:
        feasible: whether every tightened constraint keeps its clearance over the horizon; None if nothing is tuned.
        margin: the smallest margin there, and ``constraint``, whose it is.
        cost: the predicted cost of a step.
        tightening: the most that the last audit added to a constraint, in its standard deviations.
        policy_margin: the feasibility margin of this action's QP; infinite for a policy without one.
    """

    feasible: bool | None = None
    margin: float = np.nan
    constraint: str = ""
    cost: float = np.nan
    tightening: float = 0.0
    policy_margin: float = np.inf


class Controller(Learned):
    """``action = controller(state)``, in float64 whatever the caller's precision.

    Before its first action, and then once a horizon, it runs particles through the model, and tightens each
    constraint at each step by what its prediction missed.

    Args:
        problem: its functions are compiled at the first call, and again after a change to a variable that they read.
        tuning: how to retune; None keeps the parameters fixed.
        parameters: where every episode starts; by default the problem's own, drawn afresh if they are random.
        model: a learned model, in place of the problem's.
        interval: the time between calls that give none; by default the problem's period. The controller retunes
            once a period, however often it is called.

    Attributes:
        info: of the last call.
        data: the transitions from which the model was learned, if a run learned it.
        tightenings: how often its plan had to be tightened; None unless a run planned it.
    """

    needs_task: ClassVar[bool] = True

    def __init__(
        self,
        problem: Problem | Compiled,
        tuning: Tuning | None = Tuning(),  # noqa: B008
        *,
        parameters: Any = None,
        model: GaussianProcess | None = None,
        predictor: Predictor | None = None,
        interval: float | None = None,
        seed: int = 0,
    ):
        self.data: Transitions | None = None
        self.tightenings: int | None = None
        self._size: int | None = None
        with jax.enable_x64(True):
            self.code = problem if isinstance(problem, Compiled) else Compiled(problem, predictor)
            self.problem, self.model = self.code.problem, jax.device_put(model)
            self.start = None if parameters is None else np.asarray(self.code.layout.vector(parameters))
        self._watch = Watch(self.problem)
        self.tuning, self.interval = tuning, interval or self.problem.period
        if tuning and not self.code.layout.low.size:
            raise InputError("The problem has no parameters to tune. Give Problem(..., parameters=...).")
        if tuning and tuning.challenge_above is not None and not self.problem.is_random:
            raise InputError("challenge_above needs random parameters: give the problem a function that draws them.")
        self.reset(seed)

    @property
    def vector(self) -> Array:
        """The parameters as they are tuned."""
        return np.asarray(self._iterate.vector)

    @property
    def parameters(self) -> Any:
        """The policy's parameters now."""
        with jax.enable_x64(True):
            return self.code.layout.numpy_values(self.vector)

    def reset(self, seed: int = 0) -> None:
        """Begin an episode: time 0, and the first parameters."""
        self._iterate, self._random = Iterate.at(self.first_vector(seed)), np.random.default_rng(seed)
        self.time, self.info = 0.0, Info()
        self._tuned_at, self._periods = -np.inf, 0

    def first_vector(self, seed: int) -> Array:
        with jax.enable_x64(True):
            return self.code.first_vector(seed) if self.start is None else self.start

    def __call__(self, state: Any, time: float | None = None) -> Array:
        """The action for a measured state. It warns if the policy's QP, or the prediction, is infeasible."""
        at = self.situation(state, time)
        with self._up_to_date():
            if self.tuning and not 0 <= at.time - self._tuned_at < 0.999 * self.problem.period:
                self.tune(at)
            action, margin = self.code.decide(self._iterate.vector, at.state, at.time)
        action, margin = np.array(action), np.inf if margin is None else float(np.asarray(margin))
        self.time, self.info = at.time + self.interval, self.info._replace(policy_margin=margin)
        if not np.isfinite(action).all():
            raise RunError(f"The policy's action is not finite at time {at.time:.4g}, in the state {at.state}.")
        if margin < 0:
            message = "The barrier QP is infeasible, so the nearest action is given: see controller.info."
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        elif self.info.margin < 0:
            message = f"The best parameters found are predicted to break {self.info.constraint!r}: see controller.info."
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        return action

    def predict(self, state: Any, time: float | None = None) -> Forecast:
        """What the present parameters are expected to do from a state."""
        with self._up_to_date():
            return self._checked(self.situation(state, time))

    def _checked(self, at: Situation) -> Forecast:
        forecast = self.code.predict(at._replace(vector=self._iterate.vector))
        forecast.states.check()
        return forecast

    @contextlib.contextmanager
    def _up_to_date(self) -> Iterator[None]:
        """Compute in float64, with code that was compiled from what the problem's functions read now."""
        with jax.enable_x64(True):
            if self._watch.has_changed():
                warnings.warn(RECOMPILING, RuntimeWarning, stacklevel=4)
                self.code = Compiled(self.problem, self.code.predictor)
                # The next tuning warms up and audits again.
                self._tuned_at, self._periods = -np.inf, 0
            yield
        self._watch.settle()

    def audit(self, state: Any, time: float | None = None, particles: int = 20_000, seed: int = 0) -> auditing.Audit:
        """Check that prediction against Monte Carlo."""
        with self._up_to_date():
            sampled = self.code.sample(self.situation(state, time), particles, np.random.default_rng(seed))
        return auditing.judge(self.problem, self.predict(state, time), sampled)

    def situation(self, state: Any, time: float | None) -> Situation:
        now = self.time if time is None else float(time)
        return Situation(self.model, self._iterate.vector, as_state(state, self._size), now)

    def tune(self, at: Situation) -> None:
        """Retune without acting. Call it in float64."""
        assert self.tuning is not None
        if not self._periods:
            parts = self.problem.paired(self._checked(at).margins)
            self._labels = [constraint.label for constraint, margins in parts for _ in range(margins.size)]
            self._size, self._tightening = len(at.state), np.zeros(len(self._labels))
            self._update(at, self.tuning, self.tuning.warm_up)
        if self.tuning.tighten and self._labels and self._periods % self.problem.horizon == 0:
            self._tighten(self.situation(at.state, at.time))
        self._tuned_at, self._periods = at.time, self._periods + 1
        self._update(at, self.tuning, self.tuning.updates)

    def _tighten(self, at: Situation) -> None:
        forecast = self.code.predict(at)
        count = min(auditing.particles_to_see(self.problem, forecast, BREACHES), MOST_PARTICLES)
        true = auditing.sampled_margins(self.problem, self.code.sample(at, count, self._random), DOUBT)
        # In standard deviations, so that it follows the spread as that changes until the next audit.
        self._tightening = np.clip((flat(forecast.margins) - true) / flat(forecast.deviations), 0, MOST_TIGHTENING)

    def _update(self, at: Situation, tuning: Tuning, updates: int) -> None:
        rival = None if tuning.challenge_above is None else self.code.first_vector(draw_seeds(self._random, ()))
        is_due = self._periods % CHALLENGE_EVERY == 0
        tuned = self.code.tune(
            tuning, self._iterate, at._replace(vector=None), self._tightening, updates, rival, is_due
        )
        violation, margin, worst, cost = (
            np.asarray(one).item() for one in (tuned.violation, tuned.margin, tuned.worst, tuned.cost)
        )
        if not np.isfinite(violation):
            self._checked(at)
            raise RunError(f"The predicted cost or a constraint is not finite at time {at.time:.4g}, from {at.state}.")
        label = self._labels[worst] if self._labels else ""
        self._iterate, self.info = (
            tuned,
            Info(violation == 0, margin, label, cost, float(self._tightening.max(initial=0))),
        )

    @classmethod
    def from_model(cls, model: Model, task: Task | None) -> "Controller":
        """The controller of a run. Its arrays are named ``start.vector``, ``model.*`` and ``data.*``."""
        if not isinstance(task, Definition):
            raise InputError(f"This run holds a controller for a ForesightTask, which {type(task).__name__} is not.")
        task, described = task.shared(), model.description
        start, fitted, data = (
            {name.removeprefix(prefix): x for name, x in model.arrays.items() if name.startswith(prefix)}
            for prefix in ("start.", "model.", "data.")
        )
        made = cls(
            task.compiled(PREDICTORS[described["predictor"]]),
            Tuning(**described["tuning"]) if described["tuning"] else None,
            model=GaussianProcess(fitted, task.features, task.prior) if fitted else None,
            interval=task.built.period / task.substeps,
        )
        if start and start["vector"].shape != made.vector.shape:
            raise InputError(
                f"The run holds {start['vector'].size} parameters, but this task's policy has {made.vector.size}."
            )
        made.start, made.tightenings = start.get("vector"), described["tightenings"]
        made.data, made._size = Transitions(**data) if data else None, len(task.states)
        made.reset()
        return made
