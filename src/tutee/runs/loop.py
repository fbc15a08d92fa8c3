"""The one training loop: progress, metrics, checkpoints and interruption, for every method."""

import contextlib
import math
import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from tutee.contracts import Evaluation, Model, Trainer
from tutee.errors import InputError, RunError, import_extra
from tutee.randomness import global_streams
from tutee.runs import checkpoint, interruption, migrations, storage
from tutee.runs.display import Display
from tutee.runs.folder import Folder, Row
from tutee.runs.record import Options, Record, counted
from tutee.runs.snapshots import INTERIM, interim_scores, keep_if_best

SECONDS_BETWEEN_SAVES = 10.0
SAVING_SHARE = 0.05
"""The most of a run's time that saving may take. A large checkpoint on a slow disk is saved less often."""
SECONDS_BETWEEN_REDRAWS, REDRAWING_SHARE = 15.0, 0.02
"""The seconds between drawings of a running job's page, and the most of its time that they may take."""

Callback = Callable[[Row], object]
"""Is given each row of metrics, and stops the run by returning False."""


class Hooks(NamedTuple):
    """What the loop calls along the way: to score a model, to draw the page, and the user's own."""

    evaluate: Callable[[Model], Evaluation]
    redraw: Callable[[], object]
    callback: Callback | None


class Chore:
    """Work that is due every so many seconds, or less often if it would take more than its share of the time."""

    def __init__(self, work: Callable[[], object], seconds: float, share: float):
        self._work, self._seconds, self._share, self._next = work, seconds, share, time.monotonic() + seconds

    @property
    def is_due(self) -> bool:
        return time.monotonic() > self._next

    def __call__(self) -> None:
        began = time.monotonic()
        self._work()
        ended = time.monotonic()
        self._next = ended + max(self._seconds, (ended - began) / self._share)


class Loop:
    """Takes a trainer from its folder's checkpoint, or from the start, to its last step.

    ``choices`` are the settings that the checkpoint is held to, so that an edited record cannot change a run midway.
    """

    def __init__(
        self, trainer: Trainer[Any], folder: Folder, record: Record, choices: Mapping[str, Any], display: Display
    ):
        self.trainer, self.folder, self.record, self.choices, self.display = trainer, folder, record, choices, display
        self.options = Options(**record.options)
        with global_streams(record.seed):
            self.state = trainer.init()
        self.rows: list[Row] = []
        record.done, record.total, record.seconds = 0, trainer.total, {"compiling": 0.0, "training": 0.0}
        if folder.checkpoint.exists():
            self._restore()

    def _restore(self) -> None:
        folder, record = self.folder, self.record
        remedy = "delete it, and the run resumes from its start"
        arrays, saved = storage.read_arrays(folder.checkpoint, remedy)
        with storage.reading(folder.checkpoint, remedy):
            for name, value in saved["settings"].items():
                # The checkpoint may be older than a `resume --steps`.
                is_extended = name == "steps" and (value or saved["done"]) <= max(record.earlier_steps, default=0)
                if self.choices.get(name, value) != value and not is_extended:
                    raise InputError(
                        f"{folder.checkpoint} was made with {name} {value}, but run.json says {self.choices[name]}. "
                        f"Put it back, or start a new run with --init {folder.path}"
                    )
            migrated = migrations.checkpoint(folder.checkpoint, arrays, record)
            state = checkpoint.rebuild(self.state, migrated or arrays, is_partial=migrated is not None)
            record.done, record.seconds = saved["done"], saved["seconds"]
        with global_streams(record.seed, record.done):
            self.state = self.trainer.restore(state)
        self.rows = [row for row in folder.metrics() if row["step"] <= record.done]

    def run(self, hooks: Hooks) -> None:
        """Train to the end, or until the callback stops the run."""
        record, options = self.record, self.options
        if not record.is_trained:
            self.folder.forget_evaluation()
        with interruption.held() as asked, self.display, contextlib.ExitStack() as stack:
            events = self._tensorboard(stack)
            save = Chore(self._save, SECONDS_BETWEEN_SAVES, SAVING_SHARE)
            redraw = Chore(hooks.redraw, SECONDS_BETWEEN_REDRAWS, REDRAWING_SHARE)
            phase = "compiling"
            while not record.is_trained and not asked.is_set():
                before, row = record.done, self._step(phase)
                phase = "training"
                self.rows.append(row)
                # The last model is a candidate for the best too.
                if options.evaluate_every and (
                    record.is_trained or _crossed(before, record.done, options.evaluate_every)
                ):
                    self._evaluate(hooks)
                for name, value in row.items() if events else ():
                    if name != "step":
                        events.add_scalar(name, value, record.done)
                answer = hooks.callback(dict(row)) if hooks.callback else None
                record.stopped = isinstance(answer, bool | np.bool_) and not answer and not record.is_trained
                is_due = _crossed(before, record.done, options.save_every) if options.save_every else save.is_due
                if is_due and not record.is_trained:
                    save()
                    if redraw.is_due:
                        redraw()
            if options.evaluate_every and record.stopped and self.rows and not interim_scores(self.rows[-1]):
                self._evaluate(hooks)
            self._save()
            if asked.is_set():
                raise KeyboardInterrupt
        for name, content in self.trainer.files(self.state).items():
            storage.write(self.folder.path / name, content)

    def _step(self, phase: str) -> Row:
        record, began = self.record, time.perf_counter()
        # Seeded at each step, so that a resumed run draws the same from them.
        with global_streams(record.seed, record.done, 1):
            self.state, (done, metrics) = self.trainer.step(self.state)
        # Compilation happens within the first step, and is most of it.
        record.seconds[phase] += time.perf_counter() - began
        row = {name: float(value) for name, value in metrics.items()}
        self._require_finite(done, [name for name, value in row.items() if not math.isfinite(value)])
        record.done = int(done)
        self.display.advance(done, record.total, record.unit, row)
        return {"step": record.done} | row

    def _evaluate(self, hooks: Hooks) -> None:
        model = self.trainer.model(self.state)
        means = {name: x.mean for name, x in hooks.evaluate(model).metrics.items()}
        self.rows[-1] |= {INTERIM + name: mean for name, mean in means.items() if math.isfinite(mean)}
        keep_if_best(self.folder, self.record, self.rows, model, means)

    def _save(self) -> None:
        model, record = self.trainer.model(self.state), self.record
        self._require_finite(record.done, [name for name, x in model.arrays.items() if not np.isfinite(x).all()])
        # The checkpoint follows the metrics, so that a kill between them leaves only rows to drop.
        self.folder.write_metrics(self.rows)
        progress = {"done": record.done, "seconds": record.seconds, "settings": self.choices}
        storage.write_arrays(self.folder.checkpoint, checkpoint.flatten(self.state), progress)
        self.folder.write_model(model)
        self.folder.write_record(record)

    def _require_finite(self, done: int, culprits: list[str]) -> None:
        if culprits:
            raise RunError(
                f"{culprits[0]!r} is not finite after {counted(done, self.record.unit)}. "
                "Try a lower learning rate, and check the scale of the task's numbers."
            )

    def _tensorboard(self, stack: contextlib.ExitStack) -> Any:
        if not self.options.tensorboard:
            return None
        writer = import_extra("tensorboardX", "tensorboard").SummaryWriter
        return stack.enter_context(writer(str(self.folder.path / "tensorboard"), purge_step=self.record.done + 1))


def _crossed(before: int, after: int, interval: int) -> bool:
    return after // interval > before // interval
