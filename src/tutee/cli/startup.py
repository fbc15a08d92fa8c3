"""Choices for the whole process, which the command line makes and the library leaves alone."""

import atexit
import contextlib
import functools
import gc
import os
import re
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tutee import process


def prepare() -> None:
    """Call this before JAX is imported, since it reads its variables then."""
    process.stop_on_signals()
    process.outlive_readers()
    # As with `python -m`, module:name finds modules in the working directory.
    sys.path.append("")
    # Searching all of JAX's objects for cycles, again and again, would take a third of start-up and most of exit.
    gc.set_threshold(5000, 10, 1000)
    atexit.register(gc.freeze)
    if sys.platform == "linux" and not {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys():
        # pygame, with which Gymnasium draws, complains while it looks for a screen.
        os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
    warnings.formatwarning = functools.partial(_one_line, warnings.formatwarning)
    import platformdirs  # Here, so that the small install that lacks it can say so.

    cache = os.environ.get("TUTEE_CACHE") or platformdirs.user_cache_dir("tutee")
    if cache != "off":
        with contextlib.suppress(OSError):
            _keep_compiled_code(Path(cache))


def _one_line(usual: Callable[..., str], message: Warning | str, kind: type[Warning], file: str, *more: object) -> str:
    """tutee's own warnings are about the user's input, so a line of tutee's source would only distract."""
    is_ours = Path(file).is_relative_to(Path(__file__).parents[1])
    return f"tutee: warning: {message}\n" if is_ours else usual(message, kind, file, *more)


def _keep_compiled_code(cache: Path) -> None:
    cache.mkdir(parents=True, exist_ok=True)
    if not os.access(cache, os.W_OK):
        return
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(cache))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    show = warnings.showwarning

    def mend(message: Any, *where: Any) -> None:
        """JAX never replaces an entry that a kill or a full disk cut short. It would warn, and compile, for ever."""
        broken = re.match(r"Error \w+ persistent compilation cache entry for '([\w.-]+)'", str(message))
        if not broken:
            return show(message, *where)
        for entry in cache.glob(f"{broken[1]}-*-cache"):
            with contextlib.suppress(OSError):
                entry.unlink()

    warnings.showwarning = mend  # type: ignore[assignment]
