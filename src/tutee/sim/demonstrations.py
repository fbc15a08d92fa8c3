"""Demonstrations in memory: episodes that are known to fit a task, from arrays or from a teacher."""

import contextlib
import functools
import hashlib
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tutee.contracts import Array
from tutee.errors import InputError, RunError
from tutee.sim.control import LONGEST_EPISODE
from tutee.sim.environment import Environment, require_finite
from tutee.spaces import Spaces

FIELDS = ("observations", "actions", "rewards", "terminations", "truncations", "next_observations")
ROUNDING = 1e-4
"""How far beyond its limit, in half-ranges, a recorded action may lie."""


class Episode(NamedTuple):
    """T steps. A log may lack the last observation, the rewards and the ending.

    Attributes:
        observations: flat float32, T + 1 rows.
        actions: flat and physical, T rows.
        terminated: whether it reached an end of its own, rather than being cut short.
        success: where the task defines it.
    """

    observations: Array
    actions: Array
    rewards: Array | None = None
    terminated: bool | None = None
    success: bool | None = None

    @property
    def pairs(self) -> tuple[Array, Array]:
        """Each action, and what was seen before it."""
        return self.observations[: len(self.actions)], self.actions

    def checksum(self) -> int:
        """Recognises an episode that a policy was trained on."""
        return zlib.crc32(b"".join(values.tobytes() for values in self.pairs))


@dataclass(frozen=True)
class Demonstrations:
    """Checked episodes, the spaces that they fit, and what messages call them."""

    spaces: Spaces
    episodes: Sequence[Episode]
    name: str = "the demonstrations"

    @property
    def steps(self) -> int:
        return sum(len(episode.actions) for episode in self.episodes)

    @functools.cached_property
    def checksums(self) -> Array:
        """A policy keeps these, so that logs score it only on other episodes."""
        return np.array([episode.checksum() for episode in self.episodes], np.int64)

    def digest(self) -> str:
        digest = hashlib.sha256()
        for episode in self.episodes:
            for field in episode[:4]:
                digest.update(b"" if field is None else np.asarray(field, np.float32).tobytes())
        return digest.hexdigest()

    def raw(self) -> Iterator[dict[str, Any]]:
        """Each recorded episode, in Minari's fields."""
        for seen, actions, rewards, terminated, _ in self.episodes:
            last = np.arange(len(actions)) == len(actions) - 1
            yield {
                "observations": self.spaces.observations.unflatten(seen),
                "actions": actions.reshape(-1, *self.spaces.actions.shape),
                "rewards": rewards,
                "terminations": last & bool(terminated),
                "truncations": last & (not terminated),
            }

    def require_rewards(self) -> None:
        """Refuse what would mislead a learner of values."""
        remedy = "Record them with the task's rewards, or clone them with --method bc."
        for index, episode in enumerate(self.episodes):
            where = f"In {self.name}, episode {index}"
            for field, value in (("rewards", episode.rewards), ("terminations", episode.terminated)):
                if value is None:
                    raise InputError(f"{where} has no {field}, which SAC needs. {remedy}")
            if len(episode.observations) == len(episode.actions):
                raise InputError(f"{where}: observations needs one more row, for what followed the last action.")
        if not any(np.any(np.asarray(episode.rewards)) for episode in self.episodes):
            raise InputError(
                f"In {self.name}, the rewards of all {len(self.episodes)} episodes are zero, so SAC would learn that "
                f"the demonstrations achieve nothing. {remedy}"
            )

    def __str__(self) -> str:
        count, outcomes = len(self.episodes), [one.success for one in self.episodes if one.success is not None]
        text = f"{count:,} episode{'s' * (count > 1)} of {self.steps / count:.1f} steps on average"
        return f"{text}; {sum(outcomes):,} succeeded" if outcomes else text


def raw_episodes(source: Any) -> Iterator[Mapping[str, Any]]:
    """Each episode's fields, from one mapping or object that holds them, or from many."""
    is_one = isinstance(source, Mapping) or hasattr(source, "actions") or not isinstance(source, Iterable)
    for one in [source] if is_one else source:
        found = {name: one.get(name) if isinstance(one, Mapping) else getattr(one, name, None) for name in FIELDS}
        yield {name: value for name, value in found.items() if value is not None}


def conform(episodes: Iterable[Mapping[str, Any]], spaces: Spaces, name: str) -> Demonstrations:
    """Check and flatten raw episodes. An error names the episode and the field."""
    checked: list[Episode] = []
    for index, fields in enumerate(episodes):
        with naming(name, index):
            checked += _episodes(fields, spaces)
    if not checked:
        raise InputError(f"There are no episodes in {name}. Record some, with `tutee record` or with Minari.")
    return Demonstrations(spaces, checked, name)


@contextlib.contextmanager
def naming(name: str, index: int) -> Iterator[None]:
    """Say which episode an error is about."""
    try:
        yield
    except InputError as error:
        raise InputError(f"In {name}, episode {index}: {error}") from None


