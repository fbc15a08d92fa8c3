"""Behaviour cloning: regression from observations to demonstrated actions, with no reward and no simulator."""

import functools
from collections.abc import Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from tutee.arrays import Array, Namespace, Tensor, Tree
from tutee.contracts import Input, Job, Model, Progress, Task, Trainer, seed_stream
from tutee.data.episodes import remembered, trained_on, typical_action
from tutee.data.settings import DemonstrationSettings
from tutee.errors import InputError
from tutee.imitation.steps import Steps
from tutee.policy import Actor, Moments, Network, adam
from tutee.policy.settings import PolicyMethod, squashed_body
from tutee.policy.weights import named
from tutee.settings import setting
from tutee.spaces import Actions

STRIDE = 50
"""Gradient steps between validations."""
AVERAGING = 0.03
MOST_VALIDATED, MOST_VALIDATED_IMAGES = 10_000, 500


class BC(DemonstrationSettings, PolicyMethod):
    """Least squares on numbers, scaled to [−1, 1], and cross-entropy on choices. Failed episodes are cloned too."""

    steps: int = setting(5000, f"gradient steps, rounded up to a multiple of {STRIDE}", low=1)
    batch: int = setting(128, "minibatch size", low=1, high=16_384, alias="batch_size")
    learning_rate: float = setting(3e-3, "Adam's first step size, which falls linearly to zero", above=0, alias="lr")
    weight_decay: float = setting(0.3, "pulls weights towards zero, against learning the noise by heart", low=0)
    early_stop: bool = setting(True, "keep the weights that best predict a tenth of the rows, which are set aside")
    deviation_floor: float = setting(0.01, "least deviation by which an observation is divided", above=0)

    unit = "gradient steps"

    def inputs(self, task: Task) -> Mapping[str, Input]:
        return {**super().inputs(task), **self.demonstrations(self.lens(task), self.privileged)}

    def trainer(self, job: Job) -> "BCTrainer":
        return BCTrainer(self, job)


class State(NamedTuple):
    actor: adam.Adam
    average: Tree
    """Of the recent weights, which is what is validated."""
    best: Tree
    least_loss: float
    observations: Moments
    episodes: Array
    """Checksums of all that it has been trained on, so that logs can score it on other episodes."""
    done: int


