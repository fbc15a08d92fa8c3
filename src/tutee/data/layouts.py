"""The usual ways in which arrays of steps are named, stacked and cut into episodes, turned into Minari's."""

import itertools
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tutee.arrays import Array
from tutee.data.episodes import FIELDS
from tutee.errors import InputError

Fields = dict[str, Any]
NAMES = {
    "observations": ("observation", "obs", "states", "state"),
    "next_observations": ("next_observation", "next_obs", "obs_next", "new_obs", "next_states", "next_state"),
    "actions": ("action", "acts", "act"),
    "rewards": ("reward", "next.reward", "rews", "rew"),
    "terminations": ("terminals", "terminal", "terminated", "terminateds", "termination", "is_terminal"),
    "truncations": ("timeouts", "timeout", "truncated", "truncateds", "truncation", "time_outs"),
    "dones": ("done", "next.done", "is_last", "last", "ends", "episode_end", "end_of_episode"),
    "episode_starts": ("episode_start", "is_first", "first", "firsts", "starts", "resets", "reset"),
    "episode_index": ("episode_id", "episode_ids", "episode_idx", "episode", "episodes", "traj_id", "trajectory_id"),
    "frame_index": ("step_index", "step_id", "step", "steps", "timestep", "timesteps", "timestamp", "timestamps"),
    "interventions": ("intervention", "is_intervention", "intervened"),
    "episode_ends": (),
    "episode_lengths": ("lengths", "traj_lengths", "ep_lengths", "ep_lens"),
    "mask": ("masks", "valid"),
}
"""Each field's name here, with those that D4RL, RLDS, LeRobot, Stable-Baselines and others give it."""
SPELLINGS = {spelling: name for name, others in NAMES.items() for spelling in (name, *others)}
LONGEST_AMBIGUOUS = 16
"""A second axis that is longer than this, in both observations and actions, can only be time."""


def episodes_of(given: Mapping[str, Any], rank: int | None) -> tuple[list[Fields], list[str]]:
    """The episodes in some arrays, and the names of the arrays that were not read.

    Those that have only ``dones`` keep them for :func:`with_terminations`.
    ``rank`` is the number of axes in one observation, or in its first part by name, where a task says so.
    """
    fields, unread = _renamed(given)
    if "observations" not in fields or "actions" not in fields:
        return [dict(given)], []
    if isinstance(fields["actions"], Mapping):
        # Each part of a named action is cut by itself, at the same marks.
        episodes, _ = episodes_of({**fields, "actions": _leaf(fields["actions"])}, rank)
        cut = _each(
            lambda own: [x["actions"] for x in episodes_of({**fields, "actions": own}, rank)[0]], fields["actions"]
        )
        return [one | {"actions": _each(operator.itemgetter(index), cut)} for index, one in enumerate(episodes)], unread
    stack = _unstacked(fields) if _is_stacked(fields, rank) else [fields]
    # In flat arrays, a mask is one minus a termination or a critic's weight: nothing that marks padding.
    unread += [name for name in given if SPELLINGS.get(str(name).lower()) == "mask" and stack[0] is fields]
    return [episode for one in stack for episode in _cut(one)], unread


