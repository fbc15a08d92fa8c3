"""Progress on standard error: a bar on a terminal, and occasional lines elsewhere."""

import contextlib
import sys
import time
from collections.abc import Mapping
from typing import Any

from tqdm import tqdm

from tutee.statistics import number

SECONDS_BETWEEN_LINES = 5.0


class Display:
    """Shows nothing unless ``shown``. Use it as a context manager."""

    def __init__(self, shown: bool):
        self._shown, self._last, self._done = shown, time.monotonic(), 0
        self._bar: Any = None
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
        if sys.stderr.isatty():
            if self._bar is None:
                layout = "{percentage:3.0f}%|{bar}| {n:,}/{total:,} [{elapsed}<{remaining}{postfix}]"
                self._bar = tqdm(total=total, initial=done, bar_format=layout, dynamic_ncols=True)
            self._bar.set_postfix_str(leading, refresh=False)
            self._bar.update(done - self._bar.n)
        elif done > self._done and (done >= total or time.monotonic() - self._last > SECONDS_BETWEEN_LINES):
            self._last, self._done = time.monotonic(), done
            self.say(f"{done:,} of {total:,} {unit}" + (f": {leading}" if leading else ""))

    def __enter__(self) -> "Display":
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()
        self._bar, self._done, self._latest = None, 0, {}
