"""CSV files: a row for each step, and a file for each episode or a column that names it."""

import csv
import datetime
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from tutee.arrays import Array, Raw
from tutee.data.columns import Columns, chosen
from tutee.data.dataset import Dataset, named_parts
from tutee.data.episodes import PER_STEP
from tutee.data.layouts import SPELLINGS, episodes_of
from tutee.errors import InputError

SUFFIXES = (".csv", ".tsv")
MARKS = (*PER_STEP, "dones", "episode_starts", "episode_index", "frame_index")
TIME = re.compile(r"(t|time|time[ _]?stamps?|stamp|seconds|elapsed)([ _]?[(\[]?(?P<unit>s|sec|ms|us|ns)[)\]]?)?")
SECONDS = {"ms": 1e-3, "us": 1e-6, "ns": 1e-9}
NO_INPUT = re.compile(r"|unnamed: \d+|index|task_index|(is_)?success|next[._ ].*")
"""Row numbers, and what is only known after the action."""
ACTION = re.compile(r"actions?([^a-z].*)?")
WORDS = {"true": 1.0, "false": 0.0}


class _Sheet:
    """One file's cells as text, by column. ``lines`` has each row's place in the file."""

    def __init__(self, path: Path):
        self.path = path
        try:
            with path.open(encoding="utf-8-sig", newline="") as file:
                text = [line if line.strip() else "\n" for line in file]
            top = next((line for line in text if line.strip()), "")
            reader = csv.reader(text, delimiter=max("\t;,", key=top.count), skipinitialspace=True)
            rows = {reader.line_num: row for row in reader if any(map(str.strip, row))}  # noqa: B035
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from None
        except (UnicodeDecodeError, csv.Error) as error:
            raise InputError(f"{path} is not a table in UTF-8 text ({error}). Save it as CSV in UTF-8.") from None
        if len(rows) < 2:
            raise InputError(f"{path} has no steps. It needs a row of names, and then a row for each step.")
        (top_line, *self.lines), (header, *body) = rows, rows.values()
        # numpy.savetxt writes the names as a comment.
        header = [name.strip() for name in (header[0].removeprefix("# "), *header[1:])]
        width = len(header) - next((index for index, name in enumerate(header[::-1]) if name), len(header))
        if width < 2:
            raise InputError(
                f"In {path}, line {top_line} is not a row of column names with commas, semicolons or tabs between "
                "them. Delete any title or note above those."
            )
        for line, row in rows.items():
            if len(row) < width or any(map(str.strip, row[width:])):
                raise InputError(
                    f"In {path}, line {line} has {len(row)} cells, but line {top_line} names {width} columns. Begin "
                    "the file with its one row of names, and repair any row that is cut short."
                )
        for name in header[:width]:
            if header[:width].count(name) > 1 or re.fullmatch(r"[-+]?\d*\.\d+(e.*)?", name):
                raise InputError(
                    f"In {path}, line {top_line} must give each column a name of its own, unlike {name!r}. Begin the "
                    "file with one row of names."
                )
        self.cells = {name: [row[index].strip() for row in body] for index, name in enumerate(header[:width])}

    def is_text(self, name: str) -> bool:
        """Whether no cell even looks like a number. A column with only some such cells is refused, not left out."""
        return not any(re.match(r"\W{0,2}\d|nan$|true$|false$", cell.lower()) for cell in self.cells[name])

    def column(self, name: str) -> list[str]:
        if name not in self.cells:
            raise InputError(f"{self.path} has no column {name!r}, as the first file has. Give all the same columns.")
        return self.cells[name]

    def numbers(self, name: str, is_time: bool = False, is_input: bool = False) -> Array:
        values = np.array([_number(cell, is_time) for cell in self.column(name)])
        for row in np.flatnonzero(~np.isfinite(values))[:1]:
            other = ", or leave the column out by naming the others with --observations" * is_input
            raise InputError(
                f"In {self.path}, line {self.lines[row]} has {self.cells[name][row]!r} under {name!r}. Write a finite "
                f"number such as -1234.5 there{other}."
            )
        return values


