"""Supplying what a method declares that it needs."""

import hashlib
import os
from pathlib import Path
from typing import Any

from tutee import catalog
from tutee.api.planning import Plan
from tutee.api.run import revive
from tutee.contracts import Input
from tutee.runs.display import Display
from tutee.runs.folder import Folder


def supply(plan: Plan, folder: Path, display: Display) -> tuple[dict[str, Any], dict[str, str]]:
    """Each input's value, and a digest of each.

    A supplier is called as ``supplier(input, plan, folder, display)`` and gives a value and its digest. The
    folder is its own to keep things in, and is handed to it again when the run resumes.
    """
    values, digests = {}, {}
    for name, wanted in plan.method.value.inputs(plan.task.value).items():
        supplier = catalog.find("input", wanted.kind)
        values[name], digests[name] = supplier(wanted, plan, folder / "inputs" / name, display)
    return values, digests


def supply_run(wanted: Input, plan: Plan, folder: Path, display: Display) -> tuple[Any, str]:
    """What another run learned. With no source, a child run is trained on the same task, or ``options["task"]``."""
    from tutee.api.training import carry_out

    task, kept = plan.task.value, Folder(folder)
    if isinstance(wanted.source, str | os.PathLike):
        kept = Folder.open(wanted.source)
    elif wanted.source is not None:
        if not hasattr(wanted.source, "to_model"):
            return wanted.source, ""
        # An object leaves no name in the record, so the run keeps a copy to resume with.
        kept.write_model(wanted.source.to_model())
    elif (folder / "run.json").exists() or not kept.model_file.exists():
        settings = {"seed": plan.options.seed, "threads": plan.options.threads, "report": False, **wanted.options}
        child = Plan.make(settings.pop("task", plan.task), settings.pop("method", None), settings)
        carry_out(child, folder, display, fresh=False)
    return revive(kept.model(), task), hashlib.sha256(kept.model_file.read_bytes()).hexdigest()
