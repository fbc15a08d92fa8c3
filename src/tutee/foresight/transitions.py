"""Recorded transitions, and their CSV form."""

import csv
import io
import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tutee.arrays import Array
from tutee.errors import InputError

MOST = 1_000_000
"""Transitions."""


class Transitions(NamedTuple):
    """States (N, n), actions (N, m), the states one period later (N, n), and the times of the first (N,)."""

    states: Any
    actions: Any
    next_states: Any
    times: Any = None

    def checked(self) -> "Transitions":
        """The same, as finite float arrays that fit each other. Missing times are zero."""
        states, actions, following = (np.asarray(part, float) for part in self[:3])
        actions = actions[:, None] if actions.ndim == 1 else actions
        times = np.zeros(states.shape[:1]) if self.times is None else np.asarray(self.times, float)
        rows = states.shape[:1]
        if states.ndim != 2 or following.shape != states.shape or actions.shape[:-1] != rows or times.shape != rows:
            raise InputError(
                "Transitions need states (N, n), actions (N, m), next states (N, n) and times (N,), "
                f"not {states.shape}, {actions.shape}, {following.shape} and {times.shape}."
            )
        if not 1 <= len(states) <= MOST:
            raise InputError(f"Give from 1 to {MOST:,} transitions, not {len(states):,}.")
        finite = np.isfinite(np.column_stack([states, actions, following, times])).all(1)
        if not finite.all():
            raise InputError(f"Transition {finite.argmin()} is not finite. Leave it out.")
        return Transitions(states, actions, following, times)

    def take(self, rows: Any) -> "Transitions":
        """Some of the rows of checked transitions."""
        return Transitions(*(part[rows] for part in self))

    @classmethod
    def join(cls, parts: Sequence["Transitions"]) -> "Transitions":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def to_csv(self, states: Sequence[str], actions: Sequence[str]) -> str:
        """The text that :meth:`read` reads, given the names of the state's and the action's components."""
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(
            [[*_columns(states, actions), "t"], *np.column_stack(self.checked()).tolist()]
        )
        return text.getvalue()

    @classmethod
    def read(cls, path: str | os.PathLike[str], states: Sequence[str], actions: Sequence[str]) -> "Transitions":
        """A CSV file with a column for each named state and action, ``next_`` each state, and optionally ``t``."""
        try:
            with Path(path).open(encoding="utf-8-sig", newline="") as file:
                table = _numbers(csv.reader(file, skipinitialspace=True), _columns(states, actions), path)
        except OSError as error:
            raise InputError(f"Cannot read the transitions in {path}: {error.strerror}.") from None
        except (UnicodeDecodeError, csv.Error):
            raise InputError(f"{path} is not CSV text in UTF-8. Save it as CSV UTF-8.") from None
        *parts, times = np.split(table, np.cumsum([len(states), len(actions), len(states)]), axis=1)
        return cls(parts[0], parts[1], parts[2], times[:, 0] if times.size else None).checked()


def _columns(states: Sequence[str], actions: Sequence[str]) -> list[str]:
    return [*states, *actions, *(f"next_{name}" for name in states)]


def _numbers(reader: Any, wanted: list[str], path: str | os.PathLike[str]) -> Array:
    filled = (row for row in reader if any(cell.strip() for cell in row))
    header = [name.strip().casefold() for name in next(filled, [])]
    names = wanted + ["t"] * ("t" in header)
    for name in names:
        if (count := header.count(name.casefold())) != 1:
            raise InputError(
                f"{path} has {count or 'no'} column{'s' * (count > 1)} {name!r}. Its first line must name the "
                f"columns, separated by commas: {','.join(wanted)}, and optionally t."
            )
    places, rows = [header.index(name.casefold()) for name in names], []
    for row in filled:
        if len(row) <= max(places) or any(cell.strip() for cell in row[len(header) :]):
            raise InputError(
                f"Line {reader.line_num} of {path} has {len(row)} cells, but the header has {len(header)}."
            )
        rows.append([_number(row[place]) for place in places])
        if not math.isfinite(sum(rows[-1])):
            place = places[int(np.isfinite(rows[-1]).argmin())]
            raise InputError(
                f"Line {reader.line_num} of {path} has {row[place]!r} for {header[place]}. "
                "Write a finite number, with a decimal point, or delete the line."
            )
        if len(rows) > MOST:
            raise InputError(f"{path} has more than {MOST:,} transitions. Keep a sample of them.")
    if not rows:
        raise InputError(f"{path} has a header but no transitions.")
    return np.array(rows)


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan
