"""Copies of a Gymnasium environment on several cores. Python steps them, so each core needs a process."""

import contextlib
import os
import pickle
import subprocess
import sys
import weakref
from collections.abc import Callable, Sequence
from typing import IO, Any, cast

from tutee import process
from tutee.arrays import Array, spans
from tutee.errors import RunError
from tutee.randomness import global_streams
from tutee.sim.blocks import Blocks, shares
from tutee.sim.environment import Step
from tutee.sim.gymnasium.copies import Copies, made_for_row


class Processes(Blocks["_Worker | Copies"]):
    """The same steps as one :class:`Copies` would take. This process steps the first block, which ``copy`` makes."""

    def __init__(self, make: Callable[[], Any], copy: Callable[[int], Any], size: int, processes: int):
        ours, *theirs = spans(shares(size, processes))
        self._workers = [_Worker(make, range(rows.start, rows.stop)) for rows in theirs]
        self._own = Copies([*map(copy, range(ours.stop))], borrowed=False)
        super().__init__([self._own, *self._workers], self._own)

    def step(self, action: Array) -> Step:
        for worker, block in zip(self._workers, self.blocks[1:], strict=True):
            worker.send("step", action[block], self.levels)
        self._own.levels = self.levels
        first = self._own.step(action[self.blocks[0]])
        return self.joined([first, *(worker.answer() for worker in self._workers)])

    def retire(self, rows: Array) -> None:
        for part, block in self.each():
            part.retire(rows[block])

    def attribute(self, name: str) -> Any:
        return self._own.attribute(name)


class _Worker:
    """A process that holds some copies. It ends when its input does, so it cannot outlive this one."""

    levels = (1.0, 1.0)

    def __init__(self, make: Callable[[], Any], rows: range):
        self.size = len(rows)
        # Not multiprocessing, which would run the caller's script again, and which a cluster's workers may not use.
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-W", "ignore", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "OPENBLAS_NUM_THREADS": "1"},
            start_new_session=True,
        )
        self._end = weakref.finalize(self, self.process.communicate)
        self.send(make, rows)

    def close(self) -> None:
        self._end()

    def send(self, *message: Any) -> None:
        with contextlib.suppress(OSError):  # If it has died, the answer says so.
            _write(message, self.process.stdin)

    def answer(self) -> Any:
        try:
            return pickle.load(cast(IO[bytes], self.process.stdout))
        except (EOFError, pickle.UnpicklingError):
            raise RunError(
                "A process that steps the environment has died; any traceback is above. "
                "With --threads 1, the environment is stepped in the main process."
            ) from None

    def reset(self, seeds: Sequence[int]) -> Any:
        self.send("reset", seeds, self.levels)
        return self.answer()

    def retire(self, rows: Array) -> None:
        self.send("retire", rows, self.levels)
        self.answer()


def _write(message: Any, pipe: Any) -> None:
    pipe.write(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))
    pipe.flush()


def _serve() -> None:
    # A scheduler signals every process, but the run must first finish its step and save.
    process.ignore_signals()
    process.outlive_readers()
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # What the environment prints must not be taken for an answer.
    with contextlib.suppress(EOFError, BrokenPipeError):
        make, rows = pickle.load(sys.stdin.buffer)
        with contextlib.closing(Copies([made_for_row(make, row) for row in rows], borrowed=False)) as copies:
            streams = contextlib.ExitStack()
            while True:
                method, argument, copies.levels = pickle.load(sys.stdin.buffer)
                if method == "reset":
                    # An environment may draw from NumPy's global generator.
                    streams.close()
                    streams.enter_context(global_streams(*argument))
                _write(getattr(copies, method)(argument), answers)


if __name__ == "__main__":
    _serve()
