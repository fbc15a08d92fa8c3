"""Behaviour cloning: regression from observations to demonstrated actions, with no reward and no simulator."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from tutee.contracts import Array, Job, Model, Progress, Trainer, seed_stream
from tutee.errors import InputError
from tutee.policy import Actor, Moments, Network, adam, uniform_layers
from tutee.policy.network import require_size
from tutee.rl.inheritance import bequeath, inherit
from tutee.rl.sac import FromDemonstrations
from tutee.settings import setting
from tutee.sim.demonstrations import trained_on

STRIDE = 50
"""Gradient steps between validations."""
AVERAGING = 0.03
ACTOR = Actor("relu", squash=True)


class BC(FromDemonstrations):
    """Least squares on actions, scaled to [−1, 1]. Failed episodes are cloned with the rest."""

    steps: int = setting(5000, f"gradient steps, rounded up to a multiple of {STRIDE}", low=1)
    batch: int = setting(128, "rows in each gradient step", low=1, high=16_384)
    hidden: tuple[int, ...] = setting((128, 128), "widths of the hidden layers", low=1, high=4096)
    learning_rate: float = setting(3e-3, "Adam's first step size, which falls linearly to zero", above=0)
    weight_decay: float = setting(0.3, "pulls weights towards zero, against learning the noise by heart", low=0)
    early_stop: bool = setting(True, "keep the weights that best predict a tenth of the rows, which are set aside")
    deviation_floor: float = setting(0.01, "least deviation by which an observation is divided", above=0)

    unit = "gradient steps"

    def check(self) -> None:
        require_size(self.hidden)

    def trainer(self, job: Job) -> "BCTrainer":
        return BCTrainer(self, job)


class State(NamedTuple):
    actor: adam.Adam
    average: Network
    """Of the recent weights, which is what is validated."""
    best: Network
    least_loss: float
    observations: Moments
    episodes: Array
    """Checksums of all that it has been trained on, so that logs can score it on other episodes."""
    done: int


class BCTrainer(Trainer[State]):
    def __init__(self, settings: BC, job: Job):
        demos = job.inputs.get("demonstrations")
        if not demos:
            raise InputError("bc needs demonstrations. Give --demos a Minari dataset or a trained run.")
        self.settings, self.job, self.demos, self.spaces = settings, job, demos, demos.spaces
        self._seen, actions = map(np.concatenate, zip(*(episode.pairs for episode in demos.episodes), strict=True))
        self._actions, self._mean_action = self.spaces.actions.unit(actions), actions.mean(axis=0)
        # Stretches rather than single rows, since neighbouring rows are nearly copies.
        rows = np.arange(len(actions))
        validates = (rows * 50 // len(rows) % 10 == 5) & settings.early_stop
        self._training, self._validation = rows[~validates], rows[validates][:: 1 + len(rows) // 100_000]
        self.total = -(-settings.steps // STRIDE) * STRIDE

    def init(self) -> State:
        sizes = [self.spaces.observations.size, *self.settings.hidden, self.spaces.actions.size]
        layers = uniform_layers(np.random.default_rng(seed_stream(self.job.seed, "weights")), sizes)
        observations = Moments.empty((sizes[0],)).add(self._seen)
        episodes = self.demos.checksums
        if self.job.start is not None:
            layers, observations = inherit(self.job.start, self.spaces, ACTOR, self.settings.hidden)
            for name in trained_on(episodes):
                episodes = np.union1d(episodes, self.job.start.extras.get(name, episodes))
        return State(adam.start(layers), layers, layers, np.inf, observations, episodes, 0)

    def step(self, state: State) -> tuple[State, Progress]:
        settings, rng = self.settings, np.random.default_rng(seed_stream(self.job.seed, f"step {state.done}"))
        rows = rng.choice(self._training, (STRIDE, settings.batch))
        normaliser = state.observations.normaliser(settings.deviation_floor)
        rates = settings.learning_rate * (1 - (state.done + np.arange(STRIDE, dtype=np.float32)) / self.total)
        batches = normaliser(self._seen[rows]), self._actions[rows], rates
        actor, average, loss = _imitate(state.actor, state.average, batches, settings.weight_decay)
        state = state._replace(actor=actor, average=jax.device_get(average), done=state.done + STRIDE)
        metrics = {"loss/training": float(loss)}
        if len(rows := self._validation):
            misses = ACTOR(state.average, normaliser(self._seen[rows])) - self._actions[rows]
            metrics["loss/validation"] = float(np.square(misses).mean())
        # With no rows set aside, the latest weights count as the best.
        if (validated := metrics.get("loss/validation", 0.0)) <= state.least_loss:
            state = state._replace(best=state.average, least_loss=validated)
        return state, Progress(state.done, metrics)

    def model(self, state: State) -> Model:
        extras = trained_on(state.episodes) | {"mean_action": self._mean_action}
        return bequeath(self.spaces, ACTOR, state.best, state.observations, self.settings.deviation_floor, extras)


@jax.jit
def _imitate(actor: adam.Adam, average: Network, batches: Any, decay: Any) -> tuple[adam.Adam, Network, Any]:
    """One AdamW step for each batch of (inputs, unit actions, rate). Also gives the mean squared error."""

    def once(carry: tuple[adam.Adam, Network], given: Any) -> tuple[tuple[adam.Adam, Network], Any]:
        (actor, average), (inputs, actions, rate) = carry, given
        loss, gradient = jax.value_and_grad(lambda w: jnp.square(ACTOR(w, inputs, jnp) - actions).mean())(actor.weights)
        shrunk = jax.tree.map(lambda weight: weight * (1 - rate * decay), actor.weights)
        actor = adam.descend(actor._replace(weights=shrunk), gradient, rate)
        return (actor, adam.follow(average, actor.weights, AVERAGING)), loss

    (actor, average), losses = jax.lax.scan(once, (actor, average), batches)
    return actor, average, losses.mean()
