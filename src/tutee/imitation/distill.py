"""Distillation by DAgger (Ross et al., 2011): a camera policy drives, and one that knows the state corrects it."""

import functools
import itertools
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from tutee import catalog
from tutee.arrays import Array, Tensor, Tree
from tutee.contracts import Input, Job, Model, Progress, Task, Trainer, seed_stream
from tutee.errors import InputError
from tutee.policy import Actor, Dense, Moments, Network, Policy, adam
from tutee.policy.camera import CameraPolicy
from tutee.policy.settings import ENVIRONMENTS, NetworkMethod, require_room
from tutee.policy.supervised import minimise, schedule, smooth_absolute
from tutee.render.eye import Lens
from tutee.settings import declared, setting
from tutee.sim.agents import Agent, as_agent
from tutee.sim.control import ControlTask
from tutee.sim.environment import episode_seeds
from tutee.sim.rollout import rollout
from tutee.spaces import Observation, Observations, Selection

ROLLOUT = 8
"""Steps of each environment in a round."""
DEVIATION_FLOOR = 0.1


class Distill(NetworkMethod):
    """The student sees the cameras' images and the robot's own joints, and nothing else."""

    teacher: Any = setting(None, "a run whose policy knows the state (default: one is trained first)", path=True)
    steps: int = setting(80_000, "frames to gather, rounded up to whole rounds", low=1)
    environments: int = setting(64, "environments stepped together", low=1, high=1024, alias=ENVIRONMENTS)
    buffer: int = setting(40_000, "how many of the latest frames are kept to learn from", low=8192)
    reuse: float = setting(6.0, "how often each frame is learned from, on average", above=0, high=64)
    batch: int = setting(32, "frames in each gradient step", low=1, high=1024, alias="batch_size")
    learning_rate: float = setting(3e-3, "Adam's largest step size", above=0, alias="lr")
    guidance: float = setting(0.2, "share of the run over which control passes to the student", low=0, high=1)
    exploration: float = setting(0.05, "deviation of the noise on actions, in half-ranges", low=0)
    auxiliary: float = setting(1.0, "weight of a loss for predicting what the teacher observes", low=0)

    unit = "frames"

    def check(self) -> None:
        super().check()
        if not self.channels:
            raise InputError("A camera policy needs convolutions. Give channels one to four widths.")
        require_room("buffer", min(self.buffer, self.steps) * 3 * self.resolution**2)
        require_room("environments × reuse", ROLLOUT * self.environments * self.reuse * 6 * self.resolution**2)

    def lens(self, task: Task) -> Lens:
        assert isinstance(task, ControlTask)
        return task.training_lens(self.resolution, shuffled=True)

    def inputs(self, task: Task) -> Mapping[str, Input]:
        # Before a teacher is trained in vain.
        self.lens(task)
        name, options = task.default_method, {"scenery": None}
        method = catalog.find("method", name) if name in catalog.entries("method") else None
        # A task whose own method learns from a camera needs another for its teacher.
        if method and ("privileged" not in declared(method) or method.camera):
            name = ControlTask.default_method
        sees_all = {"privileged": True} if method and "privileged" not in declared(type(task)) else {}
        return {**super().inputs(task), "teacher": Input("run", self.teacher, {"method": name} | options | sees_all)}

    def trainer(self, job: Job) -> "DistillTrainer":
        return DistillTrainer(self, job)


class Labels(NamedTuple):
    """What is kept of each step. Its images are not, since its pose draws them again."""

    pose: Array
    joints: Array
    state: Array
    """The task's own observation, without noise."""
    action: Array
    """The teacher's, as a unit action."""


class State(NamedTuple):
    learner: adam.Adam
    """The network's outputs are the actions, and then its guesses of the state."""
    labels: Labels
    joints: Moments
    states: Moments
    observation: Observation
    memory: Array
    """The teacher's state."""
    environment: Tree
    rounds: int


