"""``search.json``: the candidates of a search, and what each has scored."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from tutee.figures import Table
from tutee.runs import storage
from tutee.runs.folder import Row
from tutee.settings import as_flag

JOURNAL = "search.json"
DEFAULTS, FOUND = "defaults", "found"
"""The groups of the sweep that follows a search."""
RUNGS = (0.25, 0.5, 1.0)
"""The shares of its budget after which a candidate is scored."""


class Candidate(msgspec.Struct):
    """Its settings; for each rung that it reached, its scores and their merit; and why it failed, if it did."""

    settings: dict[str, Any]
    scores: list[Row] = []
    merits: list[list[float]] = []
    error: str = ""

    @property
    def rank(self) -> tuple[bool, int, list[float]]:
        return not self.error, len(self.merits), self.merits[-1] if self.merits else []


class Journal(msgspec.Struct):
    """``identity`` is all that a repeated command must keep."""

    format: int
    identity: dict[str, Any]
    candidates: list[Candidate] = []

    @classmethod
    def read(cls, path: Path) -> "Journal":
        journal = storage.read_json(path / JOURNAL, cls)
        storage.require_format(path / JOURNAL, journal.format)
        return journal

    def write(self, path: Path) -> None:
        storage.write_json(path / JOURNAL, self, indent=2)

    @property
    def ranked(self) -> list[Candidate]:
        """The worst first."""
        return sorted(self.candidates, key=lambda one: one.rank)

    def table(self) -> Table:
        names, headline = list(self.candidates[0].settings), next(iter(self.ranked[-1].scores[-1]), "")
        rows = []
        for one in reversed(self.ranked):
            scores = [row.get(headline, "") for row in one.scores] + [""] * (len(RUNGS) - len(one.scores))
            outcome = one.error or ("finished" if len(one.scores) == len(RUNGS) else "stopped early")
            rows.append([folder_name(self.candidates.index(one)), *map(text, one.settings.values()), *scores, outcome])
        header = ["candidate", *names, *(f"{headline} at {share:.0%}" for share in RUNGS), "outcome"]
        caption = "The best is first. All had one seed, and luck flatters the winner, so trust the fresh seeds above."
        return Table("Candidates", header, rows, caption)


def folder_name(index: int) -> str:
    return f"candidates/{index + 1}"


def flags(settings: Mapping[str, object]) -> str:
    """Settings as a command takes them."""
    words: list[str] = []
    for name, value in settings.items():
        is_switch = isinstance(value, bool)
        words += [as_flag(name if value else f"no_{name}")] if is_switch else [as_flag(name), text(value)]
    return shlex.join(words)


def text(value: object) -> str:
    """A setting as it is typed."""
    if isinstance(value, list | tuple):
        return ",".join(map(str, value))
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)
