"""A problem's policy for a NumPy control loop: it retunes itself as it is called."""

import dataclasses
import functools
import warnings
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from tutee.contracts import Array, Model, Task
from tutee.errors import InputError, RunError
from tutee.foresight import auditing
from tutee.foresight.auditing import Audit
from tutee.foresight.gaussian_process import GaussianProcess
from tutee.foresight.parameters import Layout
from tutee.foresight.predictors import as_key
from tutee.foresight.problem import Forecast, Problem, predict
from tutee.foresight.transitions import Transitions
from tutee.foresight.tuner import PREDICTORS, Info, PredictorName, Tuner, TunerState, Tuning, first_state


class _Compiled:
    """One problem's compiled functions. A learned model is an argument, so that refitting compiles nothing."""

    def __init__(self, problem: Problem, tuning: Tuning | None, predictor: PredictorName):
        layout, method = Layout(problem.first_parameters()), PREDICTORS[predictor]

        def using(model: GaussianProcess | None) -> Problem:
            return problem if model is None else dataclasses.replace(problem, model=model, noise=None)

        def measure(model: Any, vector: Any, state: Any, time: Any, key: Any, particles: int) -> Any:
            return auditing.measure(using(model), state, key, layout.values(vector), time, method, particles)

        self.layout, self.init, self.measure = (
            layout,
            jax.jit(functools.partial(first_state, problem)),
            jax.jit(measure, static_argnums=5),
        )
        self.tune = jax.jit(lambda model, *given: Tuner(using(model), tuning).tune(*given))
        self.decide = jax.jit(lambda vector, state, time: problem.decide(layout.values(vector), state, time))
        self.predict = jax.jit(lambda model, at, x, time: predict(using(model), x, layout.values(at), time, method))


_compiled = functools.lru_cache(16)(_Compiled)


