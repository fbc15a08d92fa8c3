"""The constrained update: keep the constraints that hold, restore those that don't, and otherwise lower the cost."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from tutee.settings import Settings, setting

Objective = Callable[[jax.Array], tuple[jax.Array, jax.Array]]
"""From parameters to their cost and a vector of margins, each of which must be at least 0."""

MOST_FORWARD = 16
"""Parameters. With more, the margins are merged into one row, so that two backward passes are enough."""
SWEEPS, LARGEST_MULTIPLIER, ATTEMPTS, SHRINK = 30, 10.0, 6, 0.3
RADIUS, CUSHION = 10.0, 0.05
"""In learning rates: the longest step, and how far inside its constraints a step aims."""


class Tuning(Settings):
    """How a policy's parameters are retuned."""

    learning_rate: float = setting(0.1, "step size, in parameters or the logarithms of positive ones", above=0)
    updates: int = setting(5, "updates before each action", low=1, high=10_000)
    warm_up: int = setting(40, "updates before the first action, and for each challenger", low=1, high=100_000)
    clearance: float = setting(0.0, "the margin that every constraint must keep, in its own units", low=0)
    tighten: bool = setting(True, "audit the prediction once a horizon, and tighten constraints by what it missed")
    line_search: bool = setting(True, "shorten each step until it is feasible and no costlier")
    tolerance: float = setting(0.0, "how much the line search lets a step raise the cost", low=0)
    challenge_above: float | None = setting(
        None, "while the predicted cost is above this, or infeasible, try fresh random parameters too"
    )
    deadline: float | None = setting(
        None, "seconds within which each call acts, while tuning goes on beside it; not repeatable", above=0
    )


class Iterate(NamedTuple):
    """Parameters and Adam's memory, with the cost, the shortfall, and the smallest margin and its index."""

    vector: Any
    momentum: Any
    squares: Any
    taken: Any
    cost: Any
    violation: Any
    margin: Any
    worst: Any
    accepted: Any

    @classmethod
    def at(cls, vector: Any) -> "Iterate":
        """Parameters that have not been measured yet."""
        zeros, unknown, none = np.zeros(vector.shape, vector.dtype), np.array(np.inf, vector.dtype), np.array(0)
        return cls(vector, zeros, zeros, none, unknown, unknown, -unknown, none, np.array(False))


def tune(
    objective: Objective, iterate: Iterate, settings: Tuning, low: Any, high: Any, updates: Any, rival: Any, is_due: Any
) -> Iterate:
    """Some updates. The ``rival`` vector, if any, is warmed up to compete when it is due or they end infeasible."""

    def train(first: Iterate, count: Any) -> Iterate:
        def update(_: Any, one: Iterate) -> Iterate:
            return constrained_update(objective, one, settings, low, high)

        return jax.lax.fori_loop(0, count, update, first)  # type: ignore[no-any-return]

    if rival is None:
        return train(iterate, updates)

    def contest(turn: jax.Array, best: Iterate) -> Iterate:
        # The incumbent and its rival take turns in one loop, so that the gradient is compiled once.
        first, is_needed = turn == 0, (best.violation > 0) | (is_due & (best.cost > settings.challenge_above))
        trained = train(
            _choose(first, best, Iterate.at(rival)), jnp.where(first, updates, is_needed * settings.warm_up)
        )
        cheaper = (trained.violation == best.violation) & (trained.cost < best.cost)
        return _choose(first | (trained.violation < best.violation) | cheaper, trained, best)

    return jax.lax.fori_loop(0, 2, contest, iterate)  # type: ignore[no-any-return]


def constrained_update(
    objective: Objective, iterate: Any, settings: Tuning | None = None, low: Any = -np.inf, high: Any = np.inf
) -> Iterate:
    """One step, within the bounds, from a vector or from the last step's result. Works under ``jit`` and ``vmap``.

    From feasible parameters the optimiser's proposal is projected onto the linearised constraints, and only a
    feasible point that costs no more is accepted. From infeasible ones the step is pure restoration, and only
    less violation is accepted. If every attempt fails the parameters stay, with ``accepted`` false.
    """
    iterate = iterate if isinstance(iterate, Iterate) else Iterate.at(jnp.asarray(iterate, float))
    settings, vector = settings or Tuning(), iterate.vector
    radius = RADIUS * settings.learning_rate

    def measured(at: jax.Array, cost: jax.Array, margins: jax.Array) -> Any:
        margins = jnp.append(margins, jnp.inf)
        violation = jnp.maximum(settings.clearance - margins, 0).sum()
        # What is not finite ranks last, so that it is never accepted and is left for anything that is.
        violation = jnp.where(jnp.isfinite(cost + violation), violation, jnp.inf)
        return iterate._replace(vector=at, cost=cost, violation=violation, margin=margins.min(), worst=margins.argmin())

    cost, margins, gradient, rows, levels = _linearise(objective, vector, settings.clearance)
    iterate = measured(vector, cost, margins)
    feasible = iterate.violation == 0
    proposal, stretch, iterate = _propose(gradient, iterate, settings.learning_rate)
    # Measured in parameters, the cushion suits constraints in any units.
    aim = settings.clearance + CUSHION * settings.learning_rate * jnp.linalg.norm(rows, axis=1)
    needed = jnp.where(feasible, jnp.minimum(aim - levels, 0), aim - levels)

    def step(shrink: Any, extra: Any) -> Any:
        # Projecting in the optimiser's own metric makes it stop only where the cost's gradient meets the constraints'.
        room = (low - vector) / stretch, (high - vector) / stretch
        wanted = jnp.where(feasible, proposal / stretch, 0)
        # A simulated model is tuned with jit turned off, which would make this search slower than its simulations.
        with jax.disable_jit(False):
            direction = stretch * jax.jit(project)(wanted, rows * stretch, needed + extra, *room)
        direction = jnp.where(jnp.isfinite(direction).all(), direction, 0)
        return shrink * direction * radius / jnp.maximum(jnp.linalg.norm(direction), radius)

    if not settings.line_search:
        return iterate._replace(vector=vector + step(1, 0), accepted=jnp.array(True))  # type: ignore[no-any-return]

    def attempt(search: tuple[Iterate, jax.Array, jax.Array]) -> tuple[Iterate, jax.Array, jax.Array]:
        shrink = SHRINK ** search[1]
        change = step(shrink, search[2])
        cost, margins = objective(vector + change)
        trial = measured(vector + change, cost, margins)
        better = (trial.violation == 0) & (trial.cost < iterate.cost + settings.tolerance)
        # Any step along a curved boundary leaves it, so the next attempt leans inwards by twice its expected bend.
        bend = levels + (rows * change).sum(1) - (margins if len(margins) == len(levels) else trial.margin)
        extra = jnp.where(feasible & (bend > 0) & jnp.isfinite(bend), 2 * SHRINK * bend / shrink, 0)
        accepted = jnp.where(feasible, better, trial.violation < iterate.violation)
        return trial._replace(accepted=accepted), search[1] + 1, extra

    kept = iterate._replace(momentum=jnp.zeros_like(vector), accepted=jnp.array(False))
    first = kept, jnp.zeros((), vector.dtype), jnp.zeros_like(levels)
    trial = jax.lax.while_loop(lambda search: ~search[0].accepted & (search[1] < ATTEMPTS), attempt, first)[0]
    return _choose(trial.accepted, trial, kept)


