"""Demonstrations in memory: episodes that are known to fit a task."""

import contextlib
import datetime
import functools
import hashlib
import itertools
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

import numpy as np

from tutee.arrays import Array, Raw
from tutee.data.frames import StoredFrames
from tutee.errors import InputError
from tutee.sim.environment import Space
from tutee.spaces import Actions, Observation, Observations, Part, Selection, Spaces

T = TypeVar("T")
PER_STEP = ("rewards", "terminations", "truncations", "interventions")
"""The fields that hold one number for each step."""
FIELDS = ("observations", "actions", *PER_STEP, "next_observations")
ROUNDING = 1e-4
"""How far beyond its limit, in half-ranges, a recorded action may lie."""


class Episode(NamedTuple):
    """T steps. A log may lack the last observation, the rewards and the ending.

    Attributes:
        observations: T + 1 rows. A dataset's images may be :class:`StoredFrames`.
        actions: physical, T rows.
        terminated: whether it reached an end of its own, rather than being cut short.
        success: where the task defines it.
        interventions: if a policy drove, whether a person had taken over from it at each step.
    """

    observations: Observation
    actions: Array
    rewards: Array | None = None
    terminated: bool | None = None
    success: bool | None = None
    interventions: Array | None = None

    @property
    def imitated(self) -> Array:
        """Whether each action is one to copy, unlike those of a policy that was being corrected."""
        return np.ones(len(self.actions), bool) if self.interventions is None else self.interventions

    @property
    def pairs(self) -> tuple[Observation, Array]:
        """Each action, and what was seen before it."""
        return self.observations.at(slice(len(self.actions))), self.actions

    def with_successors(self) -> "Episode":
        """Where the last observation is missing: nothing reads it after an ending, and otherwise that step goes."""
        count = len(self.actions)
        if len(self.observations.vectors) > count:
            return self
        if self.terminated:
            return self._replace(observations=self.observations.at([*range(count), -1]))
        marks = None if self.interventions is None else self.interventions[:-1]
        return self._replace(actions=self.actions[:-1], rewards=np.asarray(self.rewards)[:-1], interventions=marks)

    def checksum(self) -> int:
        """Recognises an episode that a policy was trained on."""
        seen, actions = self.pairs
        images = (one.checksums if isinstance(one, StoredFrames) else one for one in seen.images)
        return zlib.crc32(b"".join(values.tobytes() for values in (seen.vectors, *images, actions)))

    def row_checksums(self) -> Array:
        """Recognises each step, however the episodes are cut. All are negative, unlike those of whole episodes."""
        seen, actions = self.pairs
        words = np.hstack([seen.vectors, actions], dtype=np.float32) + np.float32(0)
        frames = [
            x.checksums
            if isinstance(x, StoredFrames)
            else np.array([zlib.crc32(one.tobytes()) for one in x], np.uint32)
            for x in seen.images
        ]
        total = np.zeros(len(words), np.uint64)
        for column in [*words.view(np.uint32).T, *frames]:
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
    gymnasium_spaces: tuple[Space, Space] | None = None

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

    def selected(self, wanted: Observations) -> "Demonstrations":
        """With only some parts of each observation, as the robot sensed them."""
        select = Selection(self.spaces.observations, self.spaces.observations.locate(wanted))
        episodes = [one._replace(observations=select(one.observations)) for one in self.episodes]
        return replace(self, spaces=self.spaces.seeing(wanted), episodes=episodes)

    def digest(self) -> str:
        digest = hashlib.sha256()
        for episode in self.episodes:
            seen = episode.observations
            stored = [one.checksums for one in seen.images if isinstance(one, StoredFrames)]
            numbers = seen.vectors if stored else self.spaces.observations.flat(seen)
            for field in (*stored, numbers, *episode[1:4], episode.interventions):
                digest.update(b"" if field is None else np.asarray(field, np.float32).tobytes())
        return digest.hexdigest()

    def raw(self) -> Iterator[dict[str, Raw]]:
        """Each recorded episode, in Minari's fields."""
        for seen, actions, rewards, terminated, _, marks in self.episodes:
            last = np.arange(len(actions)) == len(actions) - 1
            yield {
                "observations": self.spaces.observations.raw(seen.map(np.asarray)),
                "actions": self.spaces.actions.raw(actions),
                "rewards": rewards,
                "terminations": last & bool(terminated),
                "truncations": last & (not terminated),
            } | ({} if marks is None else {"interventions": marks})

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
        loaded = [one._replace(observations=one.observations.map(np.asarray)) for one in episodes]
        return Demonstrations(self.spaces, loaded, self.name)

    def summary(self) -> str:
        """Several lines that say what was found, for the user to check before training."""
        parts, actions, period = self.spaces.observations.parts, self.spaces.actions, self.spaces.period
        lines = {
            "rate": period
            and f"{1 / period:.4g} Hz, so {datetime.timedelta(seconds=round(self.steps * period))} in all",
            "inputs": _listed(part for part in parts if not part.is_privileged),
            "privileged": _listed(part for part in parts if part.is_privileged),
            "actions": str(actions).removesuffix(" actions") + f": {', '.join(actions.names)}" * bool(actions.names),
        }
        lines["rate"] = lines["rate"] or "not recorded"
        return "\n".join([f"{self}.", *(f"  {name:10}  {text}" for name, text in lines.items() if text)])

    def __str__(self) -> str:
        count, outcomes = len(self.episodes), [one.success for one in self.episodes if one.success is not None]
        text = f"{count:,} episode{'s' * (count > 1)} of {self.steps / count:.1f} steps on average"
        text += f"; {sum(outcomes):,} succeeded" if outcomes else ""
        if marks := [one.interventions for one in self.episodes if one.interventions is not None]:
            stretches = sum(int((np.diff(one, prepend=False) & one).sum()) for one in marks)
            text += f"; {stretches:,} take-over{'s' * (stretches != 1)} of {sum(map(np.sum, marks)):,} steps in all"
        return f"{text}. Not read: {', '.join(self.unread)}" if self.unread else text


