"""Distillation by DAgger (Ross et al., 2011): a camera policy drives, and one that knows the state corrects it."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from tutee import catalog
from tutee.contracts import Array, Input, Job, Method, Model, Progress, Task, Trainer, seed_stream
from tutee.errors import InputError
from tutee.policy import Layer, Moments, adam
from tutee.settings import setting
from tutee.sim.control import ControlTask, controller
from tutee.sim.environment import episode_seeds, require_finite
from tutee.vision.convolution import he_layer
from tutee.vision.descent import minimise, schedule, smooth_absolute
from tutee.vision.policy import CameraPolicy, CameraWeights
from tutee.vision.senses import Senses, training_scenery
from tutee.vision.settings import CameraSettings, require_room

ROLLOUT = 8
"""Steps of each environment in a round."""
DEVIATION_FLOOR = 0.1


class Distill(CameraSettings, Method):
    """The student sees the camera's image and the robot's own joints, and nothing else."""

    teacher: Any = setting(None, "a run whose policy knows the state (default: one is trained first)", path=True)
    steps: int = setting(80_000, "frames to gather, rounded up to whole rounds", low=1)
    environments: int = setting(64, "environments stepped together", low=1, high=1024)
    buffer: int = setting(40_000, "how many of the latest frames are kept to learn from", low=8192)
    reuse: float = setting(6.0, "how often each frame is learned from, on average", above=0, high=64)
    batch: int = setting(32, "frames in each gradient step", low=1, high=1024)
    learning_rate: float = setting(3e-3, "Adam's largest step size", above=0)
    guidance: float = setting(0.2, "share of the run over which control passes to the student", low=0, high=1)
    exploration: float = setting(0.05, "deviation of the noise on actions, in half-ranges", low=0)
    auxiliary: float = setting(1.0, "weight of a loss for predicting what the teacher observes", low=0)

    unit = "frames"
    task_type = ControlTask

    def check(self) -> None:
        super().check()
        require_room("buffer", min(self.buffer, self.steps), self.resolution, 3)
        require_room("environments × reuse", ROLLOUT * self.environments * self.reuse, self.resolution, 6)

    def inputs(self, task: Task) -> Mapping[str, Input]:
        # Before a teacher is trained in vain.
        training_scenery(task)
        # A task whose own method is one of this package's needs another for its teacher.
        own = catalog.entries("method").get(task.default_method)
        method = ControlTask.default_method if own and own.at.startswith(f"{__package__}.") else task.default_method
        return {"teacher": Input("run", self.teacher, {"method": method, "scenery": None})}

    def trainer(self, job: Job) -> "DistillTrainer":
        return DistillTrainer(self, job)


class Lessons(NamedTuple):
    """What is kept of each step. A frame is not: its pose and its scene's number draw it again."""

    pose: Array
    scene: Array
    joints: Array
    state: Array
    """The teacher's observation."""
    action: Array
    """The teacher's, as a unit action."""


class State(NamedTuple):
    learner: adam.Adam
    """Of the policy's weights and the auxiliary output layer."""
    lessons: Lessons
    joints: Moments
    states: Moments
    observation: Array
    environment: Any
    rounds: int


@jax.jit
def _improve(start: adam.Adam, batches: Any, rate: float, auxiliary: float) -> tuple[adam.Adam, Any]:
    def loss(weights: tuple[CameraWeights, Layer], batch: Any) -> Any:
        (policy, extra), (images, joints, state, action) = weights, batch
        last = jax.tree.map(lambda *parts: jnp.concatenate(parts, axis=-1), policy.head[-1], extra)
        outputs = policy._replace(head=(*policy.head[:-1], last))(images, joints, jnp)
        own, guess = jnp.split(outputs, [action.shape[1]], axis=1)
        losses = {
            "loss/action": smooth_absolute(own - action).mean(),
            "loss/state": smooth_absolute(guess - state).mean(),
        }
        return losses["loss/action"] + auxiliary * losses["loss/state"], losses

    return minimise(loss, start, batches, rate)


