"""What the trained rules share: standardised inputs, and a trainer that runs compiled rounds of gradient steps."""

import functools
from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from tutee.contracts import Array, Job, Model, Progress, Trainer, seed_stream
from tutee.corrections.problem import key_for
from tutee.corrections.rules import Rule, problem_of
from tutee.errors import InputError
from tutee.policy import Layer
from tutee.policy.policy import layer_arrays, stored_layers

FURTHEST = 8.0
"""Inputs are clipped at so many deviations, which bounds every network's output."""


def standardise(arrays: Mapping[str, Any], inputs: jax.Array) -> jax.Array:
    return jnp.clip((inputs - arrays["centre"]) / arrays["spread"], -FURTHEST, FURTHEST)


def scales(inputs: Any) -> dict[str, Array]:
    """The centre and spread of a sample of a network's inputs."""
    rows = np.asarray(inputs, np.float64).reshape(-1, inputs.shape[-1])
    if not np.isfinite(rows).all():
        raise InputError(
            "A feature is not finite in some state that training visits. Check features, dynamics and anywhere: "
            "pushes can lead outside the region where they are defined."
        )
    centre, spread = rows.mean(axis=0), rows.std(axis=0)
    # An input that never varied in training teaches nothing, and must not be magnified later.
    spread = np.where(spread > 1e-5 * np.abs(centre) + 1e-12, spread, 1e30)
    return {"centre": centre.astype(np.float32), "spread": spread.astype(np.float32)}


@functools.cache
def _plain_loops() -> dict[str, Any]:
    """XLA's library kernels are ten times slower than its own loops on a feature such as a norm of three numbers."""
    options = {"xla_cpu_experimental_ynn_fusion_type": ""}
    try:
        jax.jit(jnp.negative, compiler_options=options).lower(np.float32(0)).compile()
    except jax.errors.JaxRuntimeError:
        # The option is experimental, and another release of JAX may not know it.
        return {}
    return options


class Fit(NamedTuple):
    layers: tuple[Layer, ...]
    optimiser: Any
    constants: dict[str, Array]
    done: int


class RuleTrainer(Trainer[Fit]):
    """Each round draws fresh simulated corrections from its own key, so the state holds no data."""

    def __init__(self, job: Job, kind: type[Rule], optimiser: Any, steps: int, steps_in_round: int):
        self.job, self.problem, self.kind, self.optimiser = job, problem_of(job), kind, optimiser
        self.steps_in_round = min(steps_in_round, steps)
        self.total = -(-steps // self.steps_in_round) * self.steps_in_round
        self._samples, self._round = jax.jit(self.samples, compiler_options=_plain_loops()), jax.jit(self.round)

    @abstractmethod
    def samples(self, key: jax.Array) -> Any:
        """The data of one round."""

    @abstractmethod
    def begin(self, rng: np.random.Generator, samples: Any) -> tuple[tuple[Layer, ...], dict[str, Array]]:
        """A new network, and the rule's other numbers."""

    @abstractmethod
    def round(self, layers: Any, optimiser: Any, constants: Any, samples: Any) -> tuple[Any, Any, Any]:
        """The layers and the optimiser's state after one round, and its metrics."""

    def init(self) -> Fit:
        rng = np.random.default_rng(seed_stream(self.job.seed, "weights"))
        layers, constants = self.begin(rng, self._samples(key_for(self.job.seed, "scales")))
        if self.job.start is not None:
            earlier = getattr(self.job.start, "rule", None)
            inherited = stored_layers("layer", earlier.arrays) if type(earlier) is self.kind else ()
            if earlier is None or [one.weight.shape for one in inherited] != [one.weight.shape for one in layers]:
                raise InputError(f"The run to start from must hold a {self.kind.name} rule with the same layers.")
            layers = inherited
            constants |= {name: np.asarray(earlier.arrays[name]) for name in ("centre", "spread")}
        return Fit(jax.device_put(layers), jax.jit(self.optimiser.init)(layers), constants, 0)

    def step(self, state: Fit) -> tuple[Fit, Progress]:
        samples = self._samples(key_for(self.job.seed, f"round {state.done}"))
        layers, optimiser, metrics = self._round(state.layers, state.optimiser, state.constants, samples)
        done = state.done + self.steps_in_round
        return Fit(layers, optimiser, state.constants, done), Progress(done, jax.device_get(metrics))

    def descend(self, layers: Any, optimiser: Any, slope: Any) -> tuple[Any, Any]:
        changes, optimiser = self.optimiser.update(slope, optimiser, layers)
        return jax.tree.map(jnp.add, layers, changes), optimiser

    def model(self, state: Fit) -> Model:
        return self.kind(layer_arrays("layer", state.layers) | state.constants).to_model(self.problem)