def _choose(condition: jax.Array, one: Iterate, other: Iterate) -> Iterate:
    return Iterate(*(jnp.where(condition, a, b) for a, b in zip(one, other, strict=True)))


def project(proposal: jax.Array, rows: jax.Array, needed: jax.Array, low: Any, high: Any) -> jax.Array:
    """The step nearest the proposal with rows · step ≥ needed, inside a box.

    Rows are scaled to unit length, and give way at a price where they conflict, so a step always exists.
    """
    lengths = jnp.linalg.norm(rows, axis=1)
    movable = lengths > 1e-12
    lengths = jnp.where(movable, lengths, 1)
    rows, needed = rows / lengths[:, None], jnp.where(movable, needed / lengths, -jnp.inf)

    def shortfalls(unclipped: jax.Array) -> jax.Array:
        return needed - (rows * jnp.clip(unclipped, low, high)).sum(1)

    def ascend(search: Any) -> Any:
        # Dual coordinate ascent, each time on the multiplier that has farthest to go.
        unclipped, multipliers, _, turn = search
        changes = jnp.clip(multipliers + shortfalls(unclipped), 0, LARGEST_MULTIPLIER) - multipliers
        row = jnp.abs(changes).argmax()
        return unclipped + changes[row] * rows[row], multipliers.at[row].add(changes[row]), changes[row], turn + 1

    def unsettled(search: tuple[jax.Array, ...]) -> jax.Array:
        return (jnp.abs(search[2]) > 1e-7) & (search[3] < SWEEPS * len(rows))

    first = proposal, jnp.zeros_like(needed), jnp.ones((), proposal.dtype), jnp.zeros((), int)
    return jnp.clip(jax.lax.while_loop(unsettled, ascend, first)[0] if len(rows) else proposal, low, high)


def _linearise(objective: Objective, vector: jax.Array, clearance: float) -> tuple[jax.Array, ...]:
    """The cost, the margins, the cost's gradient, and the gradients and values of the rows to hold."""
    if vector.size <= MOST_FORWARD:
        (gradient, rows), (cost, margins) = jax.jacfwd(lambda at: (found := objective(at), found), has_aux=True)(vector)
        return cost, margins, gradient, rows, margins
    (cost, margins), pull_back = jax.vjp(objective, vector)
    if not margins.size:
        return cost, margins, pull_back((jnp.ones_like(cost), margins))[0], jnp.zeros((0, vector.size)), margins
    # The merged row is a soft minimum while all hold, and otherwise weighs each row by its shortfall.
    shortfall = jnp.maximum(clearance - margins, 0)
    soft = jax.nn.softmax(-50 * margins / jnp.maximum(jnp.abs(margins).max(), 1e-12))
    weights = jnp.where(shortfall.any(), shortfall / jnp.maximum(shortfall.sum(), 1e-30), soft)
    level = jnp.where(shortfall.any(), weights @ margins, margins.min())
    (both,) = jax.vmap(pull_back)((jnp.array([1, 0], cost.dtype), jnp.stack([0 * weights, weights])))
    return cost, margins, both[0], both[1:], level[None]


def _propose(gradient: jax.Array, iterate: Iterate, learning_rate: float) -> tuple[jax.Array, Any, Iterate]:
    """Adam's step for the unit gradient, the root of its preconditioner, which Optax does not give, and its memory."""
    gradient = jnp.where(jnp.isfinite(gradient).all(), gradient, 0)
    unit, count = gradient / jnp.maximum(jnp.linalg.norm(gradient), 1e-30), iterate.taken + 1
    momentum, squares = 0.5 * iterate.momentum + 0.5 * unit, 0.99 * iterate.squares + 0.01 * unit**2
    scales = jnp.sqrt(squares / (1 - 0.99**count)) + 0.01
    remembered = iterate._replace(momentum=momentum, squares=squares, taken=count)
    return -learning_rate * momentum / scales, jnp.sqrt(scales.max() / scales), remembered
