"""The three ways to control a foresight task. Each can first learn its model from trials."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

import numpy as np

from tutee.arrays import Array
from tutee.contracts import Job, Method, Model, Progress, Trainer
from tutee.errors import InputError, RunError
from tutee.foresight import planning
from tutee.foresight.controller import Controller
from tutee.foresight.episodes import episode_seeds, simulator
from tutee.foresight.evaluation import HELD_OUT
from tutee.foresight.gaussian_process import GaussianProcess
from tutee.foresight.task import ForesightTask
from tutee.foresight.transitions import Transitions
from tutee.foresight.tuning import Tuning
from tutee.settings import declared, setting

TRIALS = 7


class Fixed(Method):
    """The policy with its first parameters: the baseline."""

    learn_model: bool = setting(False, "learn the dynamics from trials on the plant, and ignore the task's model")
    steps: int | None = setting(
        None,
        f"how many such trials, not time steps; without --learn-model there are none (default: {TRIALS})",
        low=0,
        high=10_000,
        alias="trials",
    )
    capacity: int = setting(48, "inducing points of a learned model", low=1, high=2000)
    predictor: Literal["unscented", "generalised", "gaussian-sum", "linearised"] = setting(
        "unscented", "how the belief is carried forward"
    )

    unit = "trials"
    task_type = ForesightTask
    float64 = True

    def trainer(self, job: Job) -> "Trials":
        return Trials(self, job)


class Foresee(Tuning, Fixed):
    """Retune the policy before each action, inside its constraints."""


class Planned(Fixed):
    """Optimise the parameters once, or after each trial, tightening the constraints until the audit agrees."""

    unit = "plans"


class State(NamedTuple):
    """The steps that are done, and what they gave: a plan, a model and its data. Each is empty until there is one."""

    done: int
    tightenings: int
    start: dict[str, Array]
    model: dict[str, Array]
    data: dict[str, Array]


class Trials(Trainer[State]):
    """Each step runs one trial and refits the model, if that is learned; and plans, if the method does."""

    def __init__(self, method: Fixed, job: Job):
        assert isinstance(job.task, ForesightTask)
        self.method, self.task, self.seed, self.earlier = method, job.task.shared(), job.seed, job.start
        if self.earlier is not None and not isinstance(self.earlier, Controller):
            raise InputError("--init must name a run of foresee, fixed or plan.")
        self.trials = (TRIALS if method.steps is None else method.steps) if method.learn_model else 0
        if method.learn_model and not (self.trials or self.task.transitions):
            raise InputError("A learned model needs data: give --steps of at least 1, or --transitions FILE.csv.")
        if method.learn_model and self.task.built.is_simulated:
            raise InputError("--learn-model cannot replace a MujocoTask. Widen its physics ranges instead.")
        self.plans = isinstance(method, Planned)
        self.total = max(self.trials, int(self.plans))

    def init(self) -> State:
        earlier, recorded = self.earlier, self.task.recorded()
        state = State(0, 0, {} if not earlier or earlier.start is None else {"vector": earlier.start}, {}, {})
        # Mistakes in the problem show here, before the run has saved anything.
        controller = self._controller(state)
        self.task.plant_for(controller).rehearse(controller)
        if not self.method.learn_model:
            controller.predict(self._first_state(controller, state))
            return state
        known = [earlier.data] if earlier and earlier.data else []
        if recorded:
            known.append(recorded.take(np.delete(np.arange(len(recorded.states)), HELD_OUT)))
        return self._fitted(state, known) if known else state

    def step(self, state: State) -> tuple[State, Progress]:
        state, metrics = self._trial(state) if self.trials else (state, {})
        done = state.done + 1
        if self.plans:
            try:
                state = self._plan(state)
            except RunError:
                # An early model may be too vague for any plan; the next trial then explores again.
                if done == self.total:
                    raise
        return state._replace(done=done), Progress(done, metrics)

    def model(self, state: State) -> Model:
        method = self.method
        description = {
            "tuning": {name: getattr(method, name) for name in declared(Tuning)}
            if isinstance(method, Tuning)
            else None,
            "predictor": method.predictor,
            "tightenings": state.tightenings if self.plans else None,
        }
        groups = {"start": state.start, "model": state.model, "data": state.data}
        arrays = {f"{group}.{name}": x for group, named in groups.items() for name, x in named.items()}
        return Model("controller", description, arrays)

    def files(self, state: State) -> Mapping[str, bytes]:
        if not state.data:
            return {}
        return {"transitions.csv": Transitions(**state.data).to_csv(self.task.states, self.task.actions).encode()}

    def _controller(self, state: State) -> Controller:
        return Controller.from_model(self.model(state), self.task)

    def _seeds(self, state: State, purpose: str) -> Array:
        return episode_seeds(self.seed, f"{purpose} {state.done}", 1)

    def _first_state(self, controller: Controller, state: State) -> Array | None:
        return self.task.plant_for(controller).first_state(self._seeds(state, "start")[0, 0])

    def _fitted(self, state: State, parts: list[Transitions]) -> State:
        data = Transitions.join(parts)
        model = GaussianProcess.fit(data, self.task.features, self.task.prior, self.method.capacity)
        return state._replace(model=model.arrays, data=data._asdict())

    def _trial(self, state: State) -> tuple[State, dict[str, float]]:
        task, controller = self.task, self._controller(state)
        plant, length = simulator(task, controller), task.trial_length or task.length
        noise = np.zeros((length, len(task.actions)))
        # With nothing learned yet, the first parameters act under noise: the task's own model is never consulted.
        if not state.model or not (controller.tuning or state.start):
            controller.tuning = None
            noise = task.exploration * np.random.default_rng(self._seeds(state, "noise")[0]).normal(size=noise.shape)
        trial = plant.run(controller, self._seeds(state, "trial"), length, noise)
        scores = plant.scores(trial)
        broken = [(values < 0).any() for one, values in task.built.paired(scores.values) if one.on != "end"]
        metrics = {name: float(values[0]) for name, values in scores.outcomes.items() if np.isfinite(values[0])}
        metrics = {"cost": float(scores.cost[0]), "violation": float(any(broken))} | metrics
        parts = [*filter(None, [controller.data]), trial.transitions(task.built.period, task.substeps)]
        return self._fitted(state, parts), metrics

    def _plan(self, state: State) -> State:
        controller = self._controller(state)
        at = controller.situation(self._first_state(controller, state), 0.0)
        plan = planning.plan(controller.code, at, np.random.default_rng(self._seeds(state, "plan")[0]))
        vector = controller.code.layout.vector(plan.parameters, np)
        return state._replace(start={"vector": vector}, tightenings=plan.tightenings)
