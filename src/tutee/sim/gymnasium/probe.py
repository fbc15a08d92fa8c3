"""A few steps of a foreign environment, taken before anything is compiled, to find what would mislead a learner."""

import contextlib
import copy
import inspect
import itertools
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv

from tutee.arrays import Array, Raw
from tutee.closures import is_library
from tutee.errors import InputError
from tutee.randomness import Stream, global_streams, reseed
from tutee.spaces import Actions, Observations

Env = gymnasium.Env[Any, Any]
STEPS = 3
SIGNATURES = (
    "Gymnasium expects reset(*, seed=None, options=None) -> (observation, info) and "
    "step(action) -> (observation, reward, terminated, truncated, info)."
)
_STATISTICS = {"obs_rms": "NormalizeObservation", "return_rms": "NormalizeReward"}
"""The attributes in which Gymnasium's wrappers, and their many copies, keep running statistics."""


def layers(environment: Any) -> list[Any]:
    """The wrappers from the outermost in, and then the environment itself."""
    is_wrapper = isinstance(environment, gymnasium.Wrapper | gymnasium.vector.VectorWrapper)
    return [environment, *(layers(environment.env) if is_wrapper else ())]


def _holdings(environment: Env) -> list[object]:
    """What an environment's layers hold, directly or in the user's own objects, classes and modules."""
    inner = environment.unwrapped
    found: list[object] = [inner.np_random, inner.observation_space, inner.action_space]
    for layer in layers(environment):
        own = [value for name, value in vars(layer).items() if name != "env"]
        owners = [sys.modules.get(type(layer).__module__), type(layer)] * _is_users(layer)
        owners += [value for value in own if _is_users(value)]
        found += [*own, *(value for owner in owners for value in getattr(owner, "__dict__", {}).values())]
    return list({id(one): one for one in found}.values())


def _is_users(value: object) -> bool:
    return not is_library(sys.modules.get(type(value).__module__))


def seed_own_streams(environment: Env, seed: int) -> None:
    """Seed what ``reset(seed=...)`` may miss: the spaces, and the generators that an environment made for itself."""
    found = _holdings(environment)
    for index, space in enumerate(one for one in found if isinstance(one, gymnasium.Space)):
        space.seed(seed + index + 1)
    reseed([one for one in found if isinstance(one, Stream)], seed)


def one_number(value: Any, what: str) -> float:
    """A reward or a flag, which may come in an array of one entry."""
    try:
        return float(np.asarray(value, float).item())
    except (TypeError, ValueError):
        raise InputError(f"step() gave {value!r} as {what}, which must be one number.") from None


def typed(action: Raw, space: Any) -> Raw:
    """A fresh raw action, or a batch, in the types that an environment's own space declares."""
    if isinstance(action, Mapping):
        return {key: typed(action[key], own) for key, own in space.items()}
    return np.array(action, space.dtype)[()]


def success_of(info: Any) -> bool | None:
    """Whether an episode's last ``info`` reports success; None if it says nothing."""
    value = info.get("is_success", info.get("success")) if isinstance(info, Mapping) else None
    return None if value is None else bool(np.all(value))


def _drifting(name: str) -> InputError:
    return InputError(
        f"The wrapper {name} scales by running statistics, which differ in every copy and are not saved with the "
        "policy. Remove it, and any clipping that follows it: tutee normalises observations and rewards itself."
    )


def _require_fixed_scales(environment: Any) -> None:
    for layer in layers(environment):
        if _STATISTICS.keys() & vars(layer).keys() and getattr(layer, "update_running_mean", True):
            raise _drifting(type(layer).__name__)


def check_vector(vector: VectorEnv[Any, Any, Any]) -> None:
    """Refuse a ready-made VectorEnv whose rows would mislead."""
    _require_fixed_scales(vector)
    inner = vector.unwrapped
    if isinstance(inner, SyncVectorEnv):
        if len({id(one.unwrapped) for one in inner.envs}) < inner.num_envs:
            raise InputError("The VectorEnv's rows are one and the same environment. Make a new one for each row.")
        _require_fixed_scales(inner.envs[0])
    elif isinstance(inner, AsyncVectorEnv):
        for attribute, name in _STATISTICS.items():
            if inner.call("has_wrapper_attr", attribute)[0]:
                can_freeze = inner.call("has_wrapper_attr", "update_running_mean")[0]
                if not can_freeze or inner.get_attr("update_running_mean")[0]:
                    raise _drifting(name)


