"""A controller from control barrier and Lyapunov functions: the CBF-CLF-QP, which can also filter any policy."""

import enum
import math
import threading
import warnings
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from tutee.arrays import Array, Raw, Tensor
from tutee.errors import InputError, RunError
from tutee.foresight import inline, programs
from tutee.foresight.parameters import Positive, unmarked
from tutee.foresight.watch import Watch
from tutee.policy import xla
from tutee.sim.agents import Remembers

Field = Callable[[Any, Any], Any]
"""A function of the state and the time."""

RECOMPILING = (
    "A variable that your functions read has changed, so they are compiled again, which takes seconds. "
    "What changes often, such as a moving obstacle, belongs in the state."
)
ROOM = 1e-3
"""How much margin relaxed barrier rows leave, so that an action always exists."""


class Status(enum.IntEnum):
    """What became of the nominal action."""

    UNCHANGED = 0
    """It met every row."""
    FILTERED = 1
    """It was replaced by the nearest action that meets every barrier."""
    INFEASIBLE = 2
    """No action within the bounds meets every barrier. The one given comes nearest."""
    FAILED = 3
    """Something was not finite. The action is NaN."""


class Decision(NamedTuple):
    """An action, with what must be known before it is applied.

    Attributes:
        action: within the bounds, (m,).
        status: a :class:`Status`.
        margin: the most that any action within the bounds leaves of the worst ḣ + αh. Negative means infeasible.
        slack: by how much the Lyapunov row gave way.
    """

    action: Any
    status: Any
    margin: Any
    slack: Any

    def check(self) -> Self:
        """Raise :class:`RunError` unless every barrier is met."""
        if np.any(self.status == Status.FAILED):
            raise RunError("The barrier QP failed: the state, the nominal action or a barrier's slope is not finite.")
        if np.any(self.status == Status.INFEASIBLE):
            raise RunError(
                f"The barrier QP is infeasible, with margin {np.min(self.margin):.3g}: no action within the bounds "
                "meets every barrier. Widen the bounds, tune the rates, or raise relative_degree if the action "
                "reaches a barrier only through its second derivative."
            )
        return self


class _Programme(NamedTuple):
    """One QP. In z = (u − wanted, √w δ) it asks for the shortest z with ``every`` · z ≥ ``needed``.

    The barriers come first there. In the action itself they are ``rows`` · u + ``offsets`` ≥ 0.
    """

    rows: jax.Array
    offsets: jax.Array
    low: jax.Array
    high: jax.Array
    wanted: jax.Array
    every: jax.Array
    needed: jax.Array
    failed: jax.Array

    def best_margin(self) -> tuple[jax.Array, jax.Array]:
        """The feasibility margin, and the action that attains it."""
        if not len(self.rows):
            return jnp.array(jnp.inf, self.wanted.dtype), jnp.clip(self.wanted, self.low, self.high)
        return programs.best_margin(self.rows, self.offsets, self.low, self.high)

    def solve(self, relaxation: jax.Array | float) -> tuple[jax.Array, jax.Array, jax.Array]:
        """With the barriers relaxed by so much: the action, √w δ, and whether they were found."""
        is_barrier = np.arange(len(self.needed)) < len(self.rows)
        change, solved = programs.least_norm(self.every, self.needed - jnp.where(is_barrier, relaxation, 0))
        return jnp.clip(self.wanted + change[:-1], self.low, self.high), change[-1], solved

    def safest(self) -> Decision:
        """The decision for the action with the largest margin."""
        margin, action = self.best_margin()
        return Decision(action, _status(self.failed, margin, True), margin, 0.0)

    def table(self) -> jax.Array:
        """The QP as ``active_set.nearest_action`` takes it. If it has failed, the wanted action is NaN."""
        rows, needed = programs.unit_rows(self.every, self.needed)
        ends = jnp.stack([jnp.where(self.failed, jnp.nan, self.wanted), self.low, self.high])
        return jnp.append(jnp.column_stack([rows, needed]), jnp.pad(ends, ((0, 0), (0, 2))))