class Controller:
    """``action = controller(state)``, in float64 whatever the caller's precision.

    Args:
        tuning: how to retune; None keeps the parameters fixed.
        parameters: where every episode starts; by default the problem's own, drawn afresh if they are random.
        model: a learned model, in place of the problem's.
        interval: the time between calls that give none; by default the problem's period. The controller retunes
            once a period, however often it is called.

    Attributes:
        info: of the last call. ``feasible`` is false while the prediction breaks a constraint.
        data: the transitions from which the model was learned, if a run learned it.
        tightenings: how often its plan had to be tightened, if a run planned it.
    """

    needs_task: ClassVar[bool] = True

    def __init__(
        self,
        problem: Problem,
        tuning: Tuning | None = Tuning(),  # noqa: B008
        *,
        parameters: Any = None,
        model: GaussianProcess | None = None,
        predictor: PredictorName = "unscented",
        interval: float | None = None,
        seed: Any = 0,
    ):
        self.problem, self.tuning, self.model = problem, tuning, model
        self.predictor, self.interval = tuning.predictor if tuning else predictor, interval or problem.period
        self.data: Transitions | None = None
        self.tightenings = 0
        self._size: int | None = None
        with jax.enable_x64(True):
            if tuning:
                Tuner(problem, tuning)
            self._run = _compiled(problem, tuning, self.predictor)
            self._model = jax.device_put(model)
            self.start = None if parameters is None else np.asarray(self.layout.vector(parameters))
        self.reset(seed)

    @property
    def layout(self) -> Layout:
        return self._run.layout

    @property
    def vector(self) -> jax.Array:
        """The parameters as they are tuned."""
        return self._state.iterate.vector

    @property
    def parameters(self) -> Any:
        """The policy's parameters now."""
        with jax.enable_x64(True):
            return jax.tree.map(np.asarray, self.layout.values(self.vector))

    def reset(self, seed: Any = 0) -> None:
        """Begin an episode: time 0, and the first parameters."""
        with jax.enable_x64(True):
            self._state: TunerState = self.first_state(as_key(seed))
        self.time, self._tuned_at = 0.0, -np.inf
        self.info = Info(None, np.nan, -1, np.nan, False, np.inf)

    def first_state(self, key: jax.Array) -> TunerState:
        """The tuner's state at the start of the episode that a key stands for."""
        state: TunerState = self._run.init(key)
        return (
            state
            if self.start is None
            else state._replace(iterate=state.iterate._replace(vector=jnp.array(self.start)))
        )

    def __call__(self, state: Any, time: float | None = None) -> Array:
        """The action for a measured state. It warns if the policy's QP, or the prediction, is infeasible."""
        state, now = self._measured(state), self.time if time is None else float(time)
        if self.tuning and not 0 <= now - self._tuned_at < 0.999 * self.problem.period:
            self.tune(state, now)
        with jax.enable_x64(True):
            action, margin = self._run.decide(self.vector, state, now)
        action, margin = np.array(action), np.inf if margin is None else float(margin)
        self.time, self.info = now + self.interval, self.info._replace(policy_margin=margin)
        if not np.isfinite(action).all():
            raise RunError(f"The policy's action is not finite at time {now:.4g}, in the state {state}.")
        if margin < 0:
            message = "The barrier QP is infeasible, so the nearest action is given: see controller.info.policy_margin."
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        elif self.info.margin < 0:
            message = "The best parameters found are predicted to break a constraint: see controller.info.margin."
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        return action

    def tune(self, state: Any, time: float) -> None:
        """Retune from a state, without acting."""
        with jax.enable_x64(True):
            tuned = self._run.tune(self._model, self._state, state, time)
        now = tuned.iterate
        if not np.isfinite(violation := float(now.violation)):
            self.predict(state, time)
            raise RunError(
                f"The predicted cost or a constraint is not finite at time {time:.4g}, in the state {state}."
            )
        self._state, self._tuned_at = tuned, time
        self.info = Info(violation == 0, float(now.margin), int(now.worst), float(now.cost), bool(now.accepted), np.inf)

    def predict(self, state: Any, time: float | None = None, vector: Any = None) -> Forecast:
        """What the present parameters are expected to do from a state."""
        with jax.enable_x64(True):
            forecast: Forecast = jax.tree.map(np.asarray, self._run.predict(*self._at(state, time, vector)))
        forecast.states.check()
        return forecast

    def audit(
        self, state: Any, time: float | None = None, vector: Any = None, particles: int = 2000, key: Any = 0
    ) -> Audit:
        """Check that prediction against Monte Carlo."""
        with jax.enable_x64(True):
            return auditing.judge(
                self.problem, self._run.measure(*self._at(state, time, vector), as_key(key), particles)
            )

    def _at(self, state: Any, time: float | None, vector: Any) -> tuple[Any, ...]:
        now = self.time if time is None else float(time)
        return self._model, self.vector if vector is None else vector, self._measured(state), now

    def _measured(self, state: Any) -> Array:
        state = np.asarray(state, float)
        if state.ndim != 1 or len(state) != (self._size or len(state)):
            raise InputError(f"The state must have shape ({self._size or 'n'},), not {state.shape}.")
        if not np.isfinite(state).all():
            raise InputError(
                f"Component {np.isfinite(state).argmin()} of the state is not finite, so no action can be given."
            )
        return state  # type: ignore[no-any-return]

    @classmethod
    def from_model(cls, model: Model, task: Task | None) -> "Controller":
        """The controller of a run. Its arrays are named ``start.vector``, ``model.*`` and ``data.*``."""
        from tutee.foresight.task import ForesightTask

        if not isinstance(task, ForesightTask):
            raise InputError(f"This run holds a controller for a ForesightTask, which {type(task).__name__} is not.")
        task, described = task.shared(), model.description
        start, fitted, data = (
            {name.removeprefix(prefix): x for name, x in model.arrays.items() if name.startswith(prefix)}
            for prefix in ("start.", "model.", "data.")
        )
        learned = GaussianProcess(fitted, task.features, task.prior) if fitted and task.model == "learned" else None
        tuning = Tuning(**described["tuning"]) if described["tuning"] else None
        interval = task.built.period / task.substeps
        made = cls(task.built, tuning, model=learned, predictor=described["predictor"], interval=interval)
        made.start, made.tightenings = start.get("vector"), described["tightenings"]
        made.data, made._size = Transitions(**data) if data else None, len(task.states)
        if made.start is not None and made.start.shape != made.layout.low.shape:
            raise InputError(
                f"The run holds {made.start.size} parameters, but this task's policy has {made.layout.low.size}."
            )
        made.reset()
        return made
