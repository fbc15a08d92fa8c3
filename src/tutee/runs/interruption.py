"""Ctrl-C, held until the step in hand is finished and saved."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tutee import process


class Interrupted(KeyboardInterrupt):
    """Training stopped on request, after saving to ``path``."""

    def __init__(self, path: Path):
        super().__init__(path)
        self.path = path


@contextlib.contextmanager
def held() -> Iterator[threading.Event]:
    """Set an event on Ctrl-C, or on the SIGTERM of a job scheduler. A second Ctrl-C interrupts at once."""
    asked, received = threading.Event(), set()

    def notice(number: int, _: Any) -> None:
        if number == signal.SIGINT and number in received:
            raise KeyboardInterrupt
        received.add(number)
        asked.set()

    is_main = threading.current_thread() is threading.main_thread()
    heeded = [number for number in process.STOPS if signal.getsignal(number) != signal.SIG_IGN]
    before = {number: signal.signal(number, notice) for number in heeded if is_main}
    try:
        yield asked
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