class BCTrainer(Trainer[State]):
    def __init__(self, settings: BC, job: Job):
        demos = job.inputs.get("demonstrations")
        if not demos:
            raise InputError("bc needs demonstrations. Give --demos a dataset or a trained run.")
        self.settings, self.job, self.actions = settings, job, demos.spaces.actions
        reader, body = (
            settings.actor_reader(demos.spaces.observations),
            squashed_body(settings.hidden, "relu", job.start, normalised=False),
        )
        actor = Actor("relu", squash=True)
        self.blueprint = settings.blueprint(
            demos.spaces, reader, settings.body(job, body), actor, settings.lens(job.task)
        )
        if self.blueprint.network.state_size:
            raise InputError("bc learns from single steps, so its network can have no state. Use --history.")
        self._checksums = demos.selected(reader.seen).checksums
        self._steps = Steps(demos, reader, job.threads)
        actions = self._steps.actions
        self._targets, self._typical = self.actions.unit(actions), typical_action(self.actions, actions)
        # Stretches rather than single rows, since neighbouring rows are nearly copies.
        rows, most = np.flatnonzero(self._steps.imitated), MOST_VALIDATED_IMAGES if reader.images else MOST_VALIDATED
        validates = (np.arange(len(rows)) * 50 // len(rows) % 10 == 5) & settings.early_stop
        self._training, self._validation = rows[~validates], rows[validates][:: 1 + len(rows) // (10 * most)]
        self.total = -(-settings.steps // STRIDE) * STRIDE

    def init(self) -> State:
        rng, start = np.random.default_rng(seed_stream(self.job.seed, "weights")), self.job.start
        weights, observations = self.blueprint.init(rng, self.actions.size, start)
        episodes = remembered(self._checksums, start and start.extras)
        floor = self.settings.deviation_floor
        observations = observations.giving(start.normaliser, floor) if start else observations.add(self._steps.vectors)
        return State(adam.start(weights), weights, weights, np.inf, observations, episodes, 0)

    def step(self, state: State) -> tuple[State, Progress]:
        settings, rng = self.settings, np.random.default_rng(seed_stream(self.job.seed, f"step {state.done}"))
        rows, network = self._steps.draw(rng, self._training, (STRIDE, settings.batch)), self.blueprint.network
        normaliser = state.observations.normaliser(settings.deviation_floor)
        rates = settings.learning_rate * (1 - (state.done + np.arange(STRIDE, dtype=np.float32)) / self.total)
        batches = normaliser.inputs(self._steps.at(rows)), self._targets[rows], rates
        actor, average, loss = _imitate(
            network, self.actions, state.actor, state.average, batches, settings.weight_decay
        )
        state = state._replace(actor=actor, average=jax.device_get(average), done=state.done + STRIDE)
        metrics = {"loss/training": float(loss)}
        if len(rows := self._validation):
            outputs = network.outputs(state.average, normaliser.inputs(self._steps.at(rows)), np)
            metrics["loss/validation"] = float(cloning_loss(self.actions, outputs, self._targets[rows], np))
        # With no rows set aside, the latest weights count as the best.
        if (validated := metrics.get("loss/validation", 0.0)) <= state.least_loss:
            state = state._replace(best=state.average, least_loss=validated)
        return state, Progress(state.done, metrics)

    def model(self, state: State) -> Model:
        extras = trained_on(state.episodes) | {"mean_action": self._typical} | named("observations", state.observations)
        normaliser = state.observations.normaliser(self.settings.deviation_floor)
        return self.blueprint.policy(state.best, normaliser, extras).to_model()

    def close(self) -> None:
        self._steps.close()


def cloning_loss(actions: Actions, outputs: Tensor, targets: Tensor, xp: Namespace) -> Tensor:
    """The mean, over rows and columns of unit actions, of (tanh y − a)² for a number and −log p(a) for a choice."""
    total = 0.0
    for choices, columns, own in actions.stretches:
        wanted, found = targets[:, columns], outputs[:, own]
        if choices:
            logits = found.reshape(*wanted.shape, choices)
            logits = logits - logits.max(axis=2, keepdims=True)
            chosen = (logits * (wanted[..., None] == np.arange(choices))).sum(axis=2)
            total += (xp.log(xp.exp(logits).sum(axis=2)) - chosen).sum()
        else:
            total += xp.square(xp.tanh(found) - wanted).sum()
    return total / targets.size


@functools.partial(jax.jit, static_argnums=(0, 1))
def _imitate(
    network: Network, actions: Actions, actor: adam.Adam, average: Tree, batches: Tree, decay: Tensor
) -> tuple[adam.Adam, Tree, Tensor]:
    """One AdamW step for each batch of (inputs, unit actions, rate). Also gives the mean loss."""

    def once(carry: tuple[adam.Adam, Tree], given: Tree) -> tuple[tuple[adam.Adam, Tree], Tensor]:
        (actor, average), (inputs, targets, rate) = carry, given
        loss, gradient = jax.value_and_grad(
            lambda w: cloning_loss(actions, network.outputs(w, inputs, jnp), targets, jnp)
        )(actor.weights)
        shrunk = jax.tree.map(lambda weight: weight * (1 - rate * decay), actor.weights)
        actor = adam.descend(actor._replace(weights=shrunk), gradient, rate)
        return (actor, adam.follow(average, actor.weights, AVERAGING)), loss

    (actor, average), losses = jax.lax.scan(once, (actor, average), batches)
    return actor, average, losses.mean()
