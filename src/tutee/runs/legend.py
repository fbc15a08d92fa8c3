"""``legend.json``: a task's words about itself, kept so that a page can be drawn without its code."""

import contextlib
import inspect
from pathlib import Path

import msgspec

from tutee import catalog
from tutee.contracts import Task, declared_meanings
from tutee.figures import Metric
from tutee.runs import storage
from tutee.runs.record import Record

LEGEND = "legend.json"


class Legend(msgspec.Struct):
    """The first paragraph of the task's docstring, if the task is a user's, and what its metrics mean."""

    about: str
    meanings: dict[str, Metric]

    @classmethod
    def of(cls, task: Task) -> "Legend":
        kind = type(task)
        text = inspect.cleandoc(kind.__doc__ or "")
        # A dataclass with no docstring is given its signature for one.
        is_users = kind.__module__.partition(".")[0] != "tutee" and not text.startswith(f"{kind.__name__}(")
        return cls(" ".join(text.split("\n\n")[0].split()) if is_users else "", task.all_meanings())

    @classmethod
    def read(cls, folder: Path, record: Record) -> "Legend":
        """A run that has no legend is explained by its built-in task, or else by its method's family of tasks."""
        if (folder / LEGEND).exists():
            return storage.read_json(folder / LEGEND, cls, "delete it, which loses only the units")
        kind = Task
        # Scores can be read where no simulator is installed.
        with contextlib.suppress(ImportError):
            if record.task.origin == "built-in" and record.task.name in catalog.entries("task"):
                kind = catalog.find("task", record.task.name)
            elif record.method.origin == "built-in" and record.method.name in catalog.entries("method"):
                kind = catalog.find("method", record.method.name).task_type
        return cls("", declared_meanings(kind))

    def write(self, folder: Path) -> None:
        storage.write_json(folder / LEGEND, self, indent=2)
