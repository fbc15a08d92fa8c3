"""The recurrent rule: a small network with a memory, trained through whole episodes of a varied population.

It reads the state, the push, the features' gains and slopes, its estimate θ and a memory h, and gives (d, f, z, n):

    θ ← θ + d − σ(f)⊙θ        h ← h + σ(z)⊙(tanh n − h)

The loss is a smoothed ‖θ − θ*‖, with θ* at a fixed length. Its square would let the people whom no rule can
understand drown out the rest.
"""

from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np

from tutee.arrays import Array
from tutee.contracts import Job
from tutee.corrections import humans
from tutee.corrections.fitting import RuleTrainer, Samples, TrainedRule, standardise
from tutee.corrections.population import Population
from tutee.corrections.prior import direction
from tutee.corrections.problem import Problem, places, slopes
from tutee.corrections.rules import RuleMethod, problem_of
from tutee.policy import adam, forward, orthogonal_layers
from tutee.policy.dense import Layers
from tutee.policy.product import FOR_LOSSES
from tutee.settings import setting

STINT = 10
"""A few people stay for so many episodes on end, so that the rule is sound long after its fifth correction."""
STAYING = 1 / 16
LONGEST_EPISODE = 20
"""Corrections that the gradient flows through."""
SMOOTHING = 0.03
"""Below this squared error, the loss is in effect the square."""


def _remember(layers: Layers, count: int, memory: jax.Array, seen: jax.Array) -> jax.Array:
    """The next memory, whose first ``count`` numbers are the estimate."""
    outputs = forward(layers, jnp.concatenate([seen, memory], axis=-1), "relu", FOR_LOSSES)
    gate, proposed = jax.nn.sigmoid(outputs[..., : memory.shape[-1]]), outputs[..., memory.shape[-1] :]
    proposed = jnp.where(np.arange(memory.shape[-1]) < count, proposed, gate * jnp.tanh(proposed))
    return jnp.asarray(jnp.clip((1 - gate) * memory + proposed, -2.0, 2.0))


