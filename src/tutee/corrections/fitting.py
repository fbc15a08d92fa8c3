"""What the trained rules share: standardised inputs, and a trainer that runs compiled rounds of gradient steps."""

import functools
from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from tutee.arrays import Array
from tutee.contracts import Job, Model, Progress, Trainer
from tutee.corrections.problem import Problem, compiled, in_chunks, stream
from tutee.corrections.rules import Rule, problem_of
from tutee.errors import InputError
from tutee.policy import Moments, Normaliser, adam, xla
from tutee.policy.dense import Layers
from tutee.policy.weights import named, nested

FURTHEST = 8.0
"""Inputs are clipped at so many deviations, which bounds every network's output."""
KEPT = 200_000_000
"""Bytes of simulated corrections that are held for reuse."""


class TrainedRule(Rule):
    """A rule whose arrays are a network's layers, and the centre and spread of its inputs."""

    @staticmethod
    def inputs(problem: Problem, state: jax.Array, action: jax.Array) -> jax.Array:
        """What the network is told of one correction. It begins with the state and the push."""
        return problem.seen(state, action)

    @property
    def layers(self) -> Layers:
        layers: Layers = nested("layer", self.arrays)
        return layers

    def strangeness(self, problem: Problem, state: jax.Array, action: jax.Array) -> jax.Array:
        seen = problem.seen(state, action)
        return jnp.abs((seen - self.arrays["centre"][: len(seen)]) / self.arrays["spread"][: len(seen)]).max()


def standardise(arrays: Mapping[str, Any], inputs: jax.Array) -> jax.Array:
    return jnp.asarray(Normaliser(arrays["centre"], 1 / arrays["spread"])(inputs, jnp, FURTHEST))


@compiled
def _read(problem: Problem, rule: TrainedRule, states: Array, actions: Array) -> Any:
    def one(state: jax.Array, action: jax.Array) -> tuple[jax.Array, jax.Array]:
        return rule.inputs(problem, state, action), problem.gradient(state, action)

    return jnp.vectorize(one, signature="(s),(a)->(i),(f)")(states, actions)


class Samples(NamedTuple):
    """The data of one round, with a batch to a row: the network's inputs, and whatever else the loss needs."""

    inputs: Any
    targets: Any


class Fit(NamedTuple):
    network: adam.Adam
    constants: dict[str, Array]
    done: int


class RuleTrainer(Trainer[Fit]):
    """Each round's simulated corrections follow from the seed, so the state holds no data."""

    def __init__(self, job: Job, kind: type[TrainedRule], steps: int, steps_in_round: int, reuse: int = 1):
        self.job, self.problem, self.kind, self._reuse = job, problem_of(job), kind, reuse
        self.steps_in_round, rounds = steps_in_round, -(-steps // steps_in_round)
        self.total, self._round = rounds * steps_in_round, xla.jit(self.round)
        first = self._draw(0)
        self._scales = _scales(first.inputs)
        # A stretch of rounds is gone through `reuse` times, and then replaced by the next.
        self._stretch = 1 if reuse == 1 else max(1, min(-(-rounds // reuse), KEPT // first.inputs.nbytes))
        self._samples = functools.lru_cache(self._stretch)(lambda number: self._draw(number) if number else first)

    @abstractmethod
    def samples(self, rng: np.random.Generator) -> Samples:
        """The data of one round."""

    @abstractmethod
    def begin(self, rng: np.random.Generator, inputs: int) -> tuple[Layers, dict[str, Array]]:
        """A new network for so many inputs, and the rule's other numbers."""

    @abstractmethod
    def learning_rate(self, progress: float) -> float:
        """When that share of the steps is done."""

    @abstractmethod
    def round(self, network: adam.Adam, constants: Any, samples: Samples, learning_rate: Any) -> tuple[adam.Adam, Any]:
        """The network after a step on each batch, and the metrics."""

    def init(self) -> Fit:
        scales = self._scales
        layers, constants = self.begin(stream(self.job.seed, "weights"), len(scales["centre"]))
        if self.job.start is not None:
            # Another kind of run has no rule.
            earlier: Any = getattr(self.job.start, "rule", None)
            if type(earlier) is not self.kind or _shapes(earlier.layers) != _shapes(layers):
                raise InputError(f"The run to start from must hold a {self.kind.name} rule with the same layers.")
            layers, scales = jax.device_get((earlier.layers, {name: earlier.arrays[name] for name in scales}))
        return Fit(adam.start(layers), constants | scales, 0)

    def step(self, state: Fit) -> tuple[Fit, Progress]:
        passes, place = divmod(state.done // self.steps_in_round, self._stretch)
        samples = self._samples(passes // self._reuse * self._stretch + place)
        learning_rate = self.learning_rate(state.done / self.total)
        network, metrics = self._round(state.network, state.constants, samples, learning_rate)
        done = state.done + self.steps_in_round
        return Fit(network, state.constants, done), Progress(done, jax.device_get(metrics))

    def model(self, state: Fit) -> Model:
        return self.kind(named("layer", state.network.weights) | state.constants).to_model(self.problem)

    def read(self, states: Array, actions: Array) -> tuple[Array, Array]:
        """The network's inputs and g, for corrections along any leading axes."""
        inputs, gradients = in_chunks(functools.partial(_read, self.problem, self.kind()), states, actions)
        if not (np.isfinite(inputs).all() and np.isfinite(gradients).all()):
            raise InputError(
                "A feature is not finite in some state that training visits. Check features, dynamics and anywhere: "
                "pushes can lead outside the region where they are defined."
            )
        return inputs, gradients

    def _draw(self, number: int) -> Samples:
        return jax.device_put(self.samples(stream(self.job.seed, f"round {number}")))  # type: ignore[no-any-return]


def _scales(inputs: Array) -> dict[str, Array]:
    _, centre, variance, *_ = Moments.empty(inputs.shape[-1:]).add(inputs.reshape(-1, inputs.shape[-1]))
    spread = np.sqrt(variance)
    # An input that never varied in training teaches nothing, and must not be magnified later.
    spread = np.where(spread > 1e-5 * np.abs(centre) + 1e-12, spread, 1e30)
    return {"centre": centre.astype(np.float32), "spread": spread.astype(np.float32)}


def _shapes(layers: Layers) -> list[tuple[int, ...]]:
    return [layer.weight.shape for layer in layers]