@functools.partial(jax.jit, static_argnums=0)
def _improve(
    network: Network, start: adam.Adam, batches: Tree, rate: float, auxiliary: float
) -> tuple[adam.Adam, Tree]:
    def loss(weights: Tree, batch: Tree) -> tuple[Tensor, Tree]:
        inputs, state, action = batch
        own, guess = jnp.split(network.outputs(weights, inputs, jnp), [action.shape[1]], axis=1)
        losses = {
            "loss/action": smooth_absolute(own - action).mean(),
            "loss/state": smooth_absolute(guess - state).mean(),
        }
        return losses["loss/action"] + auxiliary * losses["loss/state"], losses

    return minimise(loss, start, batches, rate)


class _Supervised:
    """The student drives, except in the ``guided`` rows, and the teacher says what it would have done."""

    def __init__(self, student: Agent, teacher: Agent, guided: Array, noise: Array, policy: Policy):
        self._student, self._teacher, self._guided, self._noise = student, teacher, guided, noise
        self._actions, self.initial, self.advice = policy.spaces.actions, teacher.initial, list[Array]()

    def act(self, state: Array, observation: Observation) -> tuple[Array, Array]:
        state, taught = self._teacher.act(state, observation)
        own = self._student.act(self._student.initial(len(state)), observation)[1]
        unit = self._actions.unit(np.where(self._guided[:, None], taught, own)) + self._noise[len(self.advice)]
        self.advice.append(self._actions.unit(taught))
        return state, self._actions.physical(unit)