def _listed(parts: Iterable[Part]) -> str:
    return ", ".join(x.name + f" ({' × '.join(map(str, x.shape))}{', image' * x.image})" * bool(x.shape) for x in parts)


def trained_on(checksums: Array) -> dict[str, Array]:
    """A policy's ``extras`` that say what it has seen."""
    return {"episodes": checksums[checksums >= 0], "rows": checksums[checksums < 0]}


def remembered(checksums: Array, earlier: Mapping[str, Array] | None) -> Array:
    """These checksums, with any in the ``extras`` of the policy that a run starts from."""
    if earlier is None:
        return checksums
    return np.unique(np.concatenate([checksums, *(earlier[name] for name in trained_on(checksums) if name in earlier)]))


def typical_action(limits: Actions, actions: Array) -> Array:
    """Each number's mean and each choice's commonest value: the best guess of a policy that sees nothing."""
    commonest = [max(zip(*np.unique(column, return_counts=True)[::-1], strict=True))[1] for column in actions.T]
    return np.where(limits.choices, commonest, actions.mean(axis=0))


def conform(
    episodes: Iterable[Mapping[str, Raw]], spaces: Spaces, name: str, with_last: bool = False
) -> Demonstrations:
    """Check and flatten raw episodes. ``with_last`` requires an observation after each last action."""
    checked: list[Episode] = []
    for index, fields in enumerate(episodes):
        with naming(name, index):
            checked += _split(fields, spaces, with_last)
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


def numbers(field: str, fields: Mapping[str, Raw], convert: Callable[[Raw], Array] = np.asarray) -> Array:
    """One field as finite float32 numbers, with a row for each step."""
    values = _converted(field, fields, lambda raw: np.atleast_1d(np.asarray(convert(raw), np.float32)))
    _require_finite(field, values)
    return values


def _converted(field: str, fields: Mapping[str, Raw], convert: Callable[[Raw], T]) -> T:
    if field not in fields:
        found = f"; this one has {', '.join(map(str, fields))}" if fields else ""
        raise InputError(f"{field} is missing. An episode is a dictionary of {', '.join(FIELDS[:4])}{found}.")
    try:
        with np.errstate(over="ignore"):
            return convert(fields[field])
    except (TypeError, ValueError) as error:
        raise InputError(f"{field} cannot be used: {error}") from None


def _require_finite(field: str, values: Array) -> None:
    if not np.isfinite(values).all():
        where = np.argwhere(~np.isfinite(values))[0]
        raise InputError(f"{field}{where.tolist()} is {values[tuple(where)]}. Repair or drop the episode.")


