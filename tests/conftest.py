import contextlib
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import jax
import pytest

from tutee.cli import main
from tutee.runs import storage
from tutee.runs.display import Display


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Compiled code is shared by the tests of one process and its children, and by later ones under TUTEE_CACHE."""
    cache = os.environ.setdefault("TUTEE_CACHE", str(tmp_path_factory.mktemp("cache")))
    if cache != "off":
        jax.config.update("jax_compilation_cache_dir", cache)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


@pytest.fixture(scope="session", autouse=True)
def interruptible():
    # A shell starts background jobs with Ctrl-C ignored, and the commands under test would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def cli(capsys, monkeypatch):
    """Run a command in this process, which is quick."""
    # --threads sets variables for the rest of the process.
    monkeypatch.setattr(os, "environ", os.environ.copy())

    def run(*words):
        capsys.readouterr()
        try:
            status = main([str(word) for word in words])
        except SystemExit as stop:
            status = stop.code
        return Outcome(status, *capsys.readouterr())

    return run


@pytest.fixture
def spawn():
    """Start a command in a process of its own, which is killed at the end of the test."""
    started = []

    def start(*words, **options):
        command = [sys.executable, "-m", "tutee", *map(str, words)]
        started.append(subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


@pytest.fixture(scope="session")
def shared():
    """Public test data that lives beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public test data is not beside this checkout")
    return folder


@pytest.fixture
def press_ctrl_c(monkeypatch):
    """Have the next run in this process interrupted when it reaches a step."""

    def at(step):
        def advance(self, done, *_):
            if done == step:
                signal.raise_signal(signal.SIGINT)

        monkeypatch.setattr(Display, "advance", advance)

    return at


@pytest.fixture
def every_moment(monkeypatch):
    """Copy a run's folder as a kill would leave it after each write. Gives the files' names, each with its copy."""

    @contextlib.contextmanager
    def watch(folder):
        moments, replacing = [], storage.replacing

        @contextlib.contextmanager
        def replace_and_copy(path):
            with replacing(path) as temporary:
                yield temporary
            if path.is_relative_to(folder):
                moments.append((path.name, Path(shutil.copytree(folder, f"{folder}-killed-{len(moments)}"))))

        with monkeypatch.context() as patch:
            patch.setattr(storage, "replacing", replace_and_copy)
            yield moments

    return watch
