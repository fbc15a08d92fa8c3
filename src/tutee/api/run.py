"""A run on disk, and what can be done with it."""

import contextlib
import dataclasses
import datetime
import functools
import os
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tutee import catalog
from tutee.contracts import Evaluation, Method, Model, Task
from tutee.errors import InputError, RunError
from tutee.figures import Figure, Text
from tutee.randomness import global_streams
from tutee.runs import storage
from tutee.runs.folder import Folder, Row
from tutee.runs.legend import LEGEND, Legend
from tutee.runs.record import Options, Record, counted
from tutee.settings import declared

REPLAY_EPISODES, REPLAY_WIDTH = 4, 560
NO_REPLAY = "No replay"


class Run(os.PathLike[str]):
    """A run folder. Give ``task`` and ``method`` if they were your own: the folder never chooses code to import.

    ``task`` may also be a simulator in which to try a policy from logs. ``match`` then says, where the names do not,
    which of its parts each of the policy's is: ``{"observation.state": "arm"}``, or ``"observation.state=arm"``.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        task: Any = None,
        method: Any = None,
        match: Mapping[str, str] | str | None = None,
    ):
        self.folder = Folder.open(path)
        self._task: Any = path._task if task is None and isinstance(path, Run) else task
        self._method: Any = path._method if method is None and isinstance(path, Run) else method
        self._match: Mapping[str, str] = path._match if match is None and isinstance(path, Run) else _pairs(match)

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    @property
    def path(self) -> Path:
        return self.folder.path

    @functools.cached_property
    def record(self) -> Record:
        """The task, the method, every setting and the status."""
        return self.folder.record()

    @property
    def metrics(self) -> list[Row]:
        """The measurements made during training, a dictionary for each step."""
        return self.folder.metrics()

    @functools.cached_property
    def evaluation(self) -> Evaluation | None:
        """The closing evaluation, once the run has finished."""
        evaluation = self.folder.evaluation()
        return evaluation and dataclasses.replace(evaluation, meanings=self.legend.meanings)

    @functools.cached_property
    def legend(self) -> Legend:
        """What the task says of itself and of its metrics."""
        return Legend.read(self.path, self.record)

    @property
    def best(self) -> "Run | None":
        """The model that scored best during a run with ``evaluate_every``, as a run of its own."""
        folder = self.folder.best
        return Run(folder.path, self._task, self._method, self._match) if folder.metrics() else None

    def best_remark(self) -> str:
        """How the best model scored, unless it is the last."""
        best = self.best
        if not best or not best.evaluation or best.record.done >= self.record.done:
            return ""
        name, when = next(iter(best.evaluation.samples)), counted(best.record.done, best.record.unit)
        score = f"On these episodes its {name} is {best.evaluation.shown(name)}."
        return f"The model after {when} did best during training. {score} It is the run {best.path}"

    def task(self, **settings: Any) -> Task:
        """The task as it was trained, with any settings changed."""
        from tutee.api.planning import overlaid, recorded, renamed, require_objects, stored_settings
        from tutee.api.resolving import find_task
        from tutee.api.sources import relocated

        found = find_task(recorded(self.record.task, self._task, "task", self.path))
        stored = renamed(stored_settings(self.record.task), type(found.value))
        if self._task is not None:
            # It may be another task than the run's, to test the policy on.
            known = declared(type(found.value)).keys() - found.chosen
            is_unrelated = self._is_tried_in(found.value)
            stored = {name: value for name, value in stored.items() if name in known and not is_unrelated}
        moved = relocated(stored, self.path, type(found.value))
        has_moved = any(name not in settings and moved[name] != stored[name] for name in stored)
        # A file of the same name is only taken for the run's own if it is the same.
        if has_moved and self._has_read(found.value.replace(moved)):
            stored = moved
        task = found.value.replace(overlaid(stored, settings, found.value))
        require_objects(self.record.task, task, self.path)
        return task

    def _has_read(self, task: Task) -> bool:
        """Whether the task's files are those that the run was trained with."""
        return all(self.record.fingerprints.get(name, digest) == digest for name, digest in task.fingerprints().items())

    def learned(self, task: Task | None = None) -> Any:
        """What was learned: a policy, or something that goes on learning as it runs."""
        model = self.folder.model()
        if task is None and catalog.find("kind", model.kind).needs_task:
            task = self.task()
        if self._method is None:
            return revive(model, task)
        from tutee.api.resolving import find_method

        return revive(model, task, find_method(self._method).value)

    def actor(self, task: Task) -> Any:
        """What was learned, as it acts in a task. A policy from logs has its parts matched with a simulator's."""
        learned = self.learned(task)
        if not self._is_tried_in(task) and not self._match:
            return learned
        from tutee.imitation.matched import in_simulator

        return in_simulator(learned, task, self._match)

    def _is_tried_in(self, task: Task) -> bool:
        """Whether the run learned from logs, and the task is something else."""
        marks = {"data", "held_out"}
        return marks <= self.record.task.settings.keys() and not marks <= declared(type(task)).keys()

    def evaluate(self, episodes: int | None = None, seed: int | None = None, **settings: Any) -> Evaluation:
        """Score fresh episodes: by default those of the closing evaluation. Keywords change the task's settings."""
        task = self.task(**settings)
        given = {name: value for name, value in (("episodes", episodes), ("seed", seed)) if value is not None}
        options = Options().replace({"seed": self.record.seed, "episodes": self.record.options["episodes"]} | given)
        with global_streams(options.seed):
            actor = self.actor(task)
            evaluation = task.evaluate(actor, options.episodes or task.default_episodes, options.seed)
        remarks = [evaluation.note, getattr(actor, "matches", "")]
        if task.robot_settings and not self._has_read(task):
            remarks.append("The robot's files differ from those that it was trained on.")
        note = " ".join(filter(None, remarks))
        return dataclasses.replace(evaluation, note=note, meanings=task.all_meanings())

    @property
    def exports(self) -> bool:
        """Whether what was learned has an ONNX form."""
        return bool(catalog.find("kind", self.folder.model().kind).exports)

    def export(self, out: str | os.PathLike[str]) -> Path:
        """Write the policy as a new ONNX file, from a flat float32 observation to the physical action."""
        if Path(out).suffix.lower() != ".onnx":
            raise InputError(f"The file to export to must end in .onnx, unlike {out}.")
        if not self.exports:
            kind = self.folder.model().kind
            raise InputError(f"Only policies export to ONNX, and this run holds a {kind}. Use tutee.load.")
        storage.write_new(Path(out), self.learned().to_onnx())
        return Path(out)

    def video(
        self,
        out: str | os.PathLike[str],
        episodes: int = 3,
        seed: int | None = None,
        width: int = 640,
        **settings: Any,
    ) -> Path:
        """Write some episodes to a new .gif, .webp or .mp4 file."""
        from tutee.views.video import Video

        video, task = Video(episodes=episodes, width=width), self.task(**settings)
        write = video.writer(Path(out))
        seed = Options(seed=self.record.seed if seed is None else seed).seed
        write(task.replay(self.actor(task), video.episodes, seed, video.width))
        return Path(out)

    def report(self, out: str | os.PathLike[str] | None = None, *, quick: bool = False) -> Path:
        """Write the run's page, by default into its folder. That of a run in progress reloads itself.

        A ``quick`` page comes from the folder alone: it has the pictures that are kept there, and draws no others.
        """
        from tutee.views.page import page_path, write_page, write_tables
        from tutee.views.run_page import run_page

        # The run may have gone on since this object first read it.
        now = Run(self)
        path, record = page_path(out or self.folder.page), now.record
        if not quick and not (self.path / LEGEND).exists():
            # An older run kept no legend, but its task may be at hand.
            with contextlib.suppress(InputError):
                now.legend = Legend.of(now.task())
        evaluation = now.evaluation if record.status == "done" else None
        figures = now._figures(evaluation, quick) if evaluation else []
        if evaluation and (remark := now.best_remark()):
            evaluation = dataclasses.replace(evaluation, note=f"{evaluation.note}\n{remark}".strip())
        saved = datetime.datetime.fromtimestamp((self.path / "run.json").stat().st_mtime)
        page = run_page(record, now.legend, now.metrics, evaluation, figures, saved, quick)
        write_tables([], path)
        return write_page(page, path)

    def _figures(self, evaluation: Evaluation, quick: bool) -> list[Figure]:
        """The task's figures and replay, which are drawn once and then kept in the run's folder.

        A replay that could not be drawn is tried again, since what it needed may have been installed.
        """
        from tutee.views.video import moving_picture

        kept = self.folder.figures()
        figures = [one for one in kept or () if not (isinstance(one, Text) and one.title == NO_REPLAY)]
        if kept is None and quick:
            return [Text("No pictures yet", f"To draw them, run: {self.report_command}")]
        if kept is not None and (quick or len(figures) == len(kept)):
            return kept
        try:
            task = self.task()
            learned = self.learned(task)
        except InputError as error:
            return kept or [Text("No pictures", str(error))]
        if kept is None:
            figures = list(task.all_figures(learned, evaluation))
        try:
            replay = task.replay(learned, REPLAY_EPISODES, self.record.seed, REPLAY_WIDTH)
            figures.insert(0, moving_picture("Replay", replay, "The evaluation's first episodes."))
        except InputError as error:
            figures.append(Text(NO_REPLAY, str(error)))
        # The folder may be somebody else's, with the page going elsewhere.
        with contextlib.suppress(RunError):
            self.folder.write_figures(figures)
        return figures

    @property
    def report_command(self) -> str:
        """The command that draws the run's whole page."""
        named = {"--task": self.record.task, "--method": self.record.method}
        own = [word for flag, part in named.items() if part.origin == "user" for word in (flag, part.address)]
        place = self.path.as_posix()
        return shlex.join(["tutee", "report", f"./{place}" if place.startswith("-") else place, *own])


def _pairs(match: Mapping[str, str] | str | None) -> Mapping[str, str]:
    if not isinstance(match, str):
        return match or {}
    pairs = [[side.strip() for side in one.split("=")] for one in match.split(",")]
    if not all(len(pair) == 2 and all(pair) for pair in pairs):
        raise InputError(f"Write match as POLICY'S=TASK'S, with commas between the pairs, unlike {match!r}.")
    return {pair[0]: pair[1] for pair in pairs}


def revive(model: Model, task: Task | None, method: Method | None = None) -> Any:
    """The object that a stored model describes."""
    kind = catalog.find("kind", model.kind)
    return kind.from_model(model, task, method) if kind.needs_method else kind.from_model(model, task)


def load(path: str | os.PathLike[str], task: Any = None, method: Any = None) -> Any:
    """What a run learned. ``task`` and ``method`` are needed only where that calls your own code; never a policy."""
    return Run(path, task, method).learned()
