"""Supplying what a method declares that it needs."""

import hashlib
from pathlib import Path
from typing import Any

from tutee import catalog
from tutee.api.planning import Plan
from tutee.api.run import Run
from tutee.contracts import Input
from tutee.runs.display import Display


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

    if wanted.source is None:
        settings = {
            "seed": plan.options.seed,
            "threads": plan.options.threads,
            "report": False,
            **wanted.options,
        }
        child = Plan.make(settings.pop("task", plan.task), settings.pop("method", None), settings)
        run = carry_out(child, folder, display, fresh=False)
    elif isinstance(wanted.source, str | Path | Run):
        run = Run(wanted.source)
    else:
        return wanted.source, ""
    return run.learned(plan.task.value), digest(run)


def digest(run: Run) -> str:
    return hashlib.sha256((run.path / "model.safetensors").read_bytes()).hexdigest()
