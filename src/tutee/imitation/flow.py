"""Flow matching over chunks of demonstrated actions, with no reward and no simulator."""

import functools
from collections.abc import Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tutee.arrays import Array, Tensor, Tree
from tutee.contracts import Input, Job, Model, Progress, Task, Trainer, seed_stream
from tutee.data.episodes import remembered, trained_on, typical_action
from tutee.data.settings import DemonstrationSettings
from tutee.errors import InputError
from tutee.imitation import chunks
from tutee.imitation.steps import Steps
from tutee.policy import Actor, Moments, Network, Normaliser, adam, supervised
from tutee.policy.convolution import Keypoints
from tutee.policy.dense import affine
from tutee.policy.flow import Flow, Gated
from tutee.policy.product import FOR_LOSSES
from tutee.policy.reader import Reader
from tutee.policy.settings import PolicyMethod
from tutee.policy.weights import named
from tutee.settings import setting
from tutee.spaces import Observation, Observations

STRIDE, STRIDE_WITH_IMAGES = 50, 10
"""Gradient steps in one round."""
PASSES, FEWEST_STEPS, MOST_STEPS = 150, 4000, 40_000
"""By default, training makes so many passes over the data, within these limits."""
CHUNK_SECONDS, SHORTEST_CHUNK, LONGEST_CHUNK = 1.6, 16, 48
CHANGE_NOISE = 0.1
"""Deviations of noise on each input's change from step to step, without which a policy just goes on as it was going."""
BLUR_STEPS = 3
"""An input is blurred by no more than it changes in so many steps. So a goal, which stays put, is not blurred."""


class FlowMatching(DemonstrationSettings, PolicyMethod):
    """The policy draws a chunk of actions, carries out the first few, and draws again. Failed episodes count too."""

    steps: int | None = setting(
        None, f"gradient steps (default: {PASSES} passes over the data, from {FEWEST_STEPS} to {MOST_STEPS})", low=1
    )
    chunk: int | None = setting(
        None,
        f"actions predicted at once (default: {SHORTEST_CHUNK}, or {CHUNK_SECONDS} s of targets)",
        low=1,
        high=256,
        alias="chunk_size",
    )
    execute: int | None = setting(
        None, "how many are carried out (default: an eighth, or a quarter of targets)", low=1, alias="n_action_steps"
    )
    temperature: float = setting(
        0.6, "the noise that a chunk is drawn from; 1 is all the data's variety", low=0, high=2
    )
    history: int | None = setting(  # type: ignore[assignment]
        None,
        "how many of the latest observations it sees (default: 2, or 1 with images)",
        low=1,
        high=100,
        yields=True,
        alias="n_obs_steps",
    )
    hidden: tuple[int, ...] = setting((128, 128, 128), "widths of the gated blocks that encode", low=1, high=4096)
    width: int = setting(128, "of the encoding, and of the denoiser's layers", low=1, high=2048, yields=True)
    channels = (16, 32, 32)
    batch: int | None = setting(
        None, "minibatch size (default: 128, or 64 with images)", low=1, high=16_384, alias="batch_size"
    )
    learning_rate: float = setting(2e-3, "Adam's highest step size, which falls to zero", above=0, alias="lr")
    weight_decay: float = setting(0.3, "pulls weights towards zero, against learning the noise by heart", low=0)
    nudge: float = setting(0.04, "deviations of noise on the robot's own position, to teach it to recover", low=0)
    blur: float | None = setting(
        None, "deviations of noise on the other inputs, so that it looks (default: 0.3 with images, or 0)", low=0
    )
    shift: float = setting(0.04, "the most that an image is moved in training, as a share of its side", low=0, high=0.5)

    unit = "gradient steps"

    def check(self) -> None:
        super().check()
        if self.execute and self.chunk and self.execute > self.chunk:
            raise InputError(f"execute must be at most chunk, which is {self.chunk}, not {self.execute}.")

    @property
    def remembers(self) -> bool:
        # An episode keeps its scene, as it will when the policy acts.
        return True

    def actor_reader(self, given: Observations) -> Reader:
        seen = given if self.privileged else given.for_actor()
        return self.reader(given, seen, self.history or (1 if seen.images else 2))

    def inputs(self, task: Task) -> Mapping[str, Input]:
        return {**super().inputs(task), **self.demonstrations(self.lens(task), self.privileged)}

    def trainer(self, job: Job) -> "FlowTrainer":
        return FlowTrainer(self, job)


class State(NamedTuple):
    actor: adam.Adam
    observations: Moments
    episodes: Array
    """Checksums of all that it has been trained on, so that logs can score it on other episodes."""
    done: int