def _status(failed: jax.Array, margin: jax.Array, is_changed: jax.Array | bool) -> jax.Array:
    statuses = Status.FAILED, Status.INFEASIBLE, Status.FILTERED
    return jnp.select([failed, margin < 0, is_changed], [status.value for status in statuses])


@dataclass(frozen=True, eq=False)
class BarrierQP:
    """For ẋ = f + g u: minimise ‖u − nominal‖² + wδ² subject to ḣᵢ + αᵢhᵢ ≥ 0, V̇ + kV ≤ δ and the bounds.

    It is a policy, ``controller(parameters, x, t)``, differentiable in both the rates and the state. The barriers
    hold in continuous time, so keep α × the control period well below 1.

    Attributes:
        drift: f(x, t), (n,). For an uncertain system, its mean: the rows then hold in expectation.
        gain: g(x, t), (n, m).
        barriers: h(x, t), a number or a vector, at least 0 where it is safe.
        lyapunov: V(x, t), to be driven to zero, or None.
        bounds: the action's lower and upper ends, which may be infinite.
        nominal: the action wanted, ``nominal(x, t)``; by default zero.
        rates: α, for all barriers or for each: how quickly h may fall towards zero, in 1/s.
        decay: k, in 1/s.
        slack_weight: w.
        relative_degree: how many derivatives of h it takes to reach the action, for all barriers or for each:
            2 for a position under a force. Until the last, h is replaced by ḣ + αh.
    """

    drift: Field
    gain: Field
    barriers: Field
    lyapunov: Field | None = None
    bounds: tuple[Any, Any] = (-np.inf, np.inf)
    nominal: Field | None = None
    _: KW_ONLY
    rates: Any = 1.0
    decay: float = 1.0
    slack_weight: float = 100.0
    relative_degree: Any = 1

    def __post_init__(self) -> None:
        if len(self.bounds) != 2 or not np.all(np.less_equal(*self.bounds)):
            raise InputError(f"bounds must be (low, high), with low at most high, not {self.bounds}.")
        if not all(np.all(np.greater(one, 0)) for one in (self.rates, self.decay, self.slack_weight)):
            raise InputError("rates, decay and slack_weight must be above 0.")
        if not np.isin(self.relative_degree, (1, 2, 3, 4)).all():
            raise InputError(f"relative_degree must be from 1 to 4, not {self.relative_degree}.")

    def parameters(self, period: float) -> dict[str, Positive]:
        """The rates and the decay, marked for a tuner.

        It gains by raising them, so they are held to 0.75 / ``period``: beyond 1 / ``period``, an action that is held
        for that long steps through its barrier. One that is higher starts at that cap.
        """
        named = {"rates": self.rates} | ({"decay": self.decay} if self.lyapunov else {})
        cap = 0.75 / period
        first = {name: np.minimum(x, cap) for name, x in named.items()}
        return {name: Positive(np.asarray(x, float), np.minimum(x, 0.05), cap) for name, x in first.items()}

    def __call__(self, parameters: Mapping[str, Any] | None, state: Any, time: Any = 0.0) -> Decision:
        """The decision for the controller's own nominal action. With None, the parameters are its own."""
        state = jnp.asarray(state, jnp.result_type(jnp.asarray(state), float))
        return self.filter(state, self.nominal(state, time) if self.nominal else None, time, parameters)

    def filter(self, state: Any, action: Any, time: Any = 0.0, parameters: Mapping[str, Any] | None = None) -> Decision:
        """The decision for any nominal action. Works under ``jit``, ``vmap`` and ``grad``; read its status."""
        qp = self._programme(state, action, time, parameters)
        margin, safest = qp.best_margin()
        nearest, slack, solved = qp.solve(jnp.where(margin < 0, ROOM - margin, 0))
        # Where the feasible set is too thin for the precision, its most feasible point is still known.
        chosen = jnp.where(solved, nearest, safest)
        status = _status(qp.failed, margin, (chosen != qp.wanted).any())
        margin = jnp.where(qp.failed, jnp.nan, jnp.minimum(margin, programs.FAR))
        return Decision(jnp.where(qp.failed, jnp.nan, chosen), status, margin, slack * self.slack_weight**-0.5)

    def _programme(self, state: Any, action: Any, time: Any, parameters: Mapping[str, Any] | None) -> _Programme:
        state = jnp.asarray(state, jnp.result_type(jnp.asarray(state), float))
        time, dtype = jnp.asarray(time, state.dtype), state.dtype
        tuned = {"rates": self.rates, "decay": self.decay} | dict(unmarked(parameters or {}))
        gain = jnp.asarray(self.gain(state, time), dtype)
        if state.ndim != 1 or gain.ndim != 2 or len(gain) != len(state):
            raise InputError(f"The state must have shape (n,) and the gain (n, m), not {state.shape} and {gain.shape}.")
        size = gain.shape[1]
        wanted = jnp.zeros(size, dtype) if action is None else jnp.atleast_1d(jnp.asarray(action, dtype))
        if wanted.shape != (size,):
            raise InputError(f"The nominal action has shape {wanted.shape}, but the gain takes ({size},).")
        low, high = (_each(end, size, "bounds", "actions").astype(dtype) for end in self.bounds)

        rows, offsets = self._barrier_rows(jnp.asarray(tuned["rates"], dtype), gain, state, time)
        every = jnp.pad(
            jnp.concatenate([rows, jnp.eye(size, dtype=dtype), -jnp.eye(size, dtype=dtype)]), ((0, 0), (0, 1))
        )
        needed = jnp.concatenate([-offsets - (rows * wanted).sum(1), low - wanted, wanted - high])
        if self.lyapunov:
            slope, offset = self._rows(self.lyapunov, tuned["decay"], gain, state, time)
            every = jnp.concatenate([every, jnp.pad(-slope, ((0, 0), (0, 1)), constant_values=self.slack_weight**-0.5)])
            needed = jnp.concatenate([needed, offset + (slope * wanted).sum(1)])
        failed = ~(jnp.isfinite(every).all() & jnp.isfinite(offsets).all() & jnp.isfinite(wanted).all())
        failed |= jnp.isnan(needed).any() | ~jnp.isfinite(state).all()
        return _Programme(rows, offsets, low, high, wanted, every, needed.astype(dtype), failed)

    def guard(self, policy: Callable[[Raw], Raw], state: Callable[[Raw], Tensor] | None = None) -> "Guarded":
        """A NumPy policy kept safe: ``guarded(observation, state=None, time=0)`` gives the filtered action.

        ``policy`` is any function of an observation, such as a trained tutee policy. ``state`` gives the barrier's
        state from an observation; by default they are the same. When no safe action exists the result raises
        :class:`RunError`; :meth:`filter` gives the nearest one instead, with its status.
        """
        return Guarded(self, policy, state)

    def _barrier_rows(self, rates: Any, gain: jax.Array, state: jax.Array, time: jax.Array) -> tuple[Any, Any]:
        count = jax.eval_shape(lambda x, t: jnp.ravel(jnp.asarray(self.barriers(x, t))), state, time).size
        rates = _each(rates, count, "rates", "barriers")
        degrees, function = _each(self.relative_degree, count, "relative_degree", "barriers"), self.barriers

        def raised(lower: Field, level: int) -> Field:
            def function(x: jax.Array, t: jax.Array) -> jax.Array:
                value, change = self._along_drift(lower, x, t)
                return jnp.where(degrees > level, change + rates * value, value)

            return function

        for level in range(1, int(np.max(self.relative_degree))):
            function = raised(function, level)
        return self._rows(function, rates, gain, state, time)

    def _rows(self, function: Field, rates: Any, gain: jax.Array, state: jax.Array, time: jax.Array) -> tuple[Any, Any]:
        """The slopes and offsets that make ḣ + αh linear in the action."""
        value, change = self._along_drift(function, state, time)

        def along(column: jax.Array) -> Any:
            return jax.jvp(lambda x: jnp.ravel(jnp.asarray(function(x, time), x.dtype)), (state,), (column,))[1]

        return jax.vmap(along, 1, 1)(gain), change + rates * value

    def _along_drift(self, function: Field, state: jax.Array, time: jax.Array) -> tuple[jax.Array, jax.Array]:
        drift = jnp.asarray(self.drift(state, time), state.dtype)
        if drift.shape != state.shape:
            raise InputError(f"The drift has shape {drift.shape}, but the state has {state.shape}.")
        value, change = jax.jvp(
            lambda x, t: jnp.ravel(jnp.asarray(function(x, t), x.dtype)), (state, time), (drift, jnp.ones_like(time))
        )
        return value, change


