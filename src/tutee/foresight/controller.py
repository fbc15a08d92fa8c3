"""A problem's policy for a NumPy control loop: it retunes and audits itself as it is called."""

import contextlib
import copy
import gc
import warnings
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, NamedTuple

import jax
import numpy as np
from numpy.typing import ArrayLike

from tutee.arrays import Array
from tutee.contracts import Learned, Model, Task
from tutee.errors import InputError, RunError
from tutee.foresight import auditing, background, inline
from tutee.foresight.barrier import RECOMPILING
from tutee.foresight.definition import Definition
from tutee.foresight.engine import Acted, Engine, Situation
from tutee.foresight.engines import engine_for
from tutee.foresight.gaussian_process import GaussianProcess
from tutee.foresight.gaussian_sum import GaussianSum
from tutee.foresight.predictors import Generalised, Linearised, Predictor, Unscented
from tutee.foresight.problem import Forecast, Problem
from tutee.foresight.transitions import Transitions
from tutee.foresight.tuner import Checked, Tuner
from tutee.foresight.tuning import Tuning
from tutee.foresight.watch import Watch

PREDICTORS = {
    "unscented": Unscented(),
    "generalised": Generalised(),
    "gaussian-sum": GaussianSum(8),
    "linearised": Linearised(),
}
PATIENCE = 0.25
"""The share of its deadline for which a call may wait for the tuner."""


class _Prepared(NamedTuple):
    """With a deadline: the tuner as a warm-up left it, its result from that state, and how long a check takes."""

    tuner: Tuner
    checked: Checked
    state: Array
    seconds: float


