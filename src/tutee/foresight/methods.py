"""The three ways to control a foresight task. Each can first learn its model from trials."""

import dataclasses
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from tutee.contracts import Array, Job, Method, Model, Progress, Trainer
from tutee.errors import InputError, RunError
from tutee.foresight.controller import Controller
from tutee.foresight.episodes import episode_key, simulator
from tutee.foresight.evaluation import HELD_OUT
from tutee.foresight.gaussian_process import GaussianProcess
from tutee.foresight.planning import optimize_trajectory
from tutee.foresight.task import ForesightTask
from tutee.foresight.transitions import Transitions
from tutee.foresight.tuner import PREDICTORS, PredictorName, Tuning
from tutee.settings import declared, setting

TRIALS = 7


class Fixed(Method):
    """The policy with its first parameters: the baseline."""

    steps: int | None = setting(
        None, f"trials from which to learn, with --model learned (default: {TRIALS})", low=0, high=10_000
    )
    capacity: int = setting(48, "inducing points of a learned model", low=1, high=2000)
    predictor: PredictorName = setting("unscented", "how the belief is carried forward")

    unit = "trials"
    task_type = ForesightTask
    float64 = True

    def trainer(self, job: Job) -> "Trials":
        return Trials(self, job)


class Foresee(Tuning, Fixed):
    """Retune the policy before each action, inside its constraints."""


class Planned(Fixed):
    """Optimise the policy's parameters once, tightening the constraints until the audit agrees."""

    unit = "plans"


class Learned(NamedTuple):
    """The steps that are done, and what they gave: a plan, a model and its data. Each is empty until there is one."""

    done: int
    tightenings: int
    start: dict[str, Array]
    model: dict[str, Array]
    data: dict[str, Array]


class Trials(Trainer[Learned]):
    """Each step runs one trial and refits the model, if that is learned; and plans, if the method does."""

    def __init__(self, method: Fixed, job: Job):
        assert isinstance(job.task, ForesightTask)
        self.method, self.task, self.seed, self.earlier = method, job.task.shared(), job.seed, job.start
        if self.earlier is not None and not isinstance(self.earlier, Controller):
            raise InputError("--init must name a run of foresee, fixed or plan.")
        self.trials = 0 if self.task.model == "given" else TRIALS if method.steps is None else method.steps
        if self.task.model == "learned" and not (self.trials or self.task.transitions):
            raise InputError("A learned model needs data: give --steps of at least 1, or --transitions FILE.csv.")
        self.total = max(self.trials, int(isinstance(method, Planned)))

    def init(self) -> Learned:
        earlier = self.earlier
        state = Learned(0, 0, {} if not earlier or earlier.start is None else {"vector": earlier.start}, {}, {})
        # Mistakes in the problem show here, before the run has saved anything.
        controller = self._controller(state)
        simulator(self.task, controller).rehearse(controller)
        if self.task.model == "given":
            return state
        known = [earlier.data] if earlier and earlier.data else []
        if recorded := self.task.recorded():
            known.append(recorded.take(np.delete(np.arange(len(recorded.states)), HELD_OUT)))
        return self._fitted(state, known) if known else state

    def step(self, state: Learned) -> tuple[Learned, Progress]:
        state, metrics = self._trial(state) if self.trials else (state, {})
        done = state.done + 1
        if isinstance(self.method, Planned):
            try:
                state = self._plan(state)
            except RunError:
                # An early model may be too vague for any plan; the next trial then explores again.
                if done == self.total:
                    raise
        return state._replace(done=done), Progress(done, metrics)

    def model(self, state: Learned) -> Model:
        method = self.method
        tuning = {name: getattr(method, name) for name in declared(Tuning)} if isinstance(method, Tuning) else None
        groups = {"start": state.start, "model": state.model, "data": state.data}
        arrays = {f"{group}.{name}": x for group, named in groups.items() for name, x in named.items()}
        description = {"tuning": tuning, "predictor": method.predictor, "tightenings": state.tightenings}
        return Model("controller", description, arrays)

    def files(self, state: Learned) -> Mapping[str, bytes]:
        if not state.data:
            return {}
        return {"transitions.csv": Transitions(**state.data).to_csv(self.task.states, self.task.actions).encode()}

    def _controller(self, state: Learned) -> Controller:
        return Controller.from_model(self.model(state), self.task)

    def _fitted(self, state: Learned, parts: list[Transitions]) -> Learned:
        data = Transitions.join(parts)
        model = GaussianProcess.fit(data, self.task.features, self.task.prior, self.method.capacity)
        return state._replace(model=model.arrays, data=data._asdict())

    def _trial(self, state: Learned) -> tuple[Learned, dict[str, float]]:
        task, controller = self.task, self._controller(state)
        # With nothing learned yet, the first parameters act under noise: the task's own model is never consulted.
        is_blind = not state.model or not (controller.tuning or state.start)
        if is_blind:
            controller.tuning = None
        plant, key = simulator(task, controller), episode_key(self.seed, "trial", state.done)
        trial = plant.episode(controller, key, task.trial_length or task.length, task.exploration if is_blind else 0.0)
        own, cost, held = plant.score(trial.states, trial.actions)
        metrics = {"cost": float(cost[0]), "violation": float(not held.all())}
        metrics |= {name: float(values[0]) for name, values in own.items() if np.isfinite(values[0])}
        parts = [*filter(None, [controller.data]), trial.transitions(task.built.period, task.substeps)]
        return self._fitted(state, parts), metrics

    def _plan(self, state: Learned) -> Learned:
        task, controller = self.task, self._controller(state)
        problem = (
            dataclasses.replace(task.built, model=controller.model, noise=None) if controller.model else task.built
        )
        key = episode_key(self.seed, "plan", state.done)
        start, earlier = simulator(task, controller).begin(key)[0], controller.parameters if state.start else None
        method, particles = PREDICTORS[self.method.predictor], max(task.particles, 20_000)
        plan = optimize_trajectory(problem, start, key, earlier, method=method, particles=particles)
        vector = np.asarray(controller.layout.vector(plan.parameters))
        return state._replace(start={"vector": vector}, tightenings=plan.tightenings)
