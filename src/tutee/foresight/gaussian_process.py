"""Dynamics learned from transitions: a Gaussian process for each component of the state's change.

A rollout asks for thousands of predictive variances, so the posterior is kept on a fixed number of inducing
points. Its cost and its shapes then do not grow with the data, and refitting compiles nothing.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tutee.arrays import Array
from tutee.errors import InputError
from tutee.foresight.problem import Dynamics
from tutee.foresight.sigma import as_distribution
from tutee.foresight.transitions import Transitions

Features = Callable[[Any, Any, Any], Any]
"""From a state, an action and the time to the vector that the dynamics depend on."""

MOST_FOR_LIKELIHOOD = 200
"""Transitions from which the kernel's scales are chosen. The posterior uses all."""


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class GaussianProcess:
    """A model, ``(x, u, t) → (mean, variances)``, and a pytree. The variance includes the noise.

    The kernel is a squared exponential with a length for each feature, plus a linear term.
    """

    arrays: dict[str, Any] = dataclasses.field(repr=False)
    features: Features | None = dataclasses.field(default=None, metadata={"static": True})
    prior: Dynamics | None = dataclasses.field(default=None, metadata={"static": True})

    @classmethod
    def fit(
        cls,
        transitions: Transitions,
        features: Features | None = None,
        prior: Dynamics | None = None,
        capacity: int = 48,
    ) -> "GaussianProcess":
        """Fit by marginal likelihood.

        Args:
            features: by default the state and the action. Give an angle as its sine and cosine.
            prior: a model whose mean is corrected; by default the next state is the present one.
            capacity: inducing points. With at least as many as transitions, the regression is exact.
        """
        data = Transitions(*transitions).checked()
        if len(data.states) < 5 or not 1 <= capacity <= 2000:
            raise InputError(
                f"A fit needs 5 transitions and a capacity of 1 to 2,000, not {len(data.states)} and {capacity}."
            )
        with jax.enable_x64(True):
            described = jax.vmap(cls({}, features, prior)._describe)(data.states, data.actions, data.times)
            inputs, expected = map(np.asarray, described)
        if not np.isfinite(inputs).all() or not np.isfinite(expected).all():
            raise InputError("The features or the prior are not finite at some of the transitions.")
        targets, origin = data.next_states - expected, inputs.mean(0)
        scale = np.where(inputs.std(0) > 1e-9 * (1 + np.abs(origin)), inputs.std(0), 1.0)
        sizes = np.maximum(np.sqrt(np.mean(targets**2, 0)), 1e-9)
        fits = [_fit_one((inputs - origin) / scale, column, capacity) for column in (targets / sizes).T]
        stacked = {name: np.stack([one[name] for one in fits]) for name in fits[0]}
        return cls(stacked | {"origin": origin, "scale": scale, "size": sizes}, features, prior)

    def __call__(self, state: Any, action: Any, time: Any = 0.0) -> tuple[jax.Array, jax.Array]:
        inputs, expected = self._describe(jnp.asarray(state), jnp.atleast_1d(jnp.asarray(action)), time)
        held = {name: jnp.asarray(array, expected.dtype) for name, array in self.arrays.items()}
        if inputs.shape != held["origin"].shape or expected.shape != held["size"].shape:
            raise InputError(
                f"The Gaussian process was fitted to {held['size'].size} states and {held['origin'].size} features, "
                f"but is given {expected.size} and {inputs.size}."
            )
        inputs = (inputs - held["origin"]) / held["scale"]
        distances = sum(
            (inputs[index] / held["lengths"][:, index, None] - held["centres"][:, index]) ** 2
            for index in range(len(inputs))
        )
        linear = jnp.tile(jnp.append(inputs, 1), (len(expected), 1))
        basis = jnp.concatenate([jnp.exp(-distances / 2), linear], axis=1)
        explained = (held["gains"] * jnp.einsum("oij,oj->oi", held["directions"], basis) ** 2).sum(1)
        variance = jnp.maximum(held["signal"] - explained, 0) + held["noise"]
        return expected + held["size"] * (held["weights"] * basis).sum(1), held["size"] ** 2 * variance

    def _describe(self, state: jax.Array, action: jax.Array, time: Any) -> tuple[jax.Array, jax.Array]:
        """The features, and the next state before any learning."""
        state = state.astype(jnp.result_type(state, float))
        inputs = (
            jnp.ravel(jnp.asarray(self.features(state, action, time))) if self.features else jnp.append(state, action)
        )
        return inputs, as_distribution(
            self.prior(state, action, time), state, "The prior"
        ).mean if self.prior else state


