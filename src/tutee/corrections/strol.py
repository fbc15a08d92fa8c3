"""StROL: a network ĝ, added to the hand-written rule, widens the set of pushes that bring θ nearer to θ*.

With e = θ* − θ, the Lyapunov function ‖e‖² falls exactly when ‖g̃‖² − 2e·g̃ < 0. That expression is the loss.
"""

import itertools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from tutee.contracts import Array, Job
from tutee.corrections import humans
from tutee.corrections.fitting import RuleTrainer, scales, standardise
from tutee.corrections.problem import Problem
from tutee.corrections.rules import Rule, RuleMethod
from tutee.policy import Layer, forward
from tutee.policy.policy import stored_layers
from tutee.settings import setting


def lyapunov(error: Any, change: Any) -> Any:
    """The change of ‖θ* − θ‖² when θ moves by ``change``. It is negative inside the basin of attraction."""
    return (change * (change - 2 * error)).sum(axis=-1)


def _term(problem: Problem, layers: Sequence[Layer], arrays: Any, seen: jax.Array) -> Any:
    inputs = jnp.where(arrays["raw"], seen, standardise(arrays, seen))
    return problem.prior.span * jnp.tanh(forward(layers, inputs, "relu", jnp))


class StrolRule(Rule):
    name = "strol"

    def change(self, problem: Problem, state: jax.Array, action: jax.Array) -> jax.Array:
        arrays, gradient = self.arrays, problem.gradient(state, action)
        term = _term(problem, stored_layers("layer", arrays), arrays, problem.seen(state, action))
        shrink = jnp.minimum(1.0, jnp.linalg.norm(gradient) / jnp.maximum(jnp.linalg.norm(term), 1e-12))
        return jnp.asarray(arrays["base"] * gradient + arrays["weight"] * jnp.where(arrays["cap"], shrink, 1.0) * term)


class EndToEndRule(StrolRule):
    name = "e2e"


class EndToEnd(RuleMethod):
    """ĝ alone, trained with StROL's loss."""

    steps: int = setting(500, "gradient steps", low=1)
    batch: int = setting(100, "fresh samples in each step", low=1, high=10_000)
    learning_rate: float = setting(1e-3, "Adam's first rate, which halves after each fifth of the steps", above=0)
    hidden: tuple[int, ...] = setting((256, 256, 128, 64), "widths of the hidden layers", low=1, high=4096)
    candidates: int = setting(100, "pushes among which the teaching human chooses", low=1, high=4000)
    standardise: bool = setting(True, "scale the network's inputs to unit deviation; the source does not")

    def mixture(self) -> tuple[type[Rule], float, float, bool]:
        """The rule, the weights of g and of ĝ, and whether ĝ is capped."""
        return EndToEndRule, 0.0, 1.0, False

    def trainer(self, job: Job) -> "StrolTrainer":
        return StrolTrainer(self, job)


class Strol(EndToEnd):
    """θ ← θ + g + λĝ(x, u)."""

    weight: float = setting(1.0, "λ, the weight of the learned term", low=0, high=1000)
    cap: bool = setting(False, "after training, keep the learned term no longer than g")

    def mixture(self) -> tuple[type[Rule], float, float, bool]:
        return StrolRule, 1.0, self.weight, self.cap


class StrolTrainer(RuleTrainer):
    def __init__(self, settings: EndToEnd, job: Job):
        rate = optax.exponential_decay(settings.learning_rate, max(settings.steps // 5, 1), 0.5, staircase=True)
        super().__init__(job, settings.mixture()[0], optax.adam(rate), settings.steps, 50)
        self.settings = settings

    def samples(self, key: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
        """A round's batches: what the network sees, g, and the error e."""
        problem, task, settings = self.problem, self.problem.task, self.settings
        person, prior = task.person(), problem.prior

        def sample(key: jax.Array, actions: jax.Array) -> Any:
            keys = jax.random.split(key, 4)
            state = problem.anywhere(keys[0])
            error = (prior.uniform if task.prior == "uniform" else prior.sample)(keys[1]) - task.any_guess(keys[2])
            scores = -lyapunov(error, jax.vmap(problem.gradient, (None, 0))(state, actions))
            slip = person.noise * jax.random.normal(keys[3], problem.limit.shape) + person.bias
            action = person.strength * humans.best(scores, actions) + problem.limit * slip
            return problem.seen(state, action), problem.gradient(state, action), error

        def batch(key: jax.Array) -> Any:
            keys = jax.random.split(key, settings.batch + 1)
            return jax.vmap(sample, (0, None))(keys[1:], humans.candidates(keys[0], problem.limit, settings.candidates))

        return jax.lax.map(batch, jax.random.split(key, self.steps_in_round))  # type: ignore[no-any-return]

    def begin(self, rng: np.random.Generator, samples: Any) -> tuple[tuple[Layer, ...], dict[str, Array]]:
        seen, gradient, _ = samples
        scales(gradient)  # refuses a feature that is not finite
        sizes = [seen.shape[-1], *self.settings.hidden, len(self.problem.names)]
        layers = tuple(
            Layer(*((rng.uniform(-1, 1, shape) / np.sqrt(inputs)).astype(np.float32) for shape in ((inputs, n), n)))
            for inputs, n in itertools.pairwise(sizes)
        )
        mixture = np.array(self.settings.mixture()[1:], np.float32)
        constants = scales(seen) | {"raw": np.array(not self.settings.standardise)}
        return layers, constants | dict(zip(("base", "weight", "cap"), mixture, strict=True))

    def round(self, layers: Any, optimiser: Any, constants: Any, samples: Any) -> tuple[Any, Any, Any]:
        def loss(layers: Any, seen: jax.Array, gradient: jax.Array, error: jax.Array) -> Any:
            change = constants["base"] * gradient + constants["weight"] * _term(self.problem, layers, constants, seen)
            growth = lyapunov(error, change)
            return growth.mean(), {"loss": growth.mean(), "share in the basin": (growth < 0).mean()}

        def step(carried: Any, batch: Any) -> Any:
            slope, metrics = jax.grad(loss, has_aux=True)(carried[0], *batch)
            return self.descend(carried[0], carried[1], slope), metrics

        (layers, optimiser), metrics = jax.lax.scan(step, (layers, optimiser), samples)
        return layers, optimiser, jax.tree.map(jnp.mean, metrics)