def _observations(field: str, fields: Mapping[str, Raw], layout: Observations) -> Observation:
    observation: Observation = _converted(field, fields, functools.partial(_read, layout))
    _require_finite(field, observation.vectors)
    return observation


def _read(layout: Observations, raw: Raw) -> Observation:
    """As ``layout.read``, except that frames which are still in their files stay there."""
    if not isinstance(raw, Mapping) or not any(isinstance(one, StoredFrames) for one in raw.values()):
        return layout.read(raw)
    images = tuple(raw[part.name] for part in layout.images)
    rows = len(images[0])
    vectors = Observations(tuple(layout.columns)).read(raw).vectors if layout.width else np.zeros((rows, 0), np.float32)
    for part, frames in zip(layout.images, images, strict=True):
        if frames.shape != (shape := (len(vectors), *part.shape)):
            raise InputError(f"{part.name} has shape {frames.shape}; expected {shape}.")
    return Observation(vectors, images)


def _split(fields: Mapping[str, Raw], spaces: Spaces, with_last: bool) -> list[Episode]:
    """One checked episode; or several, if they are joined end to end."""
    actions = _actions(fields, spaces.actions)
    count, named = len(actions), [name for name in FIELDS if name in fields or name == "observations"]
    seen = {name: _observations(name, fields, spaces.observations) for name in named if name.endswith("observations")}
    columns = {name: numbers(name, fields, np.squeeze) for name in named if name not in (*seen, "actions")}
    for field, values in ({name: one.vectors for name, one in seen.items()} | columns).items():
        most = count + (field == "observations")
        if values.ndim != 1 + (field in seen) or not (most if with_last else count) <= len(values) <= most:
            raise InputError(f"{field} has shape {values.shape}, but {count} actions need {most} rows.")

    observations, following = seen["observations"], seen.get("next_observations")
    terminated, truncated = (columns.get(name, np.zeros(count)) != 0 for name in ("terminations", "truncations"))
    ends = (terminated | truncated)[:-1]
    if len(observations.vectors) > count:
        if ends.any():
            raise InputError(
                f"terminations or truncations is true at step {ends.argmax()}, before the last. Split it there."
            )
        following = observations.at(slice(1, None))
    elif following is not None:
        # A reset that no flag marks, as at a time limit, must not pass for a step.
        for after, before in zip(*((x.vectors, *x.images) for x in (following, observations)), strict=True):
            ends |= (after[:-1] != before[1:]).any(axis=tuple(range(1, after.ndim)))
    episodes = []
    for start, stop in itertools.pairwise([0, *np.flatnonzero(ends) + 1, count]):
        own = observations.at(slice(start, stop))
        if following is not None:
            own = Observation.combine(np.concatenate, [own, following.at(slice(stop - 1, stop))])
        episodes.append(
            Episode(
                own,
                actions[start:stop],
                columns["rewards"][start:stop] if "rewards" in columns else None,
                bool(terminated[stop - 1]) if "terminations" in columns else None,
                interventions=columns["interventions"][start:stop] != 0 if "interventions" in columns else None,
            )
        )
    return episodes


def _actions(fields: Mapping[str, Raw], limits: Actions) -> Array:
    columns: list[Array] = []
    for part in limits.parts:
        values = numbers("actions", fields, part.pick)
        if not len(values):
            raise InputError("actions is empty. Drop the episode.")
        if values.shape[1:] not in (part.shape, (part.size,), *[()] * (part.size == 1)) or (
            columns and len(values) != len(columns[0])
        ):
            name = ".".join(("actions", *part.path))
            raise InputError(f"{name} has shape {values.shape}, but each of the task's has shape {part.shape}.")
        columns.append(values.reshape(len(values), -1))
    values, is_choice = np.hstack(columns), np.array(limits.choices) > 0
    inside = np.clip(np.where(is_choice, values.round(), values), limits.low, limits.high).astype(np.float32)
    for step, index in np.argwhere(np.abs(limits.unit(values) - limits.unit(inside)) > ROUNDING)[:1]:
        raise InputError(
            f"actions[{step}, {index}] is {values[step, index]:g}, outside the "
            f"{'whole numbers' if is_choice[index] else 'range'} "
            f"[{limits.low[index]:g}, {limits.high[index]:g}]. Record actions in the task's own units, as they were "
            f"applied."
        )
    return inside
