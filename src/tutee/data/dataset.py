"""What every format's reader gives: episodes as they were written, and what the dataset declares about them."""

import contextlib
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from msgspec import structs

from tutee.arrays import Array, Raw
from tutee.data.episodes import Demonstrations, conform, naming
from tutee.data.frames import StoredFrames
from tutee.data.layouts import episodes_of, with_terminations
from tutee.data.matching import Matching
from tutee.errors import InputError
from tutee.sim.environment import Space
from tutee.spaces import Observations, Part, Spaces
from tutee.spaces.parts import PRIVILEGED

_FAILURES = OSError, LookupError, ValueError, TypeError, AttributeError, AssertionError, RuntimeError


@dataclass(frozen=True)
class Dataset:
    """Episodes that have not been checked yet.

    Attributes:
        name: what messages call it.
        period: seconds between actions.
        frame_skip: physics steps between actions, in a Gymnasium MuJoCo environment.
        is_minari: whether its format promises an observation after each last action.
        parts: of its observations, if it names them in a way of its own. Its episodes are then already apart, and
            each action is one flat row.
        is_ordered: whether the user gave the order of those parts.
        unread: the names of what it holds and was not read.
    """

    name: str
    episodes: Sequence[Mapping[str, Raw]]
    observation_space: Space | None = None
    action_space: Space | None = None
    period: float | None = None
    frame_skip: float | None = None
    is_minari: bool = False
    parts: Observations | None = None
    is_ordered: bool = False
    action_names: tuple[str, ...] = ()
    unread: tuple[str, ...] = ()

    def laid_out(self, spaces: Spaces | None = None) -> tuple[list[Mapping[str, Raw]], tuple[str, ...]]:
        """Its episodes, each apart and in Minari's fields; and the names of the arrays that were not read."""
        if self.is_minari or self.parts:
            return with_terminations(self.episodes), self.unread
        rank = len(min(spaces.observations.parts, key=lambda part: part.path).shape) if spaces else None
        episodes, unread = list[Mapping[str, Raw]](), dict[str, None]()
        for index, given in enumerate(self.episodes):
            with naming(self.name, index):
                found, names = episodes_of(given, rank)
            episodes += found
            unread |= dict.fromkeys(names)
        return with_terminations(episodes), tuple(unread)

    def conform(self, spaces: Spaces, tick: float | None = None) -> Demonstrations:
        """The episodes, once they are known to fit a task whose physics step takes ``tick`` seconds."""
        period = self.period or (tick and self.frame_skip and tick * self.frame_skip)
        if period and spaces.period and not math.isclose(period, spaces.period, rel_tol=0.01):
            raise InputError(
                f"In {self.name}, every episode has a control_period of {period:g} s, but the task's is "
                f"{spaces.period:g} s, so its steps would mislead. Record at the task's period."
            )
        episodes, unread = self.laid_out(spaces)
        if self.parts is None:
            stored = spaces.seeing(spaces.observations.hidden()) if _hides(episodes, spaces.observations) else spaces
            return replace(conform(episodes, stored, self.name, self.is_minari), spaces=spaces, unread=unread)
        try:
            matching = Matching(self.parts, spaces.observations, is_ordered=self.is_ordered)
        except InputError as error:
            raise InputError(
                f"{self.name} does not fit the task. {error} If the task has one flat observation, list its pieces "
                "in order, with --observations A,B."
            ) from None
        order = action_order(self.action_names, spaces.actions.names)
        flat = structs.replace(spaces.actions, parts=(Part((), (spaces.actions.width,)),))
        rows = [{**one, "actions": one["actions"][:, order]} for one in episodes]
        own = conform(rows, Spaces(self.parts, flat), self.name).episodes
        matched = [one._replace(observations=matching(one.observations)) for one in own]
        return Demonstrations(spaces, matched, self.name, (*unread, *matching.unused))


def _hides(episodes: Sequence[Mapping[str, Raw]], wanted: Observations) -> bool:
    """Whether the episodes were recorded with cameras, which made the wanted parts privileged."""
    seen = episodes[0].get("observations") if episodes else None
    if wanted.images or not isinstance(seen, Mapping) or PRIVILEGED not in seen:
        return False
    return not all(part.path and part.path[0] in seen for part in wanted.parts)


def files_in(path: Path, suffixes: Sequence[str]) -> list[Path]:
    """The file itself or those in a folder, if they have such a suffix, with ``2.csv`` before ``10.csv``."""
    files = [one for one in path.iterdir() if not one.name.startswith(".")] if path.is_dir() else [path]
    found = [one for one in files if one.suffix.lower() in suffixes]
    return sorted(found, key=lambda one: re.sub(r"\d+", lambda digits: digits[0].zfill(20), one.name))


def action_order(given: Sequence[str], wanted: Sequence[str]) -> slice | list[int]:
    """The columns that put actions in the wanted order, if both sides have the same names; or else all, as they are."""
    return [given.index(name) for name in wanted] if given and sorted(given) == sorted(wanted) else slice(None)


def named_parts(observations: Mapping[str, Array | StoredFrames]) -> Observations:
    """The parts of one episode's observations, in their own order."""
    return Observations(
        tuple(Part((name,), x.shape[1:], image=isinstance(x, StoredFrames)) for name, x in observations.items())
    )


def at_the_end(flag: bool, steps: int) -> Array:
    """A flag for each step, of which only the last may be true."""
    flags: Array = (np.arange(steps) == steps - 1) & flag
    return flags


@contextlib.contextmanager
def reading(name: str, what: str, *others: type[Exception]) -> Iterator[None]:
    """Turn a library's failure to read a part of a dataset into one line. ``others`` are its own kinds of error."""
    failures: tuple[type[Exception], ...] = (*_FAILURES, *others)
    try:
        yield
    except InputError:
        raise
    except ImportError as error:
        raise InputError(f"Cannot read {name}: {error}") from None
    except failures as error:
        reason = " ".join(str(error).split()) or "it is not of the declared form"
        raise InputError(
            f"In {name}, {what} is damaged or cut short ({reason}). Copy or record the dataset again."
        ) from None