class Guarded:
    """A policy behind a barrier's filter. It is evaluated, filmed and recorded like any function."""

    def __init__(self, barrier: BarrierQP, policy: Callable[[Raw], Raw], state: Callable[[Raw], Tensor] | None):
        self._policy, self._state_of, self._watch = policy, state or (lambda seen: seen), Watch(barrier)
        self._barrier = barrier
        self._compiled: dict[object, Callable[[Array, Array, float], Array]] = {}
        self.lens = getattr(policy, "lens", None)

    def reset(self) -> None:
        """Begin an episode, for a policy that has a memory."""
        if isinstance(self._policy, Remembers):
            self._policy.reset()

    def __call__(self, observation: Raw, state: Tensor = None, time: float = 0.0) -> Array:
        wanted = np.asarray(self._policy(observation), float)
        state = self._state_of(observation) if state is None else state
        if not isinstance(state, np.ndarray):
            if isinstance(state, Mapping):
                raise InputError(
                    "This observation has named parts. Say where the state is: guard(policy, state=function)."
                )
            state = np.asarray(state, float)
        if self._watch.has_changed():
            warnings.warn(RECOMPILING, RuntimeWarning, stacklevel=2)
            self._compiled.clear()
        if (shapes := (state.shape, wanted.shape)) not in self._compiled:
            self._compiled[shapes] = _compile_guard(self._barrier, *shapes)
            self._watch.settle()
        return self._compiled[shapes](state, wanted, time)


