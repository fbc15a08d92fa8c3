"""Behaviour cloning: regression from observations to demonstrated actions, with no reward and no simulator."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from tutee.contracts import Array, Job, Model, Progress, Trainer, seed_stream
from tutee.errors import InputError
from tutee.policy import Actor, Moments, uniform_layers
from tutee.rl import adam
from tutee.rl.inheritance import bequeath, inherit
from tutee.rl.sac import FromDemonstrations
from tutee.settings import setting

STRIDE = 250
"""Gradient steps in each compiled call."""
ACTOR = Actor("relu", squash=True)


class BC(FromDemonstrations):
    """Least squares on actions, scaled to [−1, 1]. Failed episodes are cloned with the rest."""

    steps: int = setting(5000, f"gradient steps, rounded up to a multiple of {STRIDE}", low=1)
    batch: int = setting(128, "rows in each gradient step", low=1, high=16_384)
    hidden: tuple[int, ...] = setting((128, 128), "widths of the hidden layers", low=1, high=4096)
    learning_rate: float = setting(3e-3, "Adam's first rate, which falls linearly to zero", above=0)
    weight_decay: float = setting(0.1, "pulls weights towards zero, against learning the noise by heart", low=0)
    deviation_floor: float = setting(0.01, "least deviation by which an observation is divided", above=0)

    unit = "gradient steps"

    def trainer(self, job: Job) -> "BCTrainer":
        return BCTrainer(self, job)


class State(NamedTuple):
    actor: adam.Adam
    observations: Moments
    episodes: Array
    """Checksums of all that it has been trained on."""
    done: int


class BCTrainer(Trainer[State]):
    def __init__(self, settings: BC, job: Job):
        demos = job.inputs.get("demonstrations")
        if not demos:
            raise InputError("bc needs demonstrations. Give --demos a Minari dataset or a trained run.")
        self.settings, self.job, self.spaces = settings, job, demos.spaces
        pairs = zip(*(episode.pairs for episode in demos.episodes), strict=True)
        self._seen, actions = map(np.concatenate, pairs)
        self._actions = self.spaces.actions.unit(actions)
        # With these, logs can score the policy on unseen episodes alone, and beside the plainest rival.
        self._episodes = np.array([episode.checksum() for episode in demos.episodes], np.int64)
        self._extras = {"mean_action": actions.mean(axis=0)}
        self.total = -(-settings.steps // STRIDE) * STRIDE

    def init(self) -> State:
        sizes = [self.spaces.observations.size, *self.settings.hidden, self.spaces.actions.size]
        layers = uniform_layers(np.random.default_rng(seed_stream(self.job.seed, "weights")), sizes)
        observations = Moments.empty((sizes[0],)).add(self._seen)
        episodes = self._episodes
        if self.job.start is not None:
            layers, observations = inherit(self.job.start, self.spaces, ACTOR, self.settings.hidden)
            episodes = np.union1d(episodes, self.job.start.extras.get("episodes", episodes))
        return State(adam.start(layers), observations, episodes, 0)

    def step(self, state: State) -> tuple[State, Progress]:
        settings, rng = self.settings, np.random.default_rng(seed_stream(self.job.seed, f"step {state.done}"))
        rows = rng.integers(len(self._seen), size=(STRIDE, settings.batch))
        inputs = state.observations.normaliser(settings.deviation_floor)(self._seen[rows])
        rates = settings.learning_rate * (1 - (state.done + np.arange(STRIDE, dtype=np.float32)) / self.total)
        actor, error = _imitate(state.actor, inputs, self._actions[rows], rates, settings.weight_decay)
        done = state.done + STRIDE
        return state._replace(actor=actor, done=done), Progress(done, {"training error": float(error)})

    def model(self, state: State) -> Model:
        layers, extras = jax.device_get(state.actor.weights), self._extras | {"episodes": state.episodes}
        return bequeath(self.spaces, ACTOR, layers, state.observations, self.settings.deviation_floor, extras)


@jax.jit
def _imitate(actor: adam.Adam, inputs: Any, actions: Any, rates: Any, decay: Any) -> tuple[adam.Adam, Any]:
    """One AdamW step for each batch. Also gives the root mean square error, in half-ranges."""

    def once(actor: adam.Adam, given: Any) -> tuple[adam.Adam, Any]:
        inputs, actions, rate = given
        loss, gradient = jax.value_and_grad(lambda w: jnp.square(ACTOR(w, inputs, jnp) - actions).mean())(actor.weights)
        shrunk = jax.tree.map(lambda weight: weight * (1 - rate * decay), actor.weights)
        return adam.descend(actor._replace(weights=shrunk), gradient, rate), loss

    actor, losses = jax.lax.scan(once, actor, (inputs, actions, rates))
    return actor, jnp.sqrt(losses.mean())