class _Tap(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Checks and keeps what the layer inside it gives."""

    def __init__(self, environment: Env):
        super().__init__(environment)
        self.seen: list[Any] = []

    def reset(self, **arguments: Any) -> Any:
        try:
            inspect.signature(self.env.reset).bind(**arguments)
        except TypeError:
            raise self._wrong(f"reset() does not take {' and '.join(arguments)}") from None
        given: Any = self.env.reset(**arguments)
        if not isinstance(given, tuple | list) or len(given) != 2 or not isinstance(given[1], Mapping | None):
            raise self._wrong("reset() does not give an observation and an info")
        self.seen = [copy.deepcopy(given[0])]
        return given

    def step(self, action: Any) -> Any:
        given: Any = self.env.step(action)
        if not isinstance(given, tuple | list) or len(given) != 5:
            raise self._wrong(f"step() gives {len(given) if isinstance(given, tuple | list) else 'no'} values")
        self.seen.append(copy.deepcopy(given[0]))
        return given

    def __getattr__(self, name: str) -> Any:
        # A user's wrapper may reach for the attributes of what it wraps.
        return getattr(self.env, name)

    def __setattr__(self, name: str, value: Any) -> None:
        is_own = name in ("env", "seen") or name.startswith("_")
        object.__setattr__(self, name, value) if is_own else setattr(self.env, name, value)

    def _wrong(self, what: str) -> InputError:
        return InputError(f"{type(self.env).__name__}.{what}. {SIGNATURES}")


@contextlib.contextmanager
def _tapped(environment: Env) -> Iterator[list[_Tap]]:
    """A tap outside every layer, the outermost first."""
    chain = layers(environment)
    taps = [_Tap(layer) for layer in chain]
    try:
        for wrapper, tap in zip(chain, taps[1:], strict=False):
            wrapper.env = tap
        yield taps
    finally:
        for wrapper, inner in itertools.pairwise(chain):
            wrapper.env = inner


def _episode(environment: Env, seed: int, top: Env | None = None) -> Iterator[Callable[[], Array]]:
    """Reset and take a few steps. After each, give the function that reads what the environment has just returned."""
    top, spaces = top or environment, Observations.of(environment.observation_space)
    actions, rng = Actions.of(environment.action_space), np.random.default_rng(seed)

    def numbers(observation: Any, *more: float) -> Array:
        read = spaces.stack([observation])
        if read.vectors.ndim != 2:
            raise InputError(f"An observation has more axes than its space, {environment.observation_space}.")
        return np.append(spaces.flat(read), more)

    with global_streams(seed):
        seed_own_streams(environment, seed)
        seen = top.reset(seed=seed)[0]
    yield lambda: numbers(seen)
    for count in range(STEPS):
        action = typed(actions.raw(actions.sample(rng, 1)[0]), environment.action_space)
        # Seeded again, because copies may draw on one module's generator, which does no harm.
        with global_streams(seed, count + 1):
            seed_own_streams(environment, seed + count + 1)
            seen, *rest, _ = top.step(action)
        told = [one_number(*pair) for pair in zip(rest, ("the reward", "terminated", "truncated"), strict=True)]
        yield lambda: numbers(seen, *told)  # noqa: B023
        if any(told[1:]):
            return


def _same(first: Any, second: Any) -> bool:
    if isinstance(first, Mapping | list):
        keys = first.keys() if isinstance(first, Mapping) else range(len(first))
        return len(first) == len(second) and all(_same(first[key], second[key]) for key in keys)
    return bool(np.asarray(first).tobytes() == np.asarray(second).tobytes())


def check_single(environment: Env) -> list[Array] | None:
    """Refuse one that would mislead. Gives the start of an episode, if a seed repeats it."""
    for name in ("observation_space", "action_space"):
        if not isinstance(getattr(environment, name, None), gymnasium.Space):
            raise InputError(f"{type(environment.unwrapped).__name__} needs a Gymnasium space as its {name}.")
    _require_fixed_scales(environment)
    with _tapped(environment) as taps:
        runs = [([read() for read in _episode(environment, 0, taps[0])], [tap.seen for tap in taps]) for _ in range(2)]
    repeats = [_same(*pair) for pair in zip(runs[0][1], runs[1][1], strict=True)]
    for (outer, outer_repeats), (inner, inner_repeats) in itertools.pairwise(zip(taps, repeats, strict=True)):
        keeps_shape = outer.observation_space.shape == inner.observation_space.shape
        if inner_repeats and not outer_repeats and keeps_shape and _moved(outer.seen, inner.seen):
            raise _drifting(type(outer.env).__name__)
    if not repeats[0]:
        warnings.warn(
            f"{type(environment.unwrapped).__name__} gives other observations for the same seed and actions, so "
            "--seed cannot repeat its runs. Draw its randomness from self.np_random.",
            stacklevel=1,
        )
    return runs[1][0] if _same(runs[0][0], runs[1][0]) else None


def _moved(outer: list[Any], inner: list[Any]) -> bool:
    """Whether a wrapper changes observations, rather than only steering what it wraps."""
    return len(outer) == len(inner) and not _same(outer, inner)


def share_state(first: Env, second: Env, alone: list[Array] | None) -> bool:
    """Whether using the second disturbs the first, whose episode is known to begin as ``alone`` does."""
    if first.unwrapped is second.unwrapped:
        return True
    if alone is None:
        return False
    other, disturbed = itertools.chain.from_iterable(_episode(second, seed) for seed in itertools.count(1)), []
    for read in _episode(first, 0):
        next(other)
        disturbed.append(read())
    return not _same(alone, disturbed)
