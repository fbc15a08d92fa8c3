"""The sources' tables and figures. A study is a function from a :class:`Study` to a page."""

from pathlib import Path
from typing import Any

import tutee
from tutee.settings import Settings, setting


class Study(Settings):
    """How one ``tutee reproduce`` is to be run."""

    out: str = setting("", "the study's folder (default: runs/NAME-study); repeat the command to finish it")
    seeds: int | None = setting(None, "seeds for each configuration (default: the study's own)", low=1, high=1000)
    quick: bool = setting(False, "a small form that shows the study works, but not its result")
    scheduler: str | None = setting(None, "address of a Dask scheduler to train on")

    def sweep(self, name: str, task: Any, *, seeds: int, **settings: Any) -> "tutee.Sweep":
        """Run one of the study's sweeps in a folder of its own. ``seeds`` is the study's default."""
        count = self.seeds or (1 if self.quick else seeds)
        return tutee.sweep(task, out=Path(self.out, name), seeds=count, scheduler=self.scheduler, **settings)