def with_terminations(episodes: Sequence[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    """All of a dataset's episodes, with terminations in the place of ``dones``.

    Alone, that flag does not say why an episode ended. Several that share the greatest length met a time limit.
    """
    lengths = [np.size(one["dones"]) for one in episodes if "dones" in one]
    limit = max(lengths) if lengths and lengths.count(max(lengths)) > 1 else None

    def decided(episode: Fields) -> Fields:
        done = np.asarray(episode.pop("dones")) != 0
        return {"terminations": done & (done.size != limit)} | episode

    return [decided(dict(one)) if "dones" in one else one for one in episodes]


def _renamed(given: Mapping[str, Any]) -> tuple[Fields, list[str]]:
    """Known fields under their names here. An archive's ``observations/arm`` becomes a dictionary's entry."""
    fields: Fields = {}
    sources: dict[str, str] = {}
    unread = []
    # Of two arrays that could be one field, such as observations and states, the usual name is read.
    for key in sorted(given, key=lambda key: _priority(str(key))):
        head, *path = str(key).replace("/", ".").split(".")
        name = SPELLINGS.get(str(key).lower())
        if name is None and SPELLINGS.get(head.lower(), "").endswith(("observations", "actions")):
            name = SPELLINGS[head.lower()]
        else:
            head, path = str(key), []
        if name is None or sources.setdefault(name, head) != head or (name in fields and not path):
            unread.append(str(key))
            continue
        *branches, leaf = name, *path
        node = fields
        for branch in branches:
            node = node.setdefault(branch, {})
        node[leaf] = given[key]
    return fields, unread


def _priority(key: str) -> int:
    head = key.replace("/", ".").split(".")[0].lower()
    return list(SPELLINGS).index(head) if head in SPELLINGS else len(SPELLINGS)


def _leaf(value: Any) -> Any:
    return _leaf(value[min(value)]) if isinstance(value, Mapping) and value else value


def _each(function: Callable[[Any], Any], value: Any) -> Any:
    return (
        {key: _each(function, part) for key, part in value.items()} if isinstance(value, Mapping) else function(value)
    )


def _shape(value: Any) -> tuple[int, ...]:
    """Of an array, or of nested lists along their first entries."""
    if isinstance(value, list | tuple):
        return (len(value), *(_shape(value[0]) if value else ()))
    return tuple(np.shape(value))


def _is_stacked(fields: Fields, rank: int | None) -> bool:
    """Whether the arrays have an axis of episodes beside that of steps."""
    seen, acted = _shape(_leaf(fields["observations"])), _shape(fields["actions"])
    if len(seen) < 2 or len(acted) < 2:
        return False
    if isinstance(fields["actions"], list | tuple) and len({_shape(one) for one in fields["actions"]}) > 1:
        return seen[1] - acted[1] in (0, 1)
    if rank is not None:
        return len(seen) == rank + 2 and seen[0] - acted[0] in (0, 1) and seen[1] - acted[1] in (0, 1)
    if len(seen) < 3 or seen[0] - acted[0] not in (0, 1) or seen[1] - acted[1] not in (0, 1):
        return False
    for name in fields.keys() & {"rewards", "terminations", "truncations", "dones", "episode_starts", "mask"}:
        return _shape(fields[name])[:2] == acted[:2] and acted[1] > 1
    if len(acted) > 2 or acted[1] > LONGEST_AMBIGUOUS or "episode_lengths" in fields:
        return True
    raise InputError(
        f"observations of shape {seen} and actions of shape {acted} may be {acted[0]} episodes or {acted[0]} steps. "
        "Give the actions a last axis if they are episodes, or flatten each observation if they are steps."
    )


def _unstacked(fields: Fields) -> list[Fields]:
    """Each row of (episodes, steps, ...) without its padding; or each column, if time is the first axis."""
    lengths = fields.get("episode_lengths")
    stacked = {name: x for name, x in fields.items() if name != "episode_lengths" and len(_shape(_leaf(x))) >= 2}
    if lengths is None and _is_time_major(fields):
        stacked = _each(lambda values: np.swapaxes(values, 0, 1), stacked)
    count = len(stacked["actions"])
    if any(len(_leaf(values)) != count for values in stacked.values()) or _shape(lengths) not in ((), (count,)):
        raise InputError(f"The arrays are stacked, but do not all hold the {count} episodes that actions does.")
    episodes = []
    for index in range(count):
        one = _each(lambda values: np.asarray(values[index]), stacked)  # noqa: B023
        length = _unpadded(one) if lengths is None else int(np.broadcast_to(lengths, count)[index])
        one = _rows(one, 0, length, len(_leaf(one["observations"])) > len(one["actions"]))
        # A flag for each episode, rather than each step, describes its last step.
        for name in fields.keys() & {"terminations", "truncations"} - stacked.keys():
            one[name] = (np.arange(length) == length - 1) & bool(np.broadcast_to(fields[name], count)[index])
        episodes += [one] * bool(length)
    return episodes


def _is_time_major(fields: Fields) -> bool:
    """A vector environment's buffer is (steps, environments, ...). Along time, neighbours are alike."""
    if not isinstance(seen := _leaf(fields["observations"]), np.ndarray) or seen.dtype.kind not in "fiub":
        return False
    longer = np.subtract(seen.shape[:2], _shape(fields["actions"])[:2])
    if longer.any() or 1 in seen.shape[:2]:
        return bool(longer[0]) or (not longer[1] and seen.shape[1] == 1)
    seen = np.nan_to_num(seen[:200, :200].reshape(*seen[:200, :200].shape[:2], -1)[..., :256].astype(float))

    def roughness(axis: int) -> float:
        """About 1 for independent neighbours, and near 0 for a smooth signal."""
        steps, spread = np.square(np.diff(seen, axis=axis)).mean((0, 1)), seen.var(axis, ddof=1).mean(0)
        return float(np.median(steps[spread > 0] / (2 * spread[spread > 0]))) if (spread > 0).any() else np.nan

    return roughness(0) < 0.35 and roughness(1) > 0.7


def _unpadded(episode: Fields) -> int:
    """How many steps of a stacked episode are real: before a mask ends, or the rows turn to zeros, NaN or repeats."""
    count = len(episode["actions"])
    ended = _flags(episode, "terminations", count) | _flags(episode, "truncations", count)
    ended |= _flags(episode, "dones", count)
    if "mask" in episode:
        real = np.flatnonzero(_flags(episode, "mask", count))
        # One that returns to 1 is the complement of an ending, and marks no padding.
        if len(real) and real[-1] == len(real) - 1:
            return len(real) + bool(len(real) < count and ended[len(real)] and not ended[: len(real)].any())
    try:
        parts = _leaf(episode["observations"])[-count:], episode["actions"]
        rows = np.hstack([np.asarray(part, float).reshape(count, -1) for part in parts])
    except (TypeError, ValueError):
        return count  # What is wrong is named when the episode is checked.
    last = int(np.argmax(ended)) + 1 if ended.any() else count
    if last < count and (ended[last:].all() or (len(rows) - last > 1 and (rows[last:] == rows[-1]).all())):
        return last
    is_blank = np.isnan(rows).all(1) | ~rows.any(1)
    return count if is_blank.all() else count - int(np.argmin(is_blank[::-1]))


def _flags(fields: Fields, name: str, count: int) -> Array:
    return _column(fields, name, count) != 0 if name in fields else np.zeros(count, bool)


def _column(fields: Fields, name: str, count: int) -> Array:
    values = np.asarray(fields[name])
    if values.size != count or (values.dtype.kind not in "fiub" and name != "episode_index"):
        raise InputError(
            f"{name} has shape {values.shape} of {values.dtype}, but {count} actions need {count} numbers."
        )
    return np.asarray(np.nan_to_num(values.ravel()))


def _rows(fields: Fields, start: int, stop: int, with_last: bool, shift: int = 0) -> Fields:
    """Some steps. With ``with_last`` they have one more observation, and earlier episodes' ones ``shift`` theirs."""
    seen = slice(start + shift, stop + shift + with_last)
    return {
        name: _each(lambda values: values[seen if name == "observations" else slice(start, stop)], part)  # noqa: B023
        for name, part in fields.items()
        if name not in ("episode_ends", "episode_lengths")
    }


def _cut(fields: Fields) -> list[Fields]:
    """Split at every mark of an episode's start or end, leaving Minari's fields alone."""
    if not _shape(fields["actions"]) or not _shape(_leaf(fields["observations"])):
        return [fields]
    count = len(fields["actions"])
    extra = len(_leaf(fields["observations"])) - count
    if not count or (fields.keys() <= {*FIELDS, "mask"} and extra <= 1):
        return [{name: fields[name] for name in FIELDS if name in fields}]
    stops = [*np.flatnonzero(_boundaries(fields, count)) + 1, count]
    if "dones" in fields and "terminations" not in fields:
        done = _flags(fields, "dones", count) & ~_flags(fields, "truncations", count)
        fields = fields | {"terminations" if "truncations" in fields else "dones": done}
    if extra not in (0, len(stops)):
        raise InputError(
            f"observations has {count + extra} rows, but {count} actions in {len(stops)} episodes need {count}, or "
            f"{count + len(stops)} with each episode's last."
        )
    kept = {name: fields[name] for name in (*FIELDS, *["dones"] * ("terminations" not in fields)) if name in fields}
    for name in kept.keys() - {"observations"}:
        if _shape(_leaf(kept[name]))[:1] != (count,):
            raise InputError(f"{name} has shape {_shape(_leaf(kept[name]))}, but {count} actions need {count} rows.")
    pairs = enumerate(itertools.pairwise([0, *stops]))
    return [_rows(kept, start, stop, bool(extra), index * bool(extra)) for index, (start, stop) in pairs]


def _boundaries(fields: Fields, count: int) -> Array:
    """Whether an episode ends between each row and the next."""
    ends = np.zeros(count, bool)
    if "episode_lengths" in fields:
        fields = fields | {"episode_ends": np.cumsum(fields["episode_lengths"])}
    if "episode_ends" in fields:
        marks = np.asarray(fields["episode_ends"]).ravel()
        if len(marks) == count and marks.max() <= 1:
            ends |= marks != 0
        elif not len(marks) or marks[-1] not in (count, count - 1) or (np.diff(marks) <= 0).any() or marks[0] < 0:
            raise InputError(f"The episodes' ends or lengths do not add up to the {count} rows of actions.")
        else:
            # They count rows, or else name each episode's last.
            ends[marks.astype(int) - (marks[-1] == count)] = True
    for name in ("terminations", "truncations", "dones"):
        ends |= _flags(fields, name, count)
    ends = ends[:-1]
    if "episode_starts" in fields:
        starts = np.asarray(fields["episode_starts"])
        is_listed = starts.size != count and starts.dtype.kind in "iu"
        ends |= np.isin(np.arange(1, count), starts) if is_listed else _flags(fields, "episode_starts", count)[1:]
    # A count of episodes or of steps, under the same name, marks nothing.
    if np.size(fields.get("episode_index", ())) == count:
        index = _column(fields, "episode_index", count)
        ends |= index[1:] != index[:-1]
    if np.size(fields.get("frame_index", ())) == count:
        clock = _column(fields, "frame_index", count)
        ends |= clock[1:] < clock[:-1]
    return np.asarray(ends)