class RecurrentRule(TrainedRule):
    name = "recurrent"

    @staticmethod
    def inputs(problem: Problem, state: jax.Array, action: jax.Array) -> jax.Array:
        slope = slopes(lambda push: problem.gains(state, push * problem.limit), jnp.zeros_like(action))
        overlaps = (slope[:, None] * slope).sum(axis=-1)[np.triu_indices(len(slope))]
        parts = [problem.seen(state, action), problem.gains(state, action), slope, slope * action, overlaps]
        return jnp.concatenate([part.ravel() for part in parts])

    def memory(self, problem: Problem) -> Array:
        return np.zeros(len(self.layers[-1].bias) // 2, np.float32)

    def step(self, problem: Problem, theta: Any, memory: Any, state: jax.Array, action: jax.Array) -> tuple[Any, Any]:
        inputs, count = standardise(self.arrays, self.inputs(problem, state, action)), len(problem.names)
        memory = _remember(self.layers, count, memory, inputs)
        return problem.prior.length * memory[:count], memory


class Recurrent(RuleMethod):
    """A rule that weighs each push by what the earlier ones showed of the person."""

    steps: int = setting(3000, "gradient steps, rounded up to whole rounds", low=1)
    batch: int = setting(256, "episodes in each step", low=1, high=4096)
    reuse: int = setting(6, "how often each simulated episode is used", low=1, high=100)
    learning_rate: float = setting(0.01, "Adam's first rate, which falls linearly to zero", above=0)
    hidden: tuple[int, ...] = setting((64, 64), "widths of the hidden layers", low=1, high=4096)
    memory: int = setting(14, "numbers remembered beside θ", low=0, high=1024)
    population: Literal["broad", "matched"] = setting(
        "broad", "train on many kinds of people, or only on those with the task's noise, bias and style"
    )
    off_prior: float = setting(0.5, "share of people whose wish is uniform, not from the prior", low=0, high=1)
    changing: float = setting(0.02, "share who change their mind within an episode", low=0, high=1)
    varied: float = setting(0.2, "share who are teaching or softmax humans, not greedy ones", low=0, high=1)
    sparing: float = setting(0.0, "share who spare effort, and leave some axes alone", low=0, high=1)
    fallible: float = setting(0.4, "share who plan ahead, make mistakes and keep silent", low=0, high=1)

    def trainer(self, job: Job) -> "RecurrentTrainer":
        return RecurrentTrainer(self, job)


class RecurrentTrainer(RuleTrainer):
    def __init__(self, settings: Recurrent, job: Job):
        self.settings, self._length = settings, min(problem_of(job).task.corrections, LONGEST_EPISODE)
        shares = settings.off_prior, settings.changing, settings.varied, settings.sparing, settings.fallible
        self._population = Population(settings.population == "matched", *shares)
        super().__init__(job, RecurrentRule, settings.steps, 2 * STINT, settings.reuse)

    def samples(self, rng: np.random.Generator) -> Samples:
        """Arrays of (batches, corrections, lanes, ·). The targets are wishes, pushes made, and lanes that go on."""
        problem, length, lanes = self.problem, self._length, self.settings.batch
        count = self.steps_in_round * lanes
        batch, lane = np.divmod(np.arange(count), lanes)
        stays = lane < int(STAYING * lanes)
        served = stays * (batch % STINT)
        who = np.arange(count) - served * lanes
        people, habits = jax.tree.map(lambda trait: trait[who], self._population.people(problem, rng, count))
        minds = self._population.wishes(problem, rng, length * np.where(stays, STINT, 1))
        first, later, change = (part[who, None] for part in minds)
        has_changed = length * served[:, None] + np.arange(length) >= change
        wishes = np.where(has_changed[..., None], later, first).astype(np.float32)
        starts = np.where(lane[:, None] % 2, *places(problem, rng, count))
        states, actions = humans.correct(problem, people, habits, starts, wishes, rng)
        inputs, _ = self.read(states[:, :-1], actions)

        def batched(rows: Array) -> Array:
            return np.ascontiguousarray(rows.reshape(-1, lanes, *rows.shape[1:]).swapaxes(1, 2))

        pushed, goes_on = np.asarray(actions.any(axis=2, keepdims=True)), (served > 0).reshape(-1, lanes, 1)
        return Samples(batched(inputs), (batched(direction(wishes)), batched(pushed), goes_on))

    def begin(self, rng: np.random.Generator, inputs: int) -> tuple[Layers, dict[str, Array]]:
        width = len(self.problem.names) + self.settings.memory
        return orthogonal_layers(rng, [inputs + width, *self.settings.hidden, 2 * width], 0.1), {}

    def learning_rate(self, progress: float) -> float:
        return self.settings.learning_rate * (1 - progress)

    def round(self, network: adam.Adam, constants: Any, samples: Samples, learning_rate: Any) -> tuple[adam.Adam, Any]:
        count = len(self.problem.names)
        # Later corrections count for more.
        emphasis = np.arange(1, self._length + 1, dtype=np.float32) ** 2

        def loss(layers: Layers, memory: jax.Array, inputs: jax.Array, wishes: jax.Array, pushed: jax.Array) -> Any:
            def observe(memory: jax.Array, moment: tuple[jax.Array, jax.Array]) -> Any:
                # A learner ignores a correction of zero, so training does too.
                memory = jnp.where(moment[1], _remember(layers, count, memory, moment[0]), memory)
                return memory, memory[:, :count]

            memory, thetas = jax.lax.scan(observe, memory, (inputs, pushed))
            errors = jnp.sqrt(jnp.square(thetas - wishes).sum(axis=-1) + SMOOTHING) - SMOOTHING**0.5
            return errors.mean(axis=1) @ (emphasis / emphasis.sum()), memory

        def step(carried: Any, batch: Samples) -> Any:
            (network, memory), (wishes, pushed, goes_on) = carried, batch.targets
            inputs = standardise(constants, batch.inputs)
            (value, memory), slope = jax.value_and_grad(loss, has_aux=True)(
                network.weights, memory * goes_on, inputs, wishes, pushed
            )
            return (adam.descend(network, slope, learning_rate, norm=1.0), memory), value

        memory = jnp.zeros((self.settings.batch, count + self.settings.memory))
        (network, _), losses = jax.lax.scan(step, (network, memory), samples)
        return network, {"loss": losses.mean()}