class DistillTrainer(Trainer[State]):
    def __init__(self, settings: Distill, job: Job):
        assert isinstance(job.task, ControlTask)
        self.settings, self.job, lens = settings, job, settings.lens(job.task)
        # One core gathers while XLA learns on the others.
        self.environment: Any = job.task.seen_through(lens, settings.environments, 1)
        spaces, teacher = self.environment.spaces, job.inputs["teacher"]
        if isinstance(teacher, CameraPolicy):
            raise InputError(
                "The teacher must know the state, but this one is a camera policy. To go on from it, use --init."
            )
        if not isinstance(teacher, Agent):
            raise InputError(f"The teacher must be a policy, not a {type(teacher).__name__}.")
        self._teacher, given = as_agent(teacher, spaces, teacher=True), spaces.observations
        reader, body = settings.reader(given, given.for_actor()), Dense(settings.hidden, "relu", "he")
        self.blueprint = settings.blueprint(spaces, reader, settings.body(job, body), Actor(), lens)
        if self.blueprint.state_size or not spaces.actions.is_continuous:
            raise InputError("distill needs continuous actions, and a network with no state. Use ppo-camera.")
        self._state_of = Selection(given, Observations(tuple(x for x in given.parts if x.is_privileged)), exact=True)
        self._rows = ROLLOUT * settings.environments
        self._rounds = math.ceil(settings.steps / self._rows)
        self.total = self._rounds * self._rows
        self._capacity = min(settings.buffer // self._rows * self._rows, self.total)
        self._frames = tuple(np.zeros((self._capacity, *shape), np.uint8) for shape in reader.images)

    def init(self) -> State:
        environment, rng = self.environment, np.random.default_rng(seed_stream(self.job.seed, "weights"))
        observation = environment.reset(episode_seeds(seed_stream(self.job.seed, "student"), environment.size))
        first = self._labels(observation, np.zeros((environment.size, environment.spaces.actions.size), np.float32))
        labels = Labels(*(np.zeros((self._capacity, *x.shape[1:]), x.dtype) for x in first))
        weights, joints = self.blueprint.init(rng, first.action.shape[1] + first.state.shape[1], self.job.start)
        states, memory = Moments.empty(first.state.shape[1:]), self._teacher.initial(environment.size)
        return State(adam.start(weights), labels, joints, states, observation, memory, environment.snapshot(), 0)

    def restore(self, state: State) -> State:
        self.environment.restore(state.environment)
        # A run that was extended has room for more.
        state = state._replace(labels=Labels(*(np.resize(x, (self._capacity, *x.shape[1:])) for x in state.labels)))
        for start in range(0, min(state.rounds * self._rows, self._capacity), self._rows):
            rows = slice(start, start + self._rows)
            self._keep_frames(rows, self.environment.images(state.labels.pose[rows]))
        return state

    def _labels(self, observation: Observation, advice: Array) -> Labels:
        joints = self.blueprint.reader(None, observation)[1].vectors
        return Labels(observation.pose, joints, self._state_of(observation).vectors, advice)

    def _keep_frames(self, rows: slice, images: tuple[Array, ...]) -> None:
        for kept, new in zip(self._frames, images, strict=True):
            kept[rows, 0] = new

    def step(self, state: State) -> tuple[State, Progress]:
        settings, rng = self.settings, np.random.default_rng(seed_stream(self.job.seed, f"round {state.rounds}"))
        student, learning, losses = self._policy(state), state.learner, {}
        if state.rounds:
            rate, batches = (
                schedule(settings.learning_rate, state.rounds, self._rounds),
                self._batches(state, student, rng),
            )
            # JAX returns at once, and learns while the next frames are gathered.
            learning, losses = _improve(self.blueprint.network, learning, batches, rate, settings.auxiliary)
        state, metrics = self._gather(state, student, rng)
        state = state._replace(learner=learning, environment=self.environment.snapshot(), rounds=state.rounds + 1)
        return state, Progress(state.rounds * self._rows, metrics | jax.device_get(losses))

    def _batches(self, state: State, student: Policy, rng: np.random.Generator) -> Tree:
        settings, labels = self.settings, state.labels
        shape = math.ceil(settings.reuse * self._rows / settings.batch), settings.batch
        rows = rng.integers(min(state.rounds * self._rows, self._capacity), size=shape)
        inputs = student.normaliser.inputs(Observation(labels.joints, self._frames).at(rows))
        return inputs, state.states.normaliser(DEVIATION_FLOOR)(labels.state[rows]), labels.action[rows]

    def _gather(self, state: State, student: Policy, rng: np.random.Generator) -> tuple[State, dict[str, float]]:
        """Step every environment, and overwrite the oldest labels."""
        settings, environment, size = self.settings, self.environment, self.environment.size
        first, handover = state.rounds * self._rows % self._capacity, settings.guidance * self._rounds
        guided = np.arange(size) < (size * (1 - state.rounds / handover) if handover else 0)
        noise = settings.exploration * rng.standard_normal((ROLLOUT, size, student.spaces.actions.size))
        agent = _Supervised(as_agent(student, environment.spaces), self._teacher, guided, noise, student)
        moments = rollout(environment, agent, state.observation, state.memory, state.rounds * ROLLOUT)
        successes: list[bool] = []
        for count, (observation, _, step, memory) in enumerate(itertools.islice(moments, ROLLOUT)):
            rows = slice(first + count * size, first + (count + 1) * size)
            self._keep_frames(rows, observation.images)
            for kept, new in zip(state.labels, self._labels(observation, agent.advice[-1]), strict=True):
                kept[rows] = new
            if "success" in step.outcome:
                successes.extend(step.outcome["success"][(step.terminated | step.truncated) & ~guided])
            state = state._replace(observation=step.observation, memory=memory)
        # The scaling of the inputs settles early, so that the network is not left chasing it.
        if state.rounds <= self._rounds // 10:
            rows = slice(first, first + self._rows)
            joints, states = state.joints.add(state.labels.joints[rows]), state.states.add(state.labels.state[rows])
            state = state._replace(joints=joints, states=states)
        return state, {"success": float(np.mean(successes))} if successes else {}

    def _policy(self, state: State) -> Policy:
        return self.blueprint.policy(state.learner.weights, state.joints.normaliser(DEVIATION_FLOOR), {})

    def model(self, state: State) -> Model:
        return self._policy(state).to_model()

    def close(self) -> None:
        self.environment.close()
