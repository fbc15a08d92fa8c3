"""The mathematics of PPO (Schulman et al., 2017): advantages, the two losses and their optimisation."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from tutee.policy import Layer, adam, forward
from tutee.policy.product import product

EPSILON = 1e-5
"""Adam's, as in the source."""
OVERSHOOT = 0.1
"""The cost of a mean beyond the action limits. Out there all actions clip alike, and nothing else brings it back."""


class ActorWeights(NamedTuple):
    """The network of means (or logits), and the state-independent log deviation of each action."""

    layers: tuple[Layer, ...]
    log_deviation: Any

    def outputs(self, inputs: Any, xp: Any) -> Any:
        return forward(self.layers, inputs, "tanh", xp, product if xp is jnp else xp.matmul)


class Rates(NamedTuple):
    """The numbers of an update. They are traced, so changing one compiles nothing."""

    learning_rate: float
    discount: float
    trace_decay: float
    clip: float
    entropy: float
    gradient_norm: float


class Batch(NamedTuple):
    """A rollout's rows, with standardised observations. Rows that hold no transition have weight 0."""

    inputs: Any
    action: Any
    weight: Any
    advantage: Any
    target: Any


def value(critic: tuple[Layer, ...], inputs: Any) -> Any:
    return forward(critic, inputs, "tanh", jnp, product)[..., 0]


def advantages(errors: Any, continues: Any, decay: Any) -> Any:
    """Generalised advantages, time-major: A = δ + γλ · continues · A′."""

    def earlier(later: Any, step: Any) -> Any:
        advantage = step[0] + decay * step[1] * later
        return advantage, advantage

    return jax.lax.scan(earlier, jnp.zeros_like(errors[0]), (errors, continues), reverse=True)[1]


@jax.jit
def prepare(critic: tuple[Layer, ...], normaliser: Any, rollout: Any, rates: Rates) -> Batch:
    """δ = r + γ(1 − terminated) V(final) − V(observation). Truncation bootstraps; both endings cut the trace."""
    inputs = normaliser(rollout.observation, jnp)
    now, later = value(critic, inputs), value(critic, normaliser(rollout.final, jnp))
    errors = jnp.where(rollout.valid, rollout.reward + rates.discount * ~rollout.terminated * later - now, 0.0)
    continues = rollout.valid & ~rollout.terminated & ~rollout.truncated
    advantage = advantages(errors, continues, rates.discount * rates.trace_decay)
    batch = Batch(inputs, rollout.action, rollout.valid.astype(jnp.float32), advantage, advantage + now)
    return Batch(*(field.reshape(-1, *field.shape[2:]) for field in batch))


def likelihood(actor: ActorWeights, inputs: Any, action: Any) -> tuple[Any, Any, Any]:
    """Each action's log-probability and the entropy, both up to a constant; and the means' squared overshoot."""
    outputs = actor.outputs(inputs, jnp)
    if jnp.issubdtype(action.dtype, jnp.integer):
        logs = jax.nn.log_softmax(outputs)
        return jnp.take_along_axis(logs, action[:, None], axis=1)[:, 0], -(jnp.exp(logs) * logs).sum(axis=1), 0.0
    entropy, overshoot = actor.log_deviation.sum(), jnp.square(outputs - jnp.clip(outputs, -1, 1)).sum(axis=1)
    return jnp.square(action - outputs) @ (-0.5 * jnp.exp(-2 * actor.log_deviation)) - entropy, entropy, overshoot


@jax.jit
def improve_actor(actor: adam.Adam, batch: Batch, order: Any, rates: Rates) -> tuple[adam.Adam, Any]:
    """Descend the clipped surrogate over the minibatches in ``order``. Also gives the mean KL divergence."""
    before = likelihood(actor.weights, batch.inputs, batch.action)[0]

    def loss(weights: ActorWeights, rows: Any) -> tuple[Any, Any]:
        share, advantage = _shares(batch.weight[rows]), batch.advantage[rows]
        advantage = advantage - share @ advantage
        advantage = advantage / (jnp.sqrt(share @ advantage**2) + 1e-8)
        inputs = jax.tree.map(lambda part: part[rows], batch.inputs)
        now, entropy, overshoot = likelihood(weights, inputs, batch.action[rows])
        # Bounded, because an overflowed ratio times a zero gradient is NaN.
        change = jnp.clip(now - before[rows], -20.0, 20.0)
        ratio = jnp.exp(change)
        gain = jnp.minimum(ratio * advantage, jnp.clip(ratio, 1 - rates.clip, 1 + rates.clip) * advantage)
        return -share @ (gain + rates.entropy * entropy - OVERSHOOT * overshoot), share @ (ratio - 1 - change)

    return adam.minimise(loss, actor, order, rates.learning_rate, rates.gradient_norm, eps=EPSILON)


@jax.jit
def improve_critic(critic: adam.Adam, batch: Batch, order: Any, rates: Rates) -> tuple[adam.Adam, Any]:
    """Descend half the squared error of the values. Also gives its mean."""

    def loss(weights: tuple[Layer, ...], rows: Any) -> tuple[Any, Any]:
        error = 0.5 * _shares(batch.weight[rows]) @ (value(weights, batch.inputs[rows]) - batch.target[rows]) ** 2
        return error, error

    return adam.minimise(loss, critic, order, rates.learning_rate, rates.gradient_norm, eps=EPSILON)


def _shares(weight: Any) -> Any:
    return weight / jnp.maximum(weight.sum(), 1.0)
