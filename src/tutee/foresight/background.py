"""Rounds of tuning on a thread of their own, beside a control loop that has a deadline."""

import contextlib
import functools
import math
import os
import sys
import time
from collections.abc import Callable
from concurrent import futures

from tutee.foresight.tuner import Checked

clock = time.perf_counter
"""Seconds. Tests replace it."""


def _give_way() -> None:
    """On Linux, keep this thread from taking the control loop's core as it wakes, or its real-time priority."""
    if sys.platform == "linux":
        # A sandbox may forbid it, and the tuner works without.
        with contextlib.suppress(OSError):
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


class Background:
    """One round at a time. Its thread starts with the first, and ends once this object is dropped.

    Attributes:
        seconds: how long the last round took.
    """

    def __init__(self) -> None:
        self._round: futures.Future[Checked] | None = None
        self.seconds = math.inf

    @functools.cached_property
    def _pool(self) -> futures.ThreadPoolExecutor:
        return futures.ThreadPoolExecutor(1, "tutee tuner", _give_way)

    @property
    def is_busy(self) -> bool:
        """Whether a round has begun whose result has not been taken."""
        return self._round is not None

    def begin(self, work: Callable[[], Checked]) -> None:
        def timed() -> Checked:
            began = clock()
            checked = work()
            self.seconds = clock() - began
            return checked

        self._round = self._pool.submit(timed)

    def take(self, patience: float | None) -> Checked | None:
        """The round's result, if it comes within so many seconds; None waits for it. Its error is raised here."""
        running = self._round
        if running is None or not (running.done() or (patience != 0 and futures.wait([running], patience).done)):
            return None
        self._round = None
        return running.result()
