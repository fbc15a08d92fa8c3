"""Progress on standard error: a bar on a terminal, and occasional lines elsewhere."""

import contextlib
import sys
import time
from collections.abc import Mapping
from typing import Any

from tqdm import tqdm

from tutee.runs.record import duration
from tutee.statistics import number

SECONDS_BETWEEN_LINES, LONGEST_SILENCE = 5.0, 60.0
"""Lines come ever less often, so that a long run does not fill its log."""


class Display:
    """Shows nothing unless ``shown``. Use it as a context manager."""

    def __init__(self, shown: bool):
        self._shown, self._last, self._done = shown, time.monotonic(), 0
        self._bar: Any = None
        self._start: tuple[float, int] | None = None
        self._patience = SECONDS_BETWEEN_LINES
        self._latest: dict[str, float] = {}

    def say(self, line: str) -> None:
        if self._shown:
            # Progress that nobody reads must not end a run.
            with contextlib.suppress(OSError):
                tqdm.write(line, file=sys.stderr)

    def advance(self, done: int, total: int, unit: str, metrics: Mapping[str, float]) -> None:
        if not self._shown:
            return
        # A step in which no episode ended has no score, so the fullest row decides what leads.
        self._latest = dict(metrics) if len(metrics) > len(self._latest) else self._latest | dict(metrics)
        leading = ", ".join(f"{name} {number(value)}" for name, value in list(self._latest.items())[:2])
        now = time.monotonic()
        # The first call follows the compiling, which says nothing of the pace.
        began, first = self._start = self._start or (now, done)
        left = f", {duration((total - done) * (now - began) / (done - first))} left" if first < done < total else ""
        status = f"{done:,} {unit.rpartition(' ')[2]}{left}" + (f": {leading}" if leading else "")
        if sys.stderr.isatty():
            if self._bar is None:
                layout = "{percentage:3.0f}%|{bar:12}| {desc}"
                self._bar = tqdm(total=total, initial=done, desc=status, bar_format=layout, dynamic_ncols=True)
            self._bar.set_description_str(status, refresh=False)
            self._bar.update(done - self._bar.n)
        elif done > self._done and (done >= total or now - self._last > self._patience):
            self._last, self._done = now, done
            self._patience = min(max(SECONDS_BETWEEN_LINES, (now - began) / 10), LONGEST_SILENCE)
            self.say(f"{100 * done // total:3}% {status}")

    def __enter__(self) -> "Display":
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()
        self._bar, self._start, self._done, self._latest = None, None, 0, {}
