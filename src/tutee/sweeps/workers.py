"""Where a sweep's cells are trained: the executor interface, and processes on this machine."""

import contextlib
import itertools
import math
import os
import queue
import signal
import threading
import traceback
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any, NamedTuple

import loky
import psutil

from tutee.api.planning import RunPlan
from tutee.errors import InputError, RunError, TuteeError
from tutee.process import outlive_readers
from tutee.runs.display import Display
from tutee.runs.folder import Folder

ATTEMPTS = 3
"""How often a cell is started before it is blamed for its workers' deaths."""


class Order(NamedTuple):
    """The arguments of one ``train``, as the user gave them, and the fingerprints that the sweep began with.

    A search pauses a run once it has done ``until`` steps, and may later have it go on.
    """

    task: Any
    method: Any
    settings: Mapping[str, Any]
    fingerprints: Mapping[str, str] = {}
    until: float = math.inf

    def seeded(self, seed: int) -> "Order":
        return self._replace(settings={**self.settings, "seed": seed})

    def plan(self) -> RunPlan:
        """Refuses if the user's code or data has changed since the sweep began."""
        try:
            plan = RunPlan.make(self.task, self.method, self.settings)
            found = plan.fingerprints()
        except (InputError, SyntaxError) as error:
            if not self.fingerprints:
                raise
            raise Changed(f"What the sweep reads has changed since it began: {error}") from None
        for name in sorted(found.keys() & self.fingerprints.keys()):
            if found[name] != self.fingerprints[name]:
                raise Changed(f"The {name} has changed since the sweep began. Put it back, and repeat the command.")
        return plan


class Halt(TuteeError):
    """No more cells can be started. Those that are done stay so."""


class Changed(Halt, InputError):
    """Further runs would not belong with the earlier ones."""


class Disconnected(Halt, RunError):
    """The workers cannot be reached."""


def train_cell(order: Order, path: Path) -> str:
    """Start or finish one run. Gives what went wrong, or nothing."""
    from tutee.api.training import carry_out

    try:
        record = Folder(path).record() if (path / "run.json").exists() else None
        goes_on = record is not None and record.stopped and record.done < order.until
        carry_out(
            order.plan(), path, Display(False), False, extends=goes_on, callback=lambda row: row["step"] < order.until
        )
    except Halt:
        raise
    except TuteeError as error:
        return str(error)
    except KeyboardInterrupt:
        return "It was interrupted."
    except Exception as error:
        where = traceback.extract_tb(error.__traceback__)[-1]
        return f"{type(error).__name__}: {error} ({Path(where.filename).name}, line {where.lineno})"
    return ""


def thread_limits(threads: int) -> dict[str, str]:
    """The environment variables that hold a new process to so many cores. XLA reads the first."""
    return dict.fromkeys(("PJRT_NPROC", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "LOKY_MAX_CPU_COUNT"), str(threads))


class Workers(ThreadPoolExecutor):
    """An executor in which each thread sees one cell through, wherever that is trained."""

    def __init__(self, window: int):
        super().__init__(window)
        self.window = window

    def outcomes(self, cells: Iterable[tuple[Order, RunPlan, Path]]) -> Iterator[tuple[Path, str]]:
        """Train cells, and give each one's path and error as it ends. A :class:`Halt` waits for those in hand."""
        waiting, halt = iter(cells), None
        running: dict[Future[str], Path] = {}
        while True:
            # A bounded window keeps the wait cheap, however many cells there are.
            for order, plan, path in itertools.islice(waiting, 0 if halt else self.window - len(running)):
                running[self.submit(self.train, order, plan, path.absolute())] = path
            if not running:
                break
            # On Windows, only a wait with a time limit heeds Ctrl-C.
            for future in wait(running, 1.0, FIRST_COMPLETED).done:
                path = running.pop(future)
                if isinstance(stop := future.exception(), Halt):
                    halt = halt or stop
                else:
                    yield path, future.result()
        if halt:
            raise halt

    @abstractmethod
    def train(self, order: Order, plan: RunPlan, path: Path) -> str:
        """Leave the finished run in ``path``, or say what went wrong."""

    @abstractmethod
    def stop(self) -> None:
        """End the cells in hand, and release the workers."""

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self.stop()
        super().shutdown(wait, cancel_futures=True)


class LocalWorkers(Workers):
    """Spawned processes that stay for many cells, and so compile once.

    Each has an executor to itself, so that its death costs no other cell anything.
    """

    def __init__(self, count: int | None, threads: int):
        super().__init__(count or max(loky.cpu_count() // threads, 1))
        self._cores, self._stopping = threads, False
        self._idle: queue.SimpleQueue[tuple[Any, psutil.Process]] = queue.SimpleQueue()
        self._busy: set[psutil.Process] = set()

    def train(self, order: Order, plan: RunPlan, path: Path) -> str:
        for _ in range(ATTEMPTS):
            with contextlib.suppress(BrokenExecutor, psutil.NoSuchProcess):
                executor, process = self._worker()
                self._busy.add(process)
                try:
                    error: str = "" if self._stopping else executor.submit(train_cell, order, path).result()
                except Halt:
                    self._idle.put((executor, process))
                    raise
                finally:
                    self._busy.discard(process)
                self._idle.put((executor, process))
                return error
            if self._stopping:
                break
        return f"Its worker died {ATTEMPTS} times; it may have run out of memory."

    def _worker(self) -> tuple[Any, psutil.Process]:
        with contextlib.suppress(queue.Empty):
            return self._idle.get_nowait()
        # loky would take JAX's own memory for a leak, and replace the worker with one that must compile again.
        variables = thread_limits(self._cores) | {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e15"}
        executor = loky.ProcessPoolExecutor(1, initializer=_serve, initargs=(os.getpid(),), env=variables)
        return executor, psutil.Process(executor.submit(os.getpid).result())

    def stop(self) -> None:
        self._stopping = True
        for process in list(self._busy):
            with contextlib.suppress(psutil.NoSuchProcess):
                process.terminate()  # A training loop answers this by saving.

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        super().shutdown(wait)
        while not self._idle.empty():
            self._idle.get()[0].shutdown(kill_workers=True)


def _serve(parent: int) -> None:
    """A worker leaves Ctrl-C to its parent, and dies with it, so that no orphan holds a run's lock."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    outlive_readers()

    def outlive() -> None:
        with contextlib.suppress(psutil.NoSuchProcess):
            process = psutil.Process(parent)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                threading.Event().wait(0.1)
        os._exit(1)

    threading.Thread(target=outlive, daemon=True).start()
