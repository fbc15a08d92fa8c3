"""The recurrent rule: a small network with a memory, trained through whole episodes of a varied population.

It reads the state, the push, the features' gains and slopes, its estimate θ and a memory h, and gives (d, f, z, n):

    θ ← θ + d − σ(f)⊙θ        h ← h + σ(z)⊙(tanh n − h)

The loss is ‖θ − θ*‖² with θ* at a fixed length, so θ approaches the posterior mean of the wish's direction.
"""

from collections.abc import Sequence
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
import optax

from tutee.contracts import Array, Job
from tutee.corrections import humans
from tutee.corrections.fitting import RuleTrainer, scales, standardise
from tutee.corrections.population import Population
from tutee.corrections.prior import direction
from tutee.corrections.problem import Problem, slopes
from tutee.corrections.rules import Belief, Rule, RuleMethod
from tutee.policy import Layer, forward, orthogonal_layers
from tutee.policy.policy import stored_layers
from tutee.settings import setting

STINT = 10
"""A few people stay for so many episodes on end, so that the rule is sound long after its fifth correction."""
STAYING = 1 / 16
LONGEST_EPISODE = 20
"""Corrections that the gradient flows through."""


def inputs(problem: Problem, state: jax.Array, action: jax.Array) -> jax.Array:
    """What the network is told of one correction. All of it follows from the task's features."""
    slope = slopes(lambda push: problem.gains(state, push * problem.limit), jnp.zeros_like(action))
    overlaps = (slope[:, None] * slope).sum(axis=-1)[np.triu_indices(len(slope))]
    parts = [problem.seen(state, action), problem.gains(state, action), slope, slope * action, overlaps]
    return jnp.concatenate([part.ravel() for part in parts])


def _remember(layers: Sequence[Layer], count: int, memory: jax.Array, seen: jax.Array) -> jax.Array:
    """The next memory, whose first ``count`` numbers are the estimate."""
    outputs = forward(layers, jnp.concatenate([seen, memory], axis=-1), "relu", jnp)
    gate, proposed = jax.nn.sigmoid(outputs[..., : memory.shape[-1]]), outputs[..., memory.shape[-1] :]
    proposed = jnp.where(np.arange(memory.shape[-1]) < count, proposed, gate * jnp.tanh(proposed))
    return jnp.asarray(jnp.clip((1 - gate) * memory + proposed, -2.0, 2.0))


