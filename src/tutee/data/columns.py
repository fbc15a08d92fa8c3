"""The user's choice of what to read from a dataset that names its columns."""

import fnmatch
import itertools
from collections.abc import Sequence

import numpy as np

from tutee.arrays import Array
from tutee.errors import InputError, unknown
from tutee.settings import Settings, setting

Names = str | tuple[str, ...] | None
GAP = 1.75
"""Rows that are more periods apart than this have lost one between them. Less is a clock's jitter."""


class Columns(Settings):
    """These apply to LeRobot's, robomimic's and CSV files."""

    observations: Names = setting(
        None, "the dataset's inputs, as names or patterns with *, between commas (default: all)", yields=True
    )
    actions: Names = setting(None, "its actions, in the same way (default: those named action)", yields=True)
    episode_column: str | None = setting(
        None, "the CSV column that names each row's episode (default: episode, or the like)", yields=True
    )
    fps: float | None = setting(None, "a CSV file's rows a second (default: by its time column)", above=0, yields=True)
    split_at_gaps: bool = setting(False, "begin a new episode at a gap in the timestamps, not refuse it", yields=True)
    subset: str | None = setting(None, "the robomimic mask whose episodes are read, such as train", yields=True)

    def stretches(self, times: Array, period: float, where: str) -> list[slice]:
        """The rows of one episode between the gaps in its ``times``, in seconds."""
        steps = np.diff(times) / period
        gaps = np.flatnonzero(~((steps > 0) & (steps < GAP)))
        if len(gaps) and not self.split_at_gaps:
            before, after = times[gaps[0]], times[gaps[0] + 1]
            raise InputError(
                f"{where} has a gap in its timestamps, from {before:.13g} to {after:.13g}, where rows are "
                f"{period:.4g} apart. Drop the episode, or cut it there with --split-at-gaps."
            )
        return [slice(*pair) for pair in itertools.pairwise([0, *gaps + 1, len(times)])]


def chosen(patterns: Names, names: Sequence[str], what: str) -> list[str]:
    """The names that the patterns match, in the patterns' order. Case does not matter."""
    found: list[str] = []
    for pattern in map(str.strip, patterns.split(",") if isinstance(patterns, str) else patterns or ()):
        # Only * is special, since a column's name may well hold brackets.
        wild = pattern.casefold().replace("[", "[[]").replace("?", "[?]")
        own = [pattern] if pattern in names else [x for x in names if fnmatch.fnmatchcase(x.casefold(), wild)]
        if pattern and not own:
            raise unknown(what, pattern, names)
        found += own
    return list(dict.fromkeys(found))