def _number(cell: str, is_time: bool) -> float:
    try:
        return float(cell)
    except ValueError:
        if is_time and re.match(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d", cell):
            try:
                return datetime.datetime.fromisoformat(cell).replace(tzinfo=datetime.UTC).timestamp()
            except ValueError:
                return np.nan
        return WORDS.get(cell.lower(), np.nan)


def read_tables(files: Sequence[Path], name: str, columns: Columns) -> Dataset:
    first = _Sheet(files[0])
    names, what = list(first.cells), f"column of {files[0].name}"
    plain = {key: key.lower().replace(" ", "_") for key in names}
    actions = chosen(columns.actions, names, what) or [key for key in names if ACTION.fullmatch(plain[key])]
    if not actions:
        raise InputError(f"Say which columns of {name} are actions, with --actions A,B. It has: {', '.join(names)}.")
    others = [key for key in names if key not in actions]
    wanted = chosen(columns.observations, others, what)
    clocks = [key for key in others if TIME.fullmatch(plain[key])]
    marking = [key for key in others if SPELLINGS.get(plain[key]) in MARKS and key not in clocks]
    marks = {SPELLINGS[plain[key]]: key for key in marking[::-1]}
    if columns.episode_column:
        marks["episode_index"] = chosen(columns.episode_column, others, what)[0]
    reserved = {*clocks, *marking, *marks.values(), *(key for key in others if NO_INPUT.fullmatch(plain[key]))}
    # A pattern such as * must not make an input of the time.
    inputs = [key for key in wanted if key not in reserved or "*" not in str(columns.observations)]
    inputs = inputs or [key for key in others if key not in reserved and not first.is_text(key)]
    if not inputs:
        raise InputError(f"{name} has no columns of numbers left to be inputs. Add what the robot sensed.")
    clock = clocks[0] if clocks else None
    sheets = (first if path == files[0] else _Sheet(path) for path in files)
    found = [one for sheet in sheets for one in _episodes(sheet, inputs, actions, marks, clock)]

    steps = np.concatenate([np.diff(times) for _, times, _ in found])
    usual = float(np.median(steps)) if len(steps) else 0.0
    if clock and len(steps) and usual <= 0:
        raise InputError(f"In {name}, most rows have the {clock!r} of the row before. Log it with more digits.")
    episodes = [
        _stretch(episode, rows)
        for episode, times, where in found
        for rows in columns.stretches(times, usual or 1.0, where)
    ]
    return Dataset(
        name,
        episodes,
        period=1 / columns.fps if columns.fps else _period(steps, plain[clock]) if clock and len(steps) else None,
        parts=named_parts(episodes[0]["observations"]),
        action_names=tuple(actions),
        unread=tuple(key for key in others if key and key not in (*inputs, *marks.values(), clock)),
    )


def _episodes(
    sheet: _Sheet, inputs: Sequence[str], actions: Sequence[str], marks: dict[str, str], clock: str | None
) -> Iterator[tuple[dict[str, Raw], Array, str]]:
    """Each episode, with its times and the words for where it lies."""
    count = len(sheet.lines)
    fields: dict[str, Raw] = {field: sheet.numbers(key) for field, key in marks.items() if field != "episode_index"}
    times = sheet.numbers(clock, is_time=True) if clock else fields.get("frame_index", np.arange(count))
    if "episode_index" in marks:
        fields["episode_index"] = _episode_names(sheet, marks["episode_index"])
    else:
        fields.setdefault("frame_index", times)
    taken = np.column_stack([sheet.numbers(key) for key in actions])
    is_whole = all(re.fullmatch(r"[-+]?\d{1,9}", cell) for key in actions for cell in sheet.cells[key])
    seen = {key: sheet.numbers(key, is_input=True) for key in inputs}
    # The rows' numbers stand in for the observations, to learn where the cuts fall.
    for episode in episodes_of(fields | {"observations": np.arange(count), "actions": taken}, 0)[0]:
        rows = episode["observations"]
        episode |= {"observations": {key: values[rows] for key, values in seen.items()}}
        episode["actions"] = taken[rows].astype(int if is_whole else float)
        yield episode, times[rows], f"In {sheet.path}, the episode from line {sheet.lines[rows[0]]}"


def _episode_names(sheet: _Sheet, key: str) -> Array:
    names = np.array(sheet.column(key))
    starts = np.flatnonzero(np.append(True, names[1:] != names[:-1]))
    firsts = starts[np.unique(names[starts], return_index=True)[1]]
    for row in np.union1d(np.setdiff1d(starts, firsts), np.flatnonzero(names == ""))[:1]:
        raise InputError(
            f"In {sheet.path}, line {sheet.lines[row]} has {str(names[row])!r} under {key!r}. Name each row's "
            "episode, and keep the rows of an episode together."
        )
    return names


def _stretch(episode: dict[str, Raw], rows: slice) -> dict[str, Raw]:
    own = {key: values[rows] for key, values in episode.items() if key != "observations"}
    return own | {"observations": {key: values[rows] for key, values in episode["observations"].items()}}


def _period(steps: Array, clock: str) -> float | None:
    """In seconds. A clock with no unit that advances by 1 or more counts something else, such as steps."""
    match, usual = TIME.fullmatch(clock), np.median(steps)
    unit = match["unit"] if match else None
    # The mean is finer than the median where times are rounded, as 0.033 and 0.034 are.
    period = float(steps[np.abs(steps - usual) <= usual / 2].mean()) * SECONDS.get(unit or "", 1.0)
    return float(f"{period:.6g}") if unit or period < 1 else None
