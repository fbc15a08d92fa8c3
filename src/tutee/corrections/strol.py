"""StROL: a network ĝ, added to the hand-written rule, widens the set of pushes that bring θ nearer to θ*.

With e = θ* − θ, the Lyapunov function ‖e‖² falls exactly when ‖g̃‖² − 2e·g̃ < 0. That expression is the loss.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tutee.arrays import Array
from tutee.contracts import Job
from tutee.corrections import humans
from tutee.corrections.fitting import RuleTrainer, Samples, TrainedRule, standardise
from tutee.corrections.problem import Problem, compiled, in_chunks, places
from tutee.corrections.rules import RuleMethod
from tutee.policy import Layer, adam, forward, uniform_layers
from tutee.policy.dense import Layers
from tutee.policy.product import FOR_LOSSES
from tutee.settings import setting


def lyapunov(error: Any, change: Any) -> Any:
    """The change of ‖θ* − θ‖² when θ moves by ``change``. It is negative inside the basin of attraction."""
    return (change * (change - 2 * error)).sum(axis=-1)


def _term(problem: Problem, layers: Layers, arrays: Any, seen: jax.Array) -> Any:
    inputs = jnp.where(arrays["raw"], seen, standardise(arrays, seen))
    return problem.prior.span * jnp.tanh(forward(layers, inputs, "relu", FOR_LOSSES))


class StrolRule(TrainedRule):
    name = "strol"

    def change(self, problem: Problem, state: jax.Array, action: jax.Array) -> jax.Array:
        arrays, gradient = self.arrays, problem.gradient(state, action)
        term = _term(problem, self.layers, arrays, problem.seen(state, action))
        shrink = jnp.minimum(1.0, jnp.linalg.norm(gradient) / jnp.maximum(jnp.linalg.norm(term), 1e-12))
        return jnp.asarray(arrays["base"] * gradient + arrays["weight"] * jnp.where(arrays["cap"], shrink, 1.0) * term)


class EndToEndRule(StrolRule):
    name = "e2e"


class EndToEnd(RuleMethod):
    """ĝ alone, trained with StROL's loss."""

    steps: int = setting(500, "gradient steps, rounded up to whole rounds", low=1)
    batch: int = setting(100, "fresh samples in each step", low=1, high=10_000)
    learning_rate: float = setting(1e-3, "Adam's first rate, which halves after each fifth of the steps", above=0)
    hidden: tuple[int, ...] = setting((256, 256, 128, 64), "widths of the hidden layers", low=1, high=4096)
    candidates: int = setting(100, "pushes among which the teaching human chooses", low=1, high=4000)
    standardise: bool = setting(True, "scale the network's inputs to unit deviation; the source does not")

    def mixture(self) -> tuple[type[StrolRule], float, float, bool]:
        """The rule, the weights of g and of ĝ, and whether ĝ is capped."""
        return EndToEndRule, 0.0, 1.0, False

    def trainer(self, job: Job) -> "StrolTrainer":
        return StrolTrainer(self, job)


class Strol(EndToEnd):
    """θ ← θ + g + λĝ(x, u)."""

    weight: float = setting(1.0, "λ, the weight of the learned term", low=0, high=1000)
    cap: bool = setting(False, "after training, keep the learned term no longer than g")

    def mixture(self) -> tuple[type[StrolRule], float, float, bool]:
        return StrolRule, 1.0, self.weight, self.cap


@compiled
def _taught(problem: Problem, menu: Any, shifts: Array, states: Array, errors: Array) -> jax.Array:
    """In each state, the push that makes the gradient rule shrink the error most."""

    def choose(row: Any) -> jax.Array:
        shift, state, error = row
        own = humans.shifted(menu, shift, problem.limit)
        return humans.best(-lyapunov(error, jax.vmap(problem.gradient, (None, 0))(state, own)), own)

    return jax.lax.map(choose, (shifts, states, errors), batch_size=humans.together(problem, len(menu)))  # type: ignore[no-any-return]


class StrolTrainer(RuleTrainer):
    def __init__(self, settings: EndToEnd, job: Job):
        self.settings = settings
        super().__init__(job, settings.mixture()[0], settings.steps, min(settings.steps, 50))

    def samples(self, rng: np.random.Generator) -> Samples:
        """Arrays of (batches, rows, ·). The targets are g and the error e."""
        problem, task, count = self.problem, self.problem.task, self.steps_in_round * self.settings.batch
        person, states = task.person(), places(problem, rng, count)[1]
        wishes = (problem.prior.uniform if task.prior == "uniform" else problem.prior.sample)(rng, count)
        errors = wishes - task.any_guesses(rng, count)

        def taught(*rows: Array) -> jax.Array:
            menu = humans.draw_menu(rng, problem.limit, self.settings.candidates)
            return _taught(problem, menu, humans.draw_shifts(rng, problem.limit), *rows)

        intended = in_chunks(taught, states, errors)
        actions = person.strength * intended + problem.limit * rng.normal(person.bias, person.noise, intended.shape)
        inputs, gradients = self.read(states, actions)
        samples = Samples(inputs, (gradients, errors.astype(np.float32)))
        return jax.tree.map(lambda rows: rows.reshape(self.steps_in_round, -1, rows.shape[1]), samples)  # type: ignore[no-any-return]

    def begin(self, rng: np.random.Generator, inputs: int) -> tuple[Layers, dict[str, Array]]:
        _, base, weight, cap = self.settings.mixture()
        constants = {"base": base, "weight": weight, "cap": cap, "raw": not self.settings.standardise}
        layers = uniform_layers(rng, [inputs, *self.settings.hidden, len(self.problem.names)])
        # The source's biases start as its weights do. From zero, raw inputs leave twice the regret.
        layers = tuple(Layer(w, rng.uniform(-1, 1, len(b)).astype(np.float32) / len(w) ** 0.5) for w, b in layers)
        return layers, {name: np.array(value, np.float32) for name, value in constants.items()}

    def learning_rate(self, progress: float) -> float:
        return self.settings.learning_rate / 2.0 ** int(5 * progress)

    def round(self, network: adam.Adam, constants: Any, samples: Samples, learning_rate: Any) -> tuple[adam.Adam, Any]:
        def loss(layers: Layers, batch: Samples) -> Any:
            seen, (gradient, error) = batch
            change = constants["base"] * gradient + constants["weight"] * _term(self.problem, layers, constants, seen)
            growth = lyapunov(error, change)
            return growth.mean(), {"loss": growth.mean(), "share in the basin": (growth < 0).mean()}

        return adam.minimise(loss, network, samples, learning_rate)