class Controller(Learned):
    """``action = controller(state)``, in float64 whatever the caller's precision.

    Before its first action, and then once a horizon, it runs particles through the model, and tightens each
    constraint at each step by what its prediction missed. With a ``deadline`` in its tuning, all that runs on another
    thread, and a call acts on the latest parameters that were checked.

    Args:
        problem: its functions are compiled at the first call, and again after a change to a variable that they read.
        tuning: how to retune; None keeps the parameters fixed.
        parameters: where every episode starts; by default the problem's own, drawn afresh if they are random.
        model: a learned model, in place of the problem's.
        interval: the time between calls that give none; by default the problem's period. The controller retunes
            once a period, however often it is called.
        fallback: ``fallback(state, time)`` gives the action, such as a brake, whenever the parameters are predicted
            to break a constraint, their check has expired, or the policy's QP is infeasible.
            Without one they act all the same, with a warning.

    Attributes:
        info: of the last call.
        data: the transitions from which the model was learned, if a run learned it.
        tightenings: how often its plan had to be tightened; None unless a run planned it.
    """

    needs_task: ClassVar[bool] = True

    def __init__(
        self,
        problem: Problem | Engine,
        tuning: Tuning | None = Tuning(),  # noqa: B008
        *,
        parameters: Any = None,
        model: GaussianProcess | None = None,
        predictor: Predictor | None = None,
        interval: float | None = None,
        seed: int = 0,
        fallback: Callable[[Any, float], ArrayLike] | None = None,
    ):
        self.data: Transitions | None = None
        self.tightenings: int | None = None
        self._size: int | None = None
        self.tuning, self.fallback = tuning, fallback
        with self._computing():
            self.code = problem if isinstance(problem, Engine) else engine_for(problem, predictor)
            self.problem, self.model = self.code.problem, jax.device_put(model)
            self.start = None if parameters is None else self.code.layout.vector(parameters, np)
        # Simulations are not compiled, so they never go out of date.
        self._watch = Watch() if self.problem.is_simulated else Watch(self.problem)
        self.interval = interval or self.problem.period
        self._prepared: _Prepared | None = None
        if self.problem.is_simulated and model is not None:
            raise InputError("A learned model cannot stand in for a MuJoCo task. Leave out model=.")
        if tuning and not self.code.layout.low.size:
            raise InputError("The problem has no parameters to tune. Give Problem(..., parameters=...).")
        if tuning and tuning.challenge_above is not None and not self.problem.is_random:
            raise InputError("challenge_above needs random parameters: give the problem a function that draws them.")
        self.reset(seed)

    @property
    def vector(self) -> Array:
        """The parameters as they are tuned."""
        return self._acting.vector

    @property
    def parameters(self) -> Any:
        """The policy's parameters now."""
        return self.code.layout.numpy_values(self.vector)

    @property
    def deadline(self) -> float | None:
        return self.tuning.deadline if self.tuning else None

    def reset(self, seed: int = 0) -> None:
        """Begin an episode: time 0, and the first parameters; with a deadline, those of the last warm-up."""
        self._acting = Checked(self.code, self.first_vector(seed))
        self._tuner = Tuner(self.code, self.vector, np.random.default_rng(seed))
        # A round that is still running has the old tuner, and its result is never taken.
        self._background = background.Background()
        self.time, self.info = 0.0, self._acting.info
        self._tuned_at = self._returned_at = -np.inf
        self._last: Acted | None = None

    def first_vector(self, seed: int) -> Array:
        with self._computing():
            return self.code.first_vector(seed) if self.start is None else self.start

    def prepare(self, state: Any, time: float | None = None) -> None:
        """Compile, warm up and audit from an episode's first state, without acting. Call it before the robot moves."""
        with self._up_to_date():
            at = self.situation(state, time)
            if self.tuning:
                self.wait()
                self._warm_up(at, self.tuning)
            action = self._acting.engine.decide(self.vector, at.state, at.time)[0]
            self._last = Acted(at.state, np.array(action), at.time)
            self._describe(at)

    def wait(self, seconds: float | None = None) -> None:
        """With a deadline, let the round of tuning that is under way finish, for at most so long."""
        self._acting = self._background.take(seconds) or self._acting

    def __call__(self, state: Any, time: float | None = None) -> Array:
        """The action for a measured state. It warns if the policy's QP, or the prediction, is infeasible."""
        began = background.clock()
        with self._up_to_date():
            at = self.situation(state, time)
            self.tune(at, began)
            decided, margin = self._acting.engine.decide(self.vector, at.state, at.time)
        action, margin = np.array(decided), np.inf if margin is None else float(np.asarray(margin))
        falls_back = self.fallback is not None and (self.info.expired or self.info.margin < 0 or margin < 0)
        if self.fallback is not None and falls_back:
            action = _like(self.fallback(state, at.time), action)
        self.time, self.info = at.time + self.interval, self.info._replace(policy_margin=margin, fell_back=falls_back)
        if not np.isfinite(action).all():
            raise RunError(f"The policy's action is not finite at time {at.time:.4g}, in the state {at.state}.")
        if not falls_back and (doubt := self._doubt()):
            warnings.warn(f"{doubt}: see controller.info.", RuntimeWarning, stacklevel=2)
        self._last, self._returned_at = Acted(at.state, action.copy(), at.time), background.clock()
        if self.deadline and self._returned_at - began > self.deadline:
            self.info = self.info._replace(late=True)
        return action

    def _doubt(self) -> str:
        if self.info.policy_margin < 0:
            return "The barrier QP is infeasible, so the nearest action is given"
        if self.info.expired:
            return "The tuner is behind, and no prediction covers this moment, so the parameters act unchecked"
        if self.info.margin < 0:
            return f"The best parameters found are predicted to break {self.info.constraint!r}"
        return ""

    def predict(self, state: Any, time: float | None = None) -> Forecast:
        """What the present parameters are expected to do from a state."""
        with self._up_to_date():
            forecast = self.code.predict(self.situation(state, time))
        forecast.states.check()
        return forecast

    def audit(
        self, state: Any, time: float | None = None, particles: int | None = None, seed: int = 0
    ) -> auditing.Audit:
        """Check that prediction against Monte Carlo: by default 20,000 particles, or 2,000 simulations."""
        with self._up_to_date():
            count = self.code.particles if particles is None else particles
            sampled = self.code.sample(self.situation(state, time), count, np.random.default_rng(seed))
        return auditing.judge(self.problem, self.predict(state, time), sampled)

    @contextlib.contextmanager
    def _computing(self) -> Iterator[None]:
        """In float64; and with a deadline, on the calling thread. JAX keeps both choices for each thread."""
        device = jax.default_device(inline.device()) if self.deadline else contextlib.nullcontext()
        with jax.enable_x64(True), device:
            yield

    @contextlib.contextmanager
    def _up_to_date(self) -> Iterator[None]:
        """Compute with code that was compiled from what the problem's functions read now."""
        with self._computing():
            if self._watch.has_changed():
                warnings.warn(RECOMPILING, RuntimeWarning, stacklevel=4)
                self.code = engine_for(self.problem, self.code.predictor)
                # The next round warms up and audits again. With a deadline, the old code acts until it has.
                self._tuner, self._tuned_at = Tuner(self.code, self.vector, self._tuner.random), -np.inf
                if not self.deadline or self._acting.time is None:
                    self._acting = Checked(self.code, self.vector)
            yield
        self._watch.settle()

    def situation(self, state: Any, time: float | None) -> Situation:
        now = self.time if time is None else float(time)
        return Situation(self.model, self.vector, self.code.state(state, self._size, self._last, now), now)

    def tune(self, at: Situation, began: float | None = None) -> None:
        """Retune, if a period has passed, without acting. Call it in float64.

        ``began`` is the clock's reading at the start of a control loop's call. Without it, the caller is a simulation.
        """
        if (tuning := self.tuning) is None:
            return
        if not tuning.deadline:
            if self._is_due(at):
                self._retune(at, tuning)
        elif self._acting.time is None:
            with self._computing():
                self._begin_episode(at, tuning, np.inf if began is None else tuning.deadline / 2)
        else:
            self._tune_in_background(at, tuning, PATIENCE * tuning.deadline, began)
        self._describe(at)

    def _is_due(self, at: Situation) -> bool:
        return not 0 <= at.time - self._tuned_at < 0.999 * self.problem.period

    def _retune(self, at: Situation, tuning: Tuning) -> None:
        self._acting, self._tuned_at, self._size = self._tuner.retune(at, tuning), at.time, len(at.state)

    def _warm_up(self, at: Situation, tuning: Tuning) -> None:
        is_new = self._acting.time is None
        self._retune(at, tuning)
        if tuning.deadline and is_new:
            began = background.clock()
            self._tuner.check(at, tuning)
            seconds = background.clock() - began
            if self._prepared is None:
                # Compiling leaves so much garbage that collecting it later would take several periods.
                gc.collect()
            self._prepared = _Prepared(copy.copy(self._tuner), self._acting, at.state, seconds)

    def _begin_episode(self, at: Situation, tuning: Tuning, spare: float) -> None:
        """Go on from the last warm-up, checked from this state: at once, if that takes under ``spare`` seconds.

        If there has been no warm-up, this call makes one, and is late.
        """
        prepared = self._prepared
        if prepared is None or prepared.tuner.engine is not self.code:
            self._warm_up(at, tuning)
            return
        tuner = copy.copy(prepared.tuner)
        tuner.random, self._tuner = self._tuner.random, tuner
        if at.time == prepared.checked.time and np.array_equal(at.state, prepared.state):
            self._acting = prepared.checked
            return
        tuner.forget_audit()
        if prepared.seconds <= spare:
            self._acting = tuner.check(at, tuning)
        else:
            self._acting = prepared.checked._replace(time=-np.inf)
            self._begin_in_background(tuner.check, at, tuning)

    def _begin_in_background(self, work: Callable[[Situation, Tuning], Checked], at: Situation, tuning: Tuning) -> None:
        def round_() -> Checked:
            with self._computing():
                checked = work(at, tuning)
                # New code compiles its policy here, and not in the call that first acts on it.
                checked.engine.decide(checked.vector, at.state, at.time)
                return checked

        self._background.begin(round_)

    def _tune_in_background(self, at: Situation, tuning: Tuning, patience: float, began: float | None) -> None:
        """Take the last round's result, and begin the next from this state."""
        self.wait(0)
        is_fresh = not self._background.is_busy and self._is_due(at)
        if is_fresh:
            self._tuned_at = at.time
            self._begin_in_background(self._tuner.retune, at, tuning)
        # Waiting delays the action. It pays if the round is a quick one, or if a simulation is outrunning the tuner.
        is_outrun = began is None or began - self._returned_at < min(patience, PATIENCE * self.interval)
        if is_outrun or (is_fresh and self._background.seconds < patience):
            self.wait(patience if began is None else max(began + patience - background.clock(), 0))

    def _describe(self, at: Situation) -> None:
        age = 0.0 if self._acting.time is None else at.time - self._acting.time
        is_covered = 0 <= age < (self.problem.horizon - 1e-3) * self.problem.period
        self.info = self._acting.info._replace(age=age, expired=not is_covered)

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


def _like(given: ArrayLike, action: Array) -> Array:
    """The fallback's action, checked against the policy's."""
    values: Array = np.atleast_1d(np.array(given, float))
    if values.shape != action.shape or not np.isfinite(values).all():
        raise InputError(f"The fallback must give a finite action of shape {action.shape}, not {values}.")
    return values
