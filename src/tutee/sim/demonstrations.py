"""Demonstrations in memory: episodes that are known to fit a task, from arrays or from a teacher."""

import contextlib
import functools
import hashlib
import itertools
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tutee.contracts import Array
from tutee.errors import InputError, RunError
from tutee.sim.environment import LONGEST_EPISODE, Environment, require_finite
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

    def with_successors(self) -> "Episode":
        """Where the last observation is missing: nothing reads it after an ending, and otherwise that step goes."""
        if len(self.observations) > len(self.actions):
            return self
        if self.terminated:
            return self._replace(observations=np.vstack([self.observations, self.observations[-1]]))
        return self._replace(actions=self.actions[:-1], rewards=np.asarray(self.rewards)[:-1])

    def checksum(self) -> int:
        """Recognises an episode that a policy was trained on."""
        return zlib.crc32(b"".join(values.tobytes() for values in self.pairs))

    def row_checksums(self) -> Array:
        """Recognises each step, however the episodes are cut. All are negative, unlike those of whole episodes."""
        words = np.hstack([np.reshape(values, (len(self.actions), -1)) for values in self.pairs], dtype=np.float32)
        total = np.zeros(len(words), np.uint64)
        for column in (words + np.float32(0)).view(np.uint32).T:
            total = (total ^ column) * np.uint64(0x9E3779B97F4A7C15)
            total ^= total >> np.uint64(29)
        return (total | np.uint64(1 << 63)).view(np.int64)


@dataclass(frozen=True)
class Demonstrations:
    """Checked episodes, the spaces that they fit, and what messages call them.

    Attributes:
        unread: the names of the arrays that came with them and were not used.
        gymnasium_spaces: the environment's own, if they were recorded in a foreign one.
    """

    spaces: Spaces
    episodes: Sequence[Episode]
    name: str = "the demonstrations"
    unread: tuple[str, ...] = ()
    gymnasium_spaces: tuple[Any, Any] | None = None

    @property
    def steps(self) -> int:
        return sum(len(episode.actions) for episode in self.episodes)

    @functools.cached_property
    def checksums(self) -> Array:
        """Of the episodes and of their steps. A policy keeps these, so that logs score it only on others."""
        rows = np.unique(np.concatenate([episode.row_checksums() for episode in self.episodes]))
        # Where the same few steps keep recurring, as in a small grid, meeting one again is no sign of a copy.
        rows = rows if len(rows) > 0.2 * self.steps else rows[:0]
        return np.append(rows, [episode.checksum() for episode in self.episodes]).astype(np.int64)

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

    def rewarded(self) -> "Demonstrations":
        """As a learner of values needs them: each step with its reward and its successor, and none misleading."""
        remedy = "Record them with the task's rewards, or clone them with --method bc."
        for index, episode in enumerate(self.episodes):
            for field, value in (("rewards", episode.rewards), ("terminations", episode.terminated)):
                if value is None:
                    raise InputError(f"In {self.name}, episode {index} has no {field}, which SAC needs. {remedy}")
        episodes = [whole for one in self.episodes if len((whole := one.with_successors()).actions)]
        if not any(np.any(np.asarray(episode.rewards)) for episode in episodes):
            raise InputError(
                f"In {self.name}, the rewards of all {len(self.episodes)} episodes are zero, so SAC would learn that "
                f"the demonstrations achieve nothing. {remedy}"
            )
        return Demonstrations(self.spaces, episodes, self.name)

    def __str__(self) -> str:
        count, outcomes = len(self.episodes), [one.success for one in self.episodes if one.success is not None]
        text = f"{count:,} episode{'s' * (count > 1)} of {self.steps / count:.1f} steps on average"
        text += f"; {sum(outcomes):,} succeeded" if outcomes else ""
        return f"{text}. Not read: {', '.join(self.unread)}" if self.unread else text


def trained_on(checksums: Array) -> dict[str, Array]:
    """A policy's ``extras`` that say what it has seen."""
    return {"episodes": checksums[checksums >= 0], "rows": checksums[checksums < 0]}


def conform(
    episodes: Iterable[Mapping[str, Any]], spaces: Spaces, name: str, with_last: bool = False
) -> Demonstrations:
    """Check and flatten raw episodes. ``with_last`` requires an observation after each last action."""
    checked: list[Episode] = []
    for index, fields in enumerate(episodes):
        with naming(name, index):
            checked += _split(_columns(fields, spaces, with_last))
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
        found = f"; this one has {', '.join(map(str, fields))}" if fields else ""
        raise InputError(f"{field} is missing. An episode is a dictionary of {', '.join(FIELDS[:4])}{found}.")
    try:
        with np.errstate(over="ignore"):
            values: Array = np.atleast_1d(np.asarray(convert(fields[field]), np.float32))
    except (TypeError, ValueError) as error:
        raise InputError(f"{field} cannot be used: {error}") from None
    if not np.isfinite(values).all():
        where = np.argwhere(~np.isfinite(values))[0]
        raise InputError(f"{field}{where.tolist()} is {values[tuple(where)]}. Repair or drop the episode.")
    return values


def _columns(fields: Mapping[str, Any], spaces: Spaces, with_last: bool) -> dict[str, Array]:
    """The fields as flat arrays whose lengths agree."""
    columns = {"actions": _actions(numbers("actions", fields), spaces)}
    count = len(columns["actions"])
    for field in ["observations", *(name for name in FIELDS[2:] if name in fields)]:
        is_seen = field.endswith("observations")
        columns[field] = values = numbers(field, fields, spaces.observations.flatten if is_seen else np.squeeze)
        most = count + (field == "observations")
        if values.ndim != 1 + is_seen or not (most if with_last else count) <= len(values) <= most:
            raise InputError(f"{field} has shape {values.shape}, but {count} actions need {most} rows.")
    return columns


def _split(columns: Mapping[str, Array]) -> list[Episode]:
    """One episode; or several, if they are joined end to end."""
    observations, actions, following = columns["observations"], columns["actions"], columns.get("next_observations")
    count = len(actions)
    terminated, truncated = (columns.get(name, np.zeros(count)) != 0 for name in ("terminations", "truncations"))
    ends = (terminated | truncated)[:-1]
    if len(observations) > count:
        if ends.any():
            raise InputError(
                f"terminations or truncations is true at step {ends.argmax()}, before the last. Split it there."
            )
        following = observations[1:]
    elif following is not None:
        # A reset that no flag marks, as at a time limit, must not pass for a step.
        ends |= (following[:-1] != observations[1:]).any(axis=1)
    episodes = []
    for start, stop in itertools.pairwise([0, *np.flatnonzero(ends) + 1, count]):
        seen = observations[start:stop]
        episodes.append(
            Episode(
                seen if following is None else np.vstack([seen, following[stop - 1]]),
                actions[start:stop],
                columns["rewards"][start:stop] if "rewards" in columns else None,
                bool(terminated[stop - 1]) if "terminations" in columns else None,
            )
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