class RecurrentRule(Rule):
    name = "recurrent"

    def memory(self, problem: Problem) -> Array:
        return np.zeros(len(stored_layers("layer", self.arrays)[-1].bias) // 2, np.float32)

    def step(self, problem: Problem, belief: Belief, state: jax.Array, action: jax.Array) -> Belief:
        seen, count = standardise(self.arrays, inputs(problem, state, action)), len(problem.names)
        memory = _remember(stored_layers("layer", self.arrays), count, belief.memory, seen)
        return Belief(problem.prior.length * memory[:count], memory)


class Recurrent(RuleMethod):
    """A rule that weighs each push by what the earlier ones showed of the person."""

    steps: int = setting(5000, "gradient steps, rounded up to whole rounds", low=1)
    batch: int = setting(256, "episodes in each step", low=1, high=4096)
    reuse: int = setting(1, "how often each simulated episode is used", low=1, high=100)
    learning_rate: float = setting(0.01, "Muon's first rate, which falls linearly to zero", above=0)
    hidden: tuple[int, ...] = setting((128, 128), "widths of the hidden layers", low=1, high=4096)
    memory: int = setting(24, "numbers remembered beside θ", low=0, high=1024)
    population: Literal["broad", "matched"] = setting(
        "broad", "train on many kinds of people, or only on those with the task's noise, bias and style"
    )
    off_prior: float = setting(0.5, "share of people whose wish is uniform, not from the prior", low=0, high=1)
    changing: float = setting(0.02, "share who change their mind within an episode", low=0, high=1)
    varied: float = setting(0.2, "share who are teaching or softmax humans, not greedy ones", low=0, high=1)
    sparing: float = setting(0.0, "share who spare effort, and leave some axes alone", low=0, high=1)

    def trainer(self, job: Job) -> "RecurrentTrainer":
        return RecurrentTrainer(self, job)


class RecurrentTrainer(RuleTrainer):
    def __init__(self, settings: Recurrent, job: Job):
        self.settings, self._batches = settings, 2 * STINT
        steps_in_round = self._batches * settings.reuse
        total = -(-settings.steps // steps_in_round) * steps_in_round
        rate = optax.linear_schedule(settings.learning_rate, 0.0, total)
        optimiser = optax.chain(optax.clip_by_global_norm(1.0), optax.contrib.muon(rate, beta=0.9))
        super().__init__(job, RecurrentRule, optimiser, total, steps_in_round)

    def samples(self, key: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
        """Inputs and wishes, (batches, corrections, lanes, ·), and which lanes go on from the batch before."""
        problem, settings = self.problem, self.settings
        length = min(problem.task.corrections, LONGEST_EPISODE)
        people = Population(
            settings.population == "matched", settings.off_prior, settings.changing, settings.varied, settings.sparing
        )
        people_key, episodes_key, menus_key = jax.random.split(key, 3)

        def episode(batch: jax.Array, lane: jax.Array, menu: jax.Array) -> Any:
            stays = lane < int(STAYING * settings.batch)
            served = jnp.where(stays, batch % STINT, 0)
            who = jax.random.split(jax.random.fold_in(people_key, (batch - served) * settings.batch + lane))
            keys = jax.random.split(jax.random.fold_in(episodes_key, batch * settings.batch + lane))
            first, later, change = people.wishes(problem, who[0], length * jnp.where(stays, STINT, 1), stays)
            wishes = jnp.where((served * length + jnp.arange(length) < change)[:, None], first, later)
            start = jnp.where(lane % 2 == 0, problem.anywhere(keys[0]), problem.start(keys[0]))
            states, actions = humans.correct(problem, people.person(problem, who[1]), start, wishes, keys[1], menu)
            seen = jax.vmap(lambda state, action: inputs(problem, state, action))(states[:-1], actions)
            return seen, direction(wishes, jnp), served > 0

        def batch(number: jax.Array) -> Any:
            lanes, menu = jnp.arange(settings.batch), jax.random.fold_in(menus_key, number)
            return jax.vmap(episode, (None, 0, None), (1, 1, 0))(number, lanes, menu)

        return jax.lax.map(batch, jnp.arange(self._batches))  # type: ignore[no-any-return]

    def begin(self, rng: np.random.Generator, samples: Any) -> tuple[tuple[Layer, ...], dict[str, Array]]:
        width = len(self.problem.names) + self.settings.memory
        sizes = [samples[0].shape[-1] + width, *self.settings.hidden, 2 * width]
        return orthogonal_layers(rng, sizes, 0.1), scales(samples[0])

    def round(self, layers: Any, optimiser: Any, constants: Any, samples: Any) -> tuple[Any, Any, Any]:
        count, (seen, wishes, goes_on) = len(self.problem.names), samples
        seen = standardise(constants, seen)
        ramp = np.arange(1, seen.shape[1] + 1, dtype=np.float32)

        def loss(layers: Any, memory: jax.Array, batch: jax.Array) -> Any:
            def observe(memory: jax.Array, one: jax.Array) -> Any:
                memory = _remember(layers, count, memory, one)
                return memory, memory[:, :count]

            memory, thetas = jax.lax.scan(observe, memory * goes_on[batch, :, None], seen[batch], unroll=5)
            errors = jnp.square(thetas - wishes[batch]).sum(axis=-1).mean(axis=1)
            return errors @ (ramp / ramp.sum()), (memory, errors[-1])

        def step(carried: Any, batch: jax.Array) -> Any:
            layers, optimiser, memory = carried
            (value, (memory, last)), slope = jax.value_and_grad(loss, has_aux=True)(layers, memory, batch)
            return (*self.descend(layers, optimiser, slope), memory), {"loss": value, "final squared error": last}

        memory = jnp.zeros((self.settings.batch, count + self.settings.memory))
        order = jnp.arange(self.steps_in_round) % self._batches
        (layers, optimiser, _), metrics = jax.lax.scan(step, (layers, optimiser, memory), order)
        return layers, optimiser, jax.tree.map(jnp.mean, metrics)