def negative_log_likelihood(logs: Array, inputs: Array, targets: Array) -> tuple[float, Array]:
    """The value and gradient, in the logarithms of the lengths and of the signal, linear and noise variances."""
    from scipy.linalg import cho_factor, cho_solve

    scaled, (signal, slope, noise) = inputs / np.exp(logs[:-3]), np.exp(logs[-3:])
    norms, identity = (scaled**2).sum(1), np.eye(len(inputs))
    smooth = signal * np.exp(scaled @ scaled.T - norms[:, None] / 2 - norms / 2)
    linear = slope * (inputs @ inputs.T + 1)
    factor = cho_factor(smooth + linear + noise * identity, lower=True)
    inverse = cho_solve(factor, identity)
    solved = inverse @ targets
    pull = (inverse - np.outer(solved, solved)) / 2
    weighted = pull * smooth
    by_length = 2 * (weighted.sum(1) @ scaled**2 - (scaled * (weighted @ scaled)).sum(0))
    gradient = np.append(by_length, [weighted.sum(), (pull * linear).sum(), noise * np.trace(pull)])
    return float(targets @ solved / 2 + np.log(np.diag(factor[0])).sum()), gradient


def _fit_one(inputs: Array, targets: Array, capacity: int) -> dict[str, Array]:
    """One output, with inputs and targets of unit scale."""
    from scipy.linalg import solve_triangular
    from scipy.optimize import minimize

    size = inputs.shape[1]
    sample = np.random.default_rng(0).permutation(len(inputs))[:MOST_FOR_LIKELIHOOD]
    limits = np.log([(0.1, 100.0)] * size + [(1e-6, 100.0), (1e-6, 100.0), (1e-6, 2.0)])
    first, given = np.log([2.0] * size + [0.5, 0.1, 0.01]), (inputs[sample], targets[sample])
    search: Any = {"method": "L-BFGS-B", "jac": True, "bounds": limits, "options": {"maxiter": 40}}
    logs = minimize(negative_log_likelihood, first, given, **search).x
    lengths, (signal, slope, noise) = np.exp(logs[:-3]), np.exp(logs[-3:])

    chosen, factor = _inducing(inputs / lengths, capacity)
    count, linear = len(chosen), np.column_stack([inputs, np.ones(len(inputs))])
    design = np.column_stack([signal**0.5 * factor, slope**0.5 * linear])
    # What the inducing points leave unexplained of a transition counts as its noise (the FITC approximation).
    precision = 1 / (noise + signal * np.maximum(1 - (factor**2).sum(1), 0))
    posterior = np.linalg.inv(np.eye(design.shape[1]) + design.T @ (precision[:, None] * design))
    # This takes the kernel's values at the centres, and the inputs, to the design's columns.
    whiten = np.zeros((design.shape[1], capacity + size + 1))
    whiten[:count, :count] = signal**0.5 * solve_triangular(factor[chosen], np.eye(count), lower=True)
    whiten[count:, capacity:] = slope**0.5 * np.eye(size + 1)
    gains, axes = np.linalg.eigh(np.diag(np.arange(design.shape[1]) < count) - posterior)
    unused = (0, capacity - count)
    return {
        "lengths": lengths,
        "centres": np.pad((inputs / lengths)[chosen].T, ((0, 0), unused)),
        "weights": whiten.T @ (posterior @ (design.T @ (precision * targets))),
        "directions": np.pad(axes.T @ whiten, (unused, (0, 0))),
        "gains": np.pad(gains, unused),
        "signal": signal,
        "slope": slope,
        "noise": noise,
    }


def _inducing(scaled: Array, capacity: int) -> tuple[list[int], Array]:
    """Pivoted Cholesky of the kernel: each time, the input that those before it explain least."""
    factor, left = np.zeros((len(scaled), capacity)), np.ones(len(scaled))
    chosen: list[int] = []
    while len(chosen) < capacity and left.max() > 1e-8:
        best, known = int(left.argmax()), factor[:, : len(chosen)]
        column = (np.exp(-((scaled - scaled[best]) ** 2).sum(1) / 2) - known @ known[best]) / np.sqrt(left[best])
        factor[:, len(chosen)], left = column, left - column**2
        chosen.append(best)
    return chosen, factor[:, : len(chosen)]