class DistillTrainer(Trainer[State]):
    def __init__(self, settings: Distill, job: Job):
        assert isinstance(job.task, ControlTask)
        self.settings, self.job, self._scenery = settings, job, training_scenery(job.task)
        # One core gathers while XLA learns on the others.
        self.environment = job.task.environment(settings.environments, 1)
        self._senses = Senses(self.environment, settings.resolution)
        if isinstance(job.inputs["teacher"], CameraPolicy):
            raise InputError(
                "The teacher must know the state, but this one is a camera policy. To go on from it, use --init."
            )
        self._teach = controller(job.inputs["teacher"], self.environment)
        self._rows = ROLLOUT * settings.environments
        self._rounds = math.ceil(settings.steps / self._rows)
        self.total = self._rounds * self._rows
        self._capacity = min(settings.buffer // self._rows * self._rows, self.total)
        self._frames = np.zeros((self._capacity, settings.resolution, settings.resolution, 3), np.uint8)

    def init(self) -> State:
        environment, rng = self.environment, np.random.default_rng(seed_stream(self.job.seed, "weights"))
        observation = environment.reset(episode_seeds(seed_stream(self.job.seed, "student"), environment.size))
        policy = self.settings.new_weights(rng, self._senses.spaces, self.job.start)
        extra = he_layer(rng, len(policy.head[-1].weight), observation.shape[1], 0.01)
        lessons = Lessons(*(np.zeros((self._capacity, *x.shape[1:]), x.dtype) for x in self._lessons(observation, rng)))
        joints, states = Moments.empty(lessons.joints.shape[1:]), Moments.empty(observation.shape[1:])
        if self.job.start is not None:
            joints = Moments.settled(self.job.start.normaliser)
        return State(adam.start((policy, extra)), lessons, joints, states, observation, environment.snapshot(), 0)

    def restore(self, state: State) -> State:
        self.environment.restore(state.environment)
        for start in range(0, min(state.rounds * self._rows, self._capacity), self._rows):
            rows = slice(start, start + self._rows)
            self._frames[rows] = self._draw(Lessons(*(field[rows] for field in state.lessons)))
        return state

    def _lessons(self, observation: Array, rng: np.random.Generator) -> Lessons:
        # The policy has no memory, so each frame may as well show a new scene.
        scenes = rng.integers(2**32, size=len(observation))
        action = self.environment.spaces.actions.unit(self._teach(observation)).astype(np.float32)
        return Lessons(self._senses.poses(), scenes, self._senses.joints(), observation, action)

    def _draw(self, lessons: Lessons) -> Array:
        return self._senses.frames(lessons.pose, lessons.scene, self._scenery).image

    def step(self, state: State) -> tuple[State, Progress]:
        settings, rng = self.settings, np.random.default_rng(seed_stream(self.job.seed, f"round {state.rounds}"))
        student, learning, losses = self._policy(state), state.learner, {}
        if state.rounds:
            rate = schedule(settings.learning_rate, state.rounds, self._rounds)
            # JAX returns at once, and learns while the next frames are gathered.
            learning, losses = _improve(learning, self._batches(state, student, rng), rate, settings.auxiliary)
        state, metrics = self._gather(state, student, rng)
        state = state._replace(learner=learning, environment=self.environment.snapshot(), rounds=state.rounds + 1)
        return state, Progress(state.rounds * self._rows, metrics | jax.device_get(losses))

    def _batches(self, state: State, student: CameraPolicy, rng: np.random.Generator) -> tuple[Array, ...]:
        settings, lessons = self.settings, state.lessons
        shape = math.ceil(settings.reuse * self._rows / settings.batch), settings.batch
        rows = rng.integers(min(state.rounds * self._rows, self._capacity), size=shape)
        states = state.states.normaliser(DEVIATION_FLOOR)(lessons.state[rows])
        return self._frames[rows], student.normaliser(lessons.joints[rows]), states, lessons.action[rows]

    def _gather(self, state: State, student: CameraPolicy, rng: np.random.Generator) -> tuple[State, dict[str, float]]:
        """Step every environment, and overwrite the oldest lessons."""
        settings, environment, observation = self.settings, self.environment, state.observation
        actions, size, first = environment.spaces.actions, environment.size, state.rounds * self._rows % self._capacity
        handover = settings.guidance * self._rounds
        guided = np.arange(size) < (size * (1 - state.rounds / handover) if handover else 0)
        successes: list[bool] = []
        for count in range(ROLLOUT):
            require_finite("observation", observation[None], state.rounds * ROLLOUT + count, environment.spaces)
            lessons, rows = self._lessons(observation, rng), slice(first + count * size, first + (count + 1) * size)
            for kept, new in zip((self._frames, *state.lessons), (self._draw(lessons), *lessons), strict=True):
                kept[rows] = new
            own = actions.unit(student.respond(self._frames[rows], lessons.joints))
            noise = settings.exploration * rng.standard_normal(own.shape)
            step = environment.step(actions.physical(np.where(guided[:, None], lessons.action, own) + noise))
            if "success" in step.outcome:
                successes.extend(step.outcome["success"][(step.terminated | step.truncated) & ~guided])
            observation = step.observation
        # The scaling of the inputs settles early, so that the network is not left chasing it.
        if state.rounds <= self._rounds // 10:
            rows = slice(first, first + self._rows)
            joints, states = state.joints.add(state.lessons.joints[rows]), state.states.add(state.lessons.state[rows])
            state = state._replace(joints=joints, states=states)
        return state._replace(observation=observation), {"success": float(np.mean(successes))} if successes else {}

    def _policy(self, state: State) -> CameraPolicy:
        weights = jax.device_get(state.learner.weights[0])
        return CameraPolicy(self._senses.spaces, state.joints.normaliser(DEVIATION_FLOOR), weights, self._scenery)

    def model(self, state: State) -> Model:
        return self._policy(state).to_model()

    def close(self) -> None:
        self.environment.close()
