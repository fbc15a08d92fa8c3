"""Demonstrations by hand, and take-overs from a policy. Each episode is a file, written as soon as it ends."""

import contextlib
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
from threadpoolctl import threadpool_limits

from tutee.api.recording import Capture
from tutee.api.resolving import find_task
from tutee.api.run import Run
from tutee.contracts import seed_stream
from tutee.data.archives import archived, read_archives
from tutee.data.episodes import Episode
from tutee.errors import InputError, RunError
from tutee.imitation.person import SimulatedPerson
from tutee.imitation.teleoperation import Gesture, Teleoperation, require_arm
from tutee.render.eye import Lens
from tutee.runs import storage
from tutee.runs.display import Display
from tutee.runs.folder import sole_writer
from tutee.settings import declared, setting
from tutee.sim.arms.task import ManipulatorTask
from tutee.sim.environment import episode_seeds
from tutee.views.live import Viewer

PathLike = str | os.PathLike[str]
FILE = re.compile(r"episode-(\d+)\.npz")
MOST_DISCARDED = 200
"""A simulated person stops after discarding so many episodes in a row."""


class Demonstrating(Capture):
    episodes: int = setting(50, "end once so many more are kept", low=1, high=100_000)
    scripted: bool = setting(False, "a simulated person drags the hand, with no browser", yields=True)
    slowdown: float | None = setting(
        None, "seconds shown for each one simulated (default: 1, or 3 with --run)", low=0.1, high=100, yields=True
    )


class Person(Protocol):
    def gesture(self, caption: str) -> Gesture:
        """What they do next, having been shown a caption."""


class Demonstrated(NamedTuple):
    """What a sitting added to its folder, in which task, and through which lens, if it kept images."""

    files: list[Path]
    task: ManipulatorTask
    lens: Lens | None


def demonstrate(
    task: Any = "lift",
    *,
    out: PathLike,
    run: PathLike | None = None,
    match: Mapping[str, str] | str | None = None,
    progress: bool = True,
    **settings: Any,
) -> Demonstrated:
    """Let a person lead an arm's hand in the browser, and keep or discard each episode.

    Args:
        task: ``"lift"``, or your own :class:`ManipulatorTask`.
        out: a new folder, or one from an earlier call, which is added to.
        run: a trained run, whose policy drives until the person takes over. It brings its task's settings.
        match: as for :class:`Run`, if that policy learned from logs.
        settings: of :class:`Demonstrating`, the viewer or the task.
    """
    found, folder, display = find_task(task), Path(out), Display(progress)
    options, viewer = (
        owner(**{x: settings.pop(x) for x in declared(owner) if x in settings and x not in declared(type(found.value))})
        for owner in (Demonstrating, Viewer)
    )
    assert isinstance(options, Demonstrating) and isinstance(viewer, Viewer)
    trained = None if run is None else Run(run, task, match=match)
    chosen = require_arm(trained.task(**settings) if trained else found.value.replace(settings))
    policy = trained.actor(chosen) if trained else None
    # Take-overs are for the policy that drove, so they hold the images that it needs.
    lens = options.replace({"camera": options.camera or bool(getattr(policy, "lens", None))}).lens(chosen, policy)
    arm = Teleoperation(chosen, policy, lens)
    with contextlib.ExitStack() as stack:
        stack.enter_context(contextlib.closing(arm.environment))
        stack.enter_context(threadpool_limits(1, "blas"))
        _require_own_folder(folder)
        if options.scripted:
            person: Person = SimulatedPerson(arm)
        else:
            from tutee.views.workbench import Workbench

            farewell = f"The episodes that you kept are in {folder.absolute()}"
            bench = Workbench(arm, options.slowdown or (3 if trained else 1), farewell)
            person = stack.enter_context(bench.open(viewer))
        stack.enter_context(sole_writer(folder))
        sitting = stack.enter_context(contextlib.closing(_Sitting(arm, folder, options, display)))
        sitting.hold(person)
    return Demonstrated(sitting.files, chosen, lens)


def _require_own_folder(folder: Path) -> None:
    if folder.is_file():
        raise InputError(f"{folder} is a file. Name a folder for the episodes.")
    for name in (one.name for one in folder.glob("*")):
        if not FILE.fullmatch(name) and not name.startswith("."):
            raise InputError(f"{folder} is in use, by {name}. Choose a new folder, or one of earlier demonstrations.")


class _Sitting:
    """Numbers the episodes on from those in the folder. The number decides the scene, so none comes twice."""

    def __init__(self, arm: Teleoperation, folder: Path, options: Demonstrating, display: Display):
        self._arm, self._folder, self._options, self._display = arm, folder, options, display
        self.files: list[Path] = []
        earlier = {int(match[1]): one for one in folder.iterdir() if (match := FILE.fullmatch(one.name))}
        self._number = max(earlier, default=0)
        if earlier:
            try:
                read_archives(earlier[self._number]).conform(arm.spaces)
            except InputError as error:
                raise InputError(f"{error} To add to {folder}, give the settings that it was begun with.") from None

    def hold(self, person: Person) -> None:
        options, discarded, goes_on = self._options, 0, True
        while goes_on and len(self.files) < options.episodes:
            self._number, before = self._number + 1, len(self.files)
            self._arm.begin(episode_seeds(seed_stream(options.seed, f"by hand {self._number}"), 1)[0])
            goes_on = self._episode(person)
            discarded = 0 if len(self.files) > before else discarded + 1
            if options.scripted and discarded >= MOST_DISCARDED:
                reason = "The policy needs no correction, or the" if self._arm.has_policy else "The"
                raise RunError(f"{reason} simulated person cannot do the task: they discarded {discarded} in a row.")

    def _episode(self, person: Person) -> bool:
        """Whether the person wants another. One that has ended is on the disk while they decide."""
        arm, path, saved = self._arm, self._folder / f"episode-{self._number:04d}.npz", None
        while True:
            gesture = person.gesture(self._caption(saved))
            if "discard" in gesture.keys:
                if saved:
                    self.files.pop().unlink(missing_ok=True)
                return True
            if "finish" in gesture.keys:
                return False
            if "keep" in gesture.keys and arm.steps:
                episode = saved or self._save(path)
                self._display.say(f"Kept {path}: {_described(episode)}.")
                return True
            if not arm.is_over:
                arm.heed(gesture)
                if arm.has_diverged:
                    self._display.say("The physics diverged, so that episode is dropped.")
                    return True
                saved = self._save(path) if arm.is_over else None

    def _save(self, path: Path) -> Episode:
        episode = self._arm.episode()
        storage.write(path, archived(episode, self._arm.spaces))
        self.files.append(path)
        return episode

    def _caption(self, saved: Episode | None) -> str:
        arm, count = self._arm, f"{len(self.files) - bool(saved)} of {self._options.episodes} kept."
        if saved:
            return f"{count} {_described(saved)}. Keep it or discard it?"
        driver = "The policy drives." if arm.policy_drives else "You drive."
        return f"{count} Step {arm.steps}; a policy gets {arm.task.horizon}. {driver}"

    def close(self) -> None:
        self._display.say(f"Added {len(self.files):,} episode{'s' * (len(self.files) != 1)} to {self._folder}.")


def _described(episode: Episode) -> str:
    text = f"{len(episode.actions)} steps" + {True: ", a success", False: ", a failure", None: ""}[episode.success]
    return text if episode.interventions is None else f"{text}; {np.sum(episode.interventions)} of them by hand"