def _compile_guard(
    barrier: BarrierQP, state_shape: tuple[int, ...], action_shape: tuple[int, ...]
) -> Callable[[Array, Array, float], Array]:
    """From a state, a wanted action and the time to the safe action. JAX writes the QP, and Numba solves it.

    Each array that enters or leaves JAX costs more than the QP, so one leaves, and one is written in place.
    """
    # Numba takes a moment to load.
    from tutee.foresight.active_set import nearest_action, workspace

    size, actions = math.prod(state_shape), math.prod(action_shape)

    def programme(given: jax.Array) -> _Programme:
        state, wanted = given[:size].reshape(state_shape), given[size:-1].reshape(action_shape)
        return barrier._programme(state, wanted, given[-1], None)

    with jax.enable_x64(True), jax.default_device(inline.device()):
        argument, given = inline.shared_vector(size + actions + 1)
        table = xla.jit(lambda given: programme(given).table()).lower(argument).compile()
        safest = xla.jit(lambda given: programme(given).safest()).lower(argument).compile()
    work, active = workspace(actions)
    states, wishes, lock = given[:size], given[size:-1], threading.Lock()

    def solve(state: Array, wanted: Array, time: float) -> Array:
        action = np.empty(actions)
        with lock:
            states[...], wishes[...], given[-1] = state, wanted, time
            if not nearest_action(np.frombuffer(table(argument)), action, work, active):
                # The QP is infeasible or not finite; or else its feasible set is too thin for the precision.
                decision = Decision(*map(np.array, safest(argument)))
                if decision.status == Status.FAILED and np.isnan(time):
                    raise InputError(
                        "The barrier may depend on the time, which is unknown: this task declares no period."
                    )
                action = decision.check().action
        return action if action_shape else action.reshape(())

    return solve


def _each(given: Any, count: int, name: str, things: str) -> jax.Array:
    values = jnp.asarray(given)
    if values.shape not in ((), (count,)):
        raise InputError(
            f"{name} has shape {values.shape}, but there are {count} {things}. Give one value, or one each."
        )
    return jnp.broadcast_to(values, (count,))