def numbers(field: str, fields: Mapping[str, Any], convert: Callable[[Any], Any] = np.asarray) -> Array:
    """One field as finite float32 numbers, with a row for each step."""
    if field not in fields:
        raise InputError(f"{field} is missing. An episode is a dictionary of {', '.join(FIELDS[:4])}.")
    try:
        with np.errstate(over="ignore"):
            values: Array = np.atleast_1d(np.asarray(convert(fields[field]), np.float32))
    except (TypeError, ValueError) as error:
        raise InputError(f"{field} cannot be used: {error}") from None
    if not np.isfinite(values).all():
        where = np.argwhere(~np.isfinite(values))[0]
        raise InputError(f"{field}{where.tolist()} is {values[tuple(where)]}. Repair or drop the episode.")
    return values


def _episodes(fields: Mapping[str, Any], spaces: Spaces) -> list[Episode]:
    """One episode; or several, if they are joined in flat arrays whose flags mark the endings."""
    actions = _actions(numbers("actions", fields), spaces)
    count, columns = len(actions), {}
    for field in ["observations", *(name for name in FIELDS[2:] if name in fields)]:
        seen = field.endswith("observations")
        values = numbers(field, fields, spaces.observations.flatten if seen else np.squeeze)
        rows = (count + 1, count) if field == "observations" else (count,)
        if values.ndim != 1 + seen or len(values) not in rows:
            raise InputError(f"{field} has shape {values.shape}, but {count} actions need {rows[0]} rows.")
        columns[field] = values
    observations, terminations = columns["observations"], columns.get("terminations")
    flags = np.abs([columns.get(name, np.zeros(count)) for name in ("terminations", "truncations")]).sum(axis=0)
    stops = [*np.flatnonzero(flags[:-1]) + 1, count]
    if len(stops) > 1 and len(observations) > count:
        raise InputError(
            f"terminations or truncations is true at step {stops[0] - 1}, before the last. Split it there."
        )
    episodes = []
    for start, stop in zip([0, *stops[:-1]], stops, strict=True):
        last: Any = (
            observations[count:] if len(observations) > count else columns.get("next_observations", [])[stop - 1 :]
        )
        rewards = columns["rewards"][start:stop] if "rewards" in columns else None
        terminated = None if terminations is None else bool(terminations[stop - 1])
        episodes.append(
            Episode(np.vstack([observations[start:stop], *last[:1]]), actions[start:stop], rewards, terminated)
        )
    return episodes


def _actions(values: Array, spaces: Spaces) -> Array:
    limits = spaces.actions
    if not len(values):
        raise InputError("actions is empty. Drop the episode.")
    if values.shape[1:] not in (limits.shape, (limits.size,), *[()] * (limits.size == 1)):
        raise InputError(f"actions has shape {values.shape}, but each of the task's has shape {limits.shape}.")
    values = values.reshape(len(values), -1)
    for step, index in np.argwhere(np.abs(limits.unit(values)) > 1 + ROUNDING)[:1]:
        raise InputError(
            f"actions[{step}, {index}] is {values[step, index]:g}, outside the range [{limits.low[index]:g}, "
            f"{limits.high[index]:g}]. Record actions in the task's own units, as they were applied."
        )
    return np.clip(values, limits.low, limits.high).astype(np.float32)


def require_continuous(spaces: Spaces, what: str) -> None:
    if spaces.actions.choices:
        raise InputError(f"{what} needs continuous actions, and this task's are discrete. Use --method ppo.")


def perform(environment: Environment, teach: Callable[[Array], Array], seeds: Sequence[int]) -> list[Episode]:
    """Each row's first episode under a teacher, whose actions are clipped. Diverged episodes are left out."""
    spaces, observation = environment.spaces, environment.reset(seeds)
    actions: list[Array] = []
    seen, rewards = [observation], []
    running, episodes = np.ones(environment.size, bool), {}
    while running.any():
        if len(actions) == LONGEST_EPISODE:
            raise RunError(f"An episode was still going after {LONGEST_EPISODE:,} steps. Give it a time limit.")
        require_finite("observation", observation[None], len(actions), spaces)
        actions.append(_taught(teach(observation), environment))
        step = environment.step(actions[-1])
        require_finite("reward", step.reward[None], len(actions))
        require_finite("observation", step.final[None], len(actions), spaces)
        seen.append(step.final)
        rewards.append(step.reward)
        ended = running & (step.terminated | step.truncated)
        for row in np.flatnonzero(ended & step.valid):
            success = bool(step.outcome["success"][row]) if "success" in step.outcome else None
            seens, acts, gains = (np.array([one[row] for one in series]) for series in (seen, actions, rewards))
            episodes[row] = Episode(seens, acts, gains, bool(step.terminated[row]), success)
        running, observation = running & ~ended, step.observation
    return [episodes[row] for row in sorted(episodes)]


def _taught(given: Any, environment: Environment) -> Array:
    limits = environment.spaces.actions
    action = np.asarray(given, np.float32)
    if action.size != environment.size * (1 if limits.choices else limits.size) or not np.isfinite(action).all():
        raise InputError(f"The demonstrator gave {action.tolist()[0]}, but an action must fit {limits.space}.")
    if limits.choices:
        return action.reshape(environment.size).astype(np.int64)
    return np.clip(action.reshape(environment.size, -1), limits.low, limits.high).astype(np.float32)
