"""How a tutee process answers signals and closed pipes. It imports little, because it must be in place at once."""

import contextlib
import io
import os
import signal
import sys
import threading
from types import FrameType

STOPS = tuple(getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name))
"""Ctrl-C, a job scheduler's request, and a closed terminal."""
was_stopped = threading.Event()


def is_command_line() -> bool:
    """Whether this process was started as ``tutee`` or ``python -m tutee``."""
    started = sys.argv[0] if sys.argv else ""
    if started == "-m":
        return sys.orig_argv[-len(sys.argv)] in ("tutee", "-mtutee")
    return os.path.basename(started) in ("tutee", "tutee.exe")  # noqa: PTH119


def stop_on_signals() -> None:
    """Make each of the signals a KeyboardInterrupt, raised where it is neither lost nor turned into another error."""

    def later() -> None:
        timer = threading.Timer(0.02, os.kill, (os.getpid(), signal.SIGTERM))
        timer.daemon = True
        timer.start()

    def stop(number: int, frame: FrameType | None) -> None:
        is_insistent = number == signal.SIGINT and was_stopped.is_set()
        was_stopped.set()
        if not is_insistent and _must_finish(frame):
            later()
        # A scheduler may send its signal twice, and the second must not cut the tidying up short.
        elif is_insistent or not isinstance(sys.exception(), KeyboardInterrupt):
            raise KeyboardInterrupt

    def dropped(event: "sys.UnraisableHookArgs") -> None:
        # Python ignores an exception in a finaliser or in a callback of the garbage collector, such as JAX's.
        later() if isinstance(event.exc_value, KeyboardInterrupt) else sys.__unraisablehook__(event)

    sys.unraisablehook = dropped
    # One that is ignored stays so, as under nohup.
    for number in STOPS:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, stop)


def _must_finish(frame: FrameType | None) -> bool:
    """Whether a library is being imported, or a thread started.

    An interrupted import may swallow the exception, or crash. An interrupted start leaves a thread that its owner
    never stops, such as the minute's timer with which JAX looks for a TPU, and the exit would wait for it.
    """
    while frame:
        if "importlib._bootstrap" in frame.f_code.co_filename or frame.f_code is threading.Thread.start.__code__:
            return True
        frame = frame.f_back
    return False


def ignore_signals() -> None:
    for number in STOPS:
        signal.signal(number, signal.SIG_IGN)


class _Outlet(io.FileIO):
    """A standard stream that discards what is written once nobody can read it."""

    failure: OSError | None = None

    def write(self, data: object, /) -> int:
        try:
            return super().write(data)  # type: ignore[arg-type]
        except OSError as error:
            self.failure = error
            with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
                os.dup2(nowhere.fileno(), self.fileno())
            return super().write(data)  # type: ignore[arg-type]


_outlets: dict[str, _Outlet] = {}


def outlive_readers() -> None:
    """Let the work go on when the reader of its output, such as ``head``, has seen enough."""
    for name in ("stdout", "stderr"):
        old = getattr(sys, name)
        # A Windows console has a stream class of its own, and no pipe to break.
        if isinstance(old, io.TextIOWrapper) and not (os.name == "nt" and old.isatty()):
            with contextlib.suppress(OSError):
                old.flush()
                _outlets[name] = _Outlet(old.fileno(), "w", closefd=False)
                # Help and tables use Greek letters, which a Windows pipe cannot encode.
                new = io.TextIOWrapper(io.BufferedWriter(_outlets[name]), old.encoding, "replace", line_buffering=True)
                setattr(sys, name, new)


def lost_output() -> OSError | None:
    """Why the standard output could not be written, unless it was only that its reader left."""
    failure = _outlets["stdout"].failure if "stdout" in _outlets else None
    return None if isinstance(failure, BrokenPipeError) else failure
