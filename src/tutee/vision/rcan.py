"""RCAN (James et al., 2019): learn to turn randomised views into the canonical ones that a policy knows."""

import contextlib
import functools
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from tutee.arrays import Array, Tensor, Tree
from tutee.contracts import Input, Job, Method, Model, Progress, Task, Trainer, seed_stream
from tutee.errors import InputError
from tutee.policy import Network, adam
from tutee.policy.camera import CameraPolicy
from tutee.policy.settings import require_room
from tutee.policy.supervised import minimise, schedule, smooth_absolute
from tutee.settings import setting
from tutee.sim.control import ControlTask
from tutee.sim.mujoco.cameras import Cameras, eyes, in_scenes, require_mujoco, wander
from tutee.spaces import Observation
from tutee.vision.translator import TranslatedPolicy, UNet, as_images, nearness

ROUND = 256
"""Pairs in a round, at least."""
ENVIRONMENTS, LONGEST_WALK, NOISE = 64, 256, 0.3
"""The poses come from the policy's own episodes, with this much noise on its unit actions."""


class RCAN(Method):
    """The policy is left as it is. Every pair of views is drawn afresh, so none is seen twice."""

    policy: Any = setting(None, "a camera policy's run, trained on canonical scenes (default: distil one)", path=True)
    steps: int = setting(80_000, "pairs of views to learn from, rounded up to whole rounds", low=1)
    batch: int = setting(8, "pairs in each gradient step", low=1, high=1024, alias="batch_size")
    channels: tuple[int, ...] = setting(
        (8, 16, 24, 32, 48), "widths of the U-Net's levels, finest first", low=1, high=512
    )
    learning_rate: float = setting(4e-3, "Adam's largest step size", above=0, alias="lr")
    emphasis: float = setting(30.0, "extra weight of a landmark's pixels in the loss", low=0)
    consistency: float = setting(0.3, "weight of a loss for changing the policy's action", low=0)

    unit = "pairs"
    task_type = ControlTask

    def check(self) -> None:
        if not 2 <= len(self.channels) <= 5:
            raise InputError(f"Give channels two to five widths, not {len(self.channels)}.")

    def inputs(self, task: Task) -> Mapping[str, Input]:
        if len(eyes(require_mujoco(task))) > 1:
            raise InputError("RCAN translates one camera's images, and this task has several eyes.")
        return {"policy": Input("run", self.policy, {"method": "distill", "scenery": None})}

    def trainer(self, job: Job) -> "RCANTrainer":
        return RCANTrainer(self, job)


class Pairs(NamedTuple):
    """Randomised views, with what the U-Net should make of them and the standardised joints."""

    seen: Array
    canonical: Array
    depth: Array
    landmark: Array
    joints: Array


class State(NamedTuple):
    learner: adam.Adam
    rounds: int


@functools.partial(jax.jit, static_argnums=(0, 1))
def _improve(
    network: Network,
    width: int,
    start: adam.Adam,
    batches: Pairs,
    weights: Tree,
    rate: float,
    emphasis: float,
    consistency: float,
) -> tuple[adam.Adam, Tree]:
    def loss(unet: UNet, pairs: Pairs) -> tuple[Tensor, Tree]:
        def acted(images: Tensor) -> Tensor:
            return network.outputs(weights, Observation(pairs.joints, (images[:, None],)), jnp)[:, :width]

        outputs = unet(pairs.seen, jnp)
        colour = smooth_absolute(outputs[:3] - pairs.canonical.transpose(3, 0, 1, 2) / 255)
        depth = smooth_absolute(outputs[3] - nearness(pairs.depth)).mean()
        # A goal may be two pixels of four thousand, so the plain loss is content to lose it.
        landmark = (colour * pairs.landmark).mean()
        action = smooth_absolute(acted(as_images(outputs, jnp)) - acted(pairs.canonical)).mean()
        losses = {"loss/colour": colour.mean(), "loss/nearness": depth, "loss/action": action}
        return colour.mean() + depth + emphasis * landmark + consistency * action, losses

    return minimise(loss, start, batches, rate)


class RCANTrainer(Trainer[State]):
    def __init__(self, settings: RCAN, job: Job):
        self.settings, self.job, self._policy = settings, job, job.inputs["policy"]
        if type(self._policy) is not CameraPolicy or self._policy.scenery != "canonical" or self._policy.state_size:
            raise InputError(
                "RCAN goes in front of a camera policy that was trained on canonical scenes, and has no memory. "
                "Give --policy such a run of distill or ppo-camera, or leave it out."
            )
        require_room("batch", settings.batch * self._policy.resolution**2 * 60 * settings.channels[0])
        self._shape = math.ceil(ROUND / settings.batch), settings.batch
        self._rounds = math.ceil(settings.steps / math.prod(self._shape))
        self.total = self._rounds * math.prod(self._shape)
        task = require_mujoco(job.task).replace({"scenery": "canonical"})
        cameras, agent = task.driven_by(self._policy, ENVIRONMENTS, job.threads)
        assert isinstance(cameras, Cameras)
        with contextlib.closing(cameras):
            met = wander(
                cameras, agent, min(self.total // ENVIRONMENTS, LONGEST_WALK), NOISE, seed_stream(job.seed, "poses")
            )
        self._cameras, self._poses = cameras, met.pose
        self._joints = met.vectors[:, -self._policy.spaces.observations.width :]
        self._ahead: dict[int, Pairs] = {}

    def init(self) -> State:
        rng, start = np.random.default_rng(seed_stream(self.job.seed, "weights")), self.job.start
        unet = UNet.new(rng, self.settings.channels, self._policy.resolution)
        if start is not None:
            if not isinstance(start, TranslatedPolicy):
                raise InputError("RCAN can only start from a run of rcan. To name its camera policy, use --policy.")
            if [x.shape for x in start.unet.places] != [x.shape for x in unet.places]:
                raise InputError("The run to start from has other channels or another resolution; give the same.")
            unet = start.unet
        return State(adam.start(unet), 0)

    def _pairs(self, round: int) -> Pairs:
        rng, count = np.random.default_rng(seed_stream(self.job.seed, f"round {round}")), math.prod(self._shape)
        rows, scenes = rng.integers(len(self._poses), size=count), rng.integers(2**32, size=count)
        poses = in_scenes(self._poses[rows], scenes)
        seen, truth = self._cameras.frames(poses, "random").image, self._cameras.frames(poses, "random", canonical=True)
        fields = seen, *truth, self._policy.normaliser(self._joints[rows])
        return Pairs(*(one.reshape(*self._shape, *one.shape[1:]) for one in fields))

    def step(self, state: State) -> tuple[State, Progress]:
        settings, done = self.settings, state.rounds + 1
        pairs = self._ahead.get(state.rounds) or self._pairs(state.rounds)
        rates = schedule(settings.learning_rate, state.rounds, self._rounds), settings.emphasis, settings.consistency
        # JAX returns at once, and learns while the next round's pairs are drawn.
        policy = self._policy
        learning, losses = _improve(
            policy.network, policy.spaces.actions.size, state.learner, pairs, policy.layers, *rates
        )
        self._ahead = {done: self._pairs(done)}
        return State(learning, done), Progress(done * math.prod(self._shape), jax.device_get(losses))

    def model(self, state: State) -> Model:
        return TranslatedPolicy.of(self._policy, jax.device_get(state.learner.weights)).to_model()
