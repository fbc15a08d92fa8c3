"""The one training loop: progress, metrics, checkpoints and interruption, for every method."""

import contextlib
import math
import time
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from tutee.contracts import Evaluation, Model, Trainer
from tutee.errors import InputError, RunError, import_extra
from tutee.randomness import global_streams
from tutee.runs import checkpoint, interruption, migrations, storage
from tutee.runs.display import Display
from tutee.runs.folder import Folder, Row
from tutee.runs.record import Options, Record, counted

SECONDS_BETWEEN_SAVES = 10.0
SAVING_SHARE = 0.05
"""The most of a run's time that saving may take. A large checkpoint on a slow disk is saved less often."""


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
                if self.choices.get(name, value) != value:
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

    def run(self, evaluate: Callable[[Model], Evaluation]) -> None:
        """Train to the end. ``evaluate`` scores a model along the way, if the options ask for that."""
        record, options = self.record, self.options
        with interruption.held() as asked, self.display, contextlib.ExitStack() as stack:
            events = self._tensorboard(stack)
            next_save, phase = time.monotonic() + SECONDS_BETWEEN_SAVES, "compiling"
            while record.done < record.total and not asked.is_set():
                before, began = record.done, time.perf_counter()
                # Seeded at each step, so that a resumed run draws the same from them.
                with global_streams(record.seed, before, 1):
                    self.state, (done, metrics) = self.trainer.step(self.state)
                # Compilation happens within the first step, and is most of it.
                record.seconds[phase] += time.perf_counter() - began
                phase = "training"
                row = {name: float(value) for name, value in metrics.items()}
                self._require_finite(done, [name for name, value in row.items() if not math.isfinite(value)])
                record.done = int(done)
                self.display.advance(done, record.total, record.unit, row)
                if _crossed(before, done, options.evaluate_every):
                    scores = evaluate(self.trainer.model(self.state)).metrics
                    row |= {f"evaluation {name}": x.mean for name, x in scores.items() if math.isfinite(x.mean)}
                self.rows.append({"step": done} | row)
                for name, value in row.items() if events else ():
                    events.add_scalar(name, value, done)
                overdue = options.save_every is None and time.monotonic() > next_save
                if done < record.total and (overdue or _crossed(before, done, options.save_every)):
                    began = time.perf_counter()
                    self._save()
                    next_save = time.monotonic() + max(
                        SECONDS_BETWEEN_SAVES, (time.perf_counter() - began) / SAVING_SHARE
                    )
            self._save()
            if asked.is_set():
                raise KeyboardInterrupt
        for name, content in self.trainer.files(self.state).items():
            storage.write(self.folder.path / name, content)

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


def _crossed(before: int, after: int, interval: int | None) -> bool:
    return interval is not None and after // interval > before // interval