class Batch(NamedTuple):
    """Standardised inputs; the chunks' outputs, (rows, horizon, size); z(0); and t, (rows, 1)."""

    inputs: Observation
    outputs: Tensor
    noise: Tensor
    t: Tensor


class FlowTrainer(Trainer[State]):
    def __init__(self, settings: FlowMatching, job: Job):
        demos = job.inputs.get("demonstrations")
        if not demos:
            raise InputError("flow needs demonstrations. Give --demos a dataset or a trained run.")
        self.settings, self.job, self.actions = settings, job, demos.spaces.actions
        reader, encoder = settings.actor_reader(demos.spaces.observations), settings.body(job, Gated(settings.hidden))
        if encoder.state_size or encoder.sees_images:
            raise InputError("flow's network encodes vectors and keypoints, so it can have no state and see no images.")
        self._checksums = demos.selected(reader.seen).checksums
        self._steps = steps = Steps(demos, reader, job.threads)
        self._outputs = chunks.as_outputs(self.actions, steps.actions)
        self._typical = typical_action(self.actions, steps.actions)
        self._newest = reader.seen.width
        self._anchored = chunks.find_anchors(self.actions, self._outputs, steps.vectors[:, : self._newest])
        horizon, period = SHORTEST_CHUNK, demos.spaces.period
        # Targets for a servo can be followed blindly for a while, unlike forces or speeds.
        has_targets = 2 * len(self._anchored.outputs) >= self.actions.width
        if period and has_targets:
            horizon = min(max(round(CHUNK_SECONDS / period), SHORTEST_CHUNK), LONGEST_CHUNK)
        horizon = settings.chunk or max(horizon, settings.execute or 1)
        execute = settings.execute or -(-horizon // (4 if has_targets else 8))
        self.flow = Flow(self.actions.size, horizon, execute, settings.width, settings.temperature, encoder)
        self.blueprint = settings.blueprint(demos.spaces, reader, self.flow, Actor(), settings.lens(job.task))
        self._noise = self._deviations(0.3 * bool(reader.images) if settings.blur is None else settings.blur)
        self._stride, self._batch = (STRIDE_WITH_IMAGES, 64) if reader.images else (STRIDE, 128)
        self._batch = settings.batch or self._batch
        usual = min(max(PASSES * len(steps.actions) // 128, FEWEST_STEPS), MOST_STEPS)
        self.total = -(-(settings.steps or usual) // self._stride) * self._stride

    def _deviations(self, blur: float) -> Array:
        """Of the training noise on each standardised input."""
        steps = self._steps
        before = steps.vectors[np.maximum(np.arange(len(steps.first)) - 1, steps.first)]
        changes = (steps.vectors - before).std(axis=0) / np.maximum(steps.vectors.std(axis=0), 1e-9)
        deviations = np.minimum(BLUR_STEPS * changes, blur, dtype=np.float32)
        deviations[self._newest :] = np.maximum(deviations[self._newest :], CHANGE_NOISE)
        # The targets stay where they were, so the chunk leads back to the demonstration from beside it.
        deviations[self._anchored.columns] = self.settings.nudge
        return np.asarray(deviations)

    def init(self) -> State:
        rng, start = np.random.default_rng(seed_stream(self.job.seed, "weights")), self.job.start
        weights, observations = self.blueprint.init(rng, self.actions.size, start)
        observations = observations if start else observations.add(self._steps.vectors)
        inputs = _normaliser(observations)(self._steps.vectors)
        anchors = chunks.find_anchors(self.actions, self._outputs, inputs[:, : self._newest])
        origin = chunks.origin(anchors, self._outputs, inputs)
        # Any keypoints come before the vectors.
        own, first = _flow_weights(self.blueprint.network, weights), getattr(self.blueprint.network, "found", 0)
        fixed = own["fixed"] = dict(own["fixed"])
        fixed["origin"] = origin._replace(weight=np.pad(origin.weight, [(first, 0), (0, 0)]))
        scale = chunks.scales(self._steps, self._outputs, affine(origin, inputs), self.flow.horizon)
        # A nudge moves the origin, and so widens the chunks about it.
        fixed["scale"] = np.hypot(scale, self.settings.nudge * np.abs(origin.weight).sum(axis=0))
        if not start:
            fixed["whitening"][first:, first:] = chunks.whitening(inputs)
        return State(adam.start(weights), observations, remembered(self._checksums, start and start.extras), 0)

    def step(self, state: State) -> tuple[State, Progress]:
        settings, rng = self.settings, np.random.default_rng(seed_stream(self.job.seed, f"step {state.done}"))
        rows = self._steps.draw(rng, np.flatnonzero(self._steps.imitated), (self._stride, self._batch))
        seen, outputs = self._steps.at(rows), self._outputs[chunks.chunk_rows(self._steps, rows, self.flow.horizon)]
        vectors = _normaliser(state.observations)(seen.vectors)
        vectors += self._noise * rng.standard_normal(vectors.shape, np.float32)
        batches = Batch(
            Observation(vectors, tuple(_shifted(one, settings.shift, rng) for one in seen.images)),
            outputs,
            rng.standard_normal((*rows.shape, outputs[0, 0].size), np.float32),
            rng.random((*rows.shape, 1), np.float32),
        )
        rate = supervised.schedule(settings.learning_rate, state.done // self._stride, self.total // self._stride)
        actor, loss = _learn(self.blueprint.network, self.flow, state.actor, batches, rate, settings.weight_decay)
        done = state.done + self._stride
        return state._replace(actor=actor, done=done), Progress(done, {"loss/training": float(loss)})

    def model(self, state: State) -> Model:
        extras = trained_on(state.episodes) | named("observations", state.observations)
        extras["mean_action"] = self._typical
        return self.blueprint.policy(state.actor.weights, _normaliser(state.observations), extras).to_model()

    def close(self) -> None:
        self._steps.close()


def _normaliser(observations: Moments) -> Normaliser:
    return observations.normaliser(share=0.02)


def _flow_weights(network: Network, weights: Tree) -> Tree:
    return weights["then"] if isinstance(network, Keypoints) else weights


def _shifted(images: Array, share: float, rng: np.random.Generator) -> Array:
    """Each row's frames, (..., frames, height, width, channels), moved at random. The border is drawn out."""
    *batch, frames, height, width, channels = images.shape
    if not (most := round(share * max(height, width))):
        return images
    rows = images.reshape(-1, frames, height, width, channels)
    padded = np.pad(rows, [(0, 0), (0, 0), (most, most), (most, most), (0, 0)], "edge")
    windows = sliding_window_view(padded, rows.shape[1:], (1, 2, 3, 4))
    down, across = rng.integers(2 * most + 1, size=(2, len(rows)))
    return np.asarray(windows[np.arange(len(rows)), 0, down, across, 0].reshape(*batch, *rows.shape[1:]))


def flow_loss(network: Network, flow: Flow, weights: Tree, batch: Batch) -> Tensor:
    """The mean length of the error in the velocity, (ŷ − y) / (1 − t), whose weight stops growing at t = 0.7.

    A length and not its square, so that the many small corrections count beside the few long moves. It also favours
    what was demonstrated most often.
    """
    xp, own = FOR_LOSSES, _flow_weights(network, weights)
    own = own | {"fixed": jax.lax.stop_gradient(own["fixed"])}
    inputs = batch.inputs.vectors
    if isinstance(network, Keypoints):
        inputs = network.features(weights["eyes"], batch.inputs, xp)
    y = (batch.outputs - affine(own["fixed"]["origin"], inputs, jnp)[:, None]) / own["fixed"]["scale"]
    y, t = jax.lax.stop_gradient(y).reshape(batch.noise.shape), batch.t
    error = flow.denoise(own, flow.condition(own, inputs, xp), (1 - t) * batch.noise + t * y, t, xp) - y
    return jnp.sqrt(jnp.square(error / jnp.maximum(1 - t, 0.3)).mean(axis=1) + 0.05**2).mean()


@functools.partial(jax.jit, static_argnums=(0, 1))
def _learn(
    network: Network, flow: Flow, actor: adam.Adam, batches: Batch, rate: Tensor, decay: Tensor
) -> tuple[adam.Adam, Tensor]:
    """One AdamW step for each batch. Also gives the mean loss."""

    def shrunk(path: Tree, weight: Tensor) -> Tensor:
        is_spared = weight.ndim < 2 or any(getattr(one, "key", None) in ("fixed", "eyes") for one in path)
        return weight if is_spared else weight * (1 - rate * decay)

    def once(actor: adam.Adam, batch: Batch) -> tuple[adam.Adam, Tensor]:
        loss, gradient = jax.value_and_grad(lambda weights: flow_loss(network, flow, weights, batch))(actor.weights)
        actor = actor._replace(weights=jax.tree.map_with_path(shrunk, actor.weights))
        return adam.descend(actor, gradient, rate, 1.0, b2=0.99), loss

    actor, losses = jax.lax.scan(once, actor, batches)
    return actor, losses.mean()
