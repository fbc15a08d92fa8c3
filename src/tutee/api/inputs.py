"""The suppliers of what methods declare that they need, but for demonstrations."""

import hashlib
import os
from pathlib import Path
from typing import Any

from tutee.api.planning import RunPlan
from tutee.api.resolving import find_network
from tutee.api.run import revive
from tutee.api.training import carry_out
from tutee.contracts import Input
from tutee.policy import Network
from tutee.runs.display import Display
from tutee.runs.folder import Folder


def supply_network(wanted: Input, plan: RunPlan, folder: Path, display: Display) -> tuple[Network, str]:
    """The user's own network. Its code is among the plan's fingerprints, so it needs no digest."""
    return find_network(wanted.source), ""


def supply_run(wanted: Input, plan: RunPlan, folder: Path, display: Display) -> tuple[Any, str]:
    """What another run learned. With no source, a child run is trained on the same task, or ``options["task"]``."""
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
        child = RunPlan.make(settings.pop("task", plan.task), settings.pop("method", None), settings)
        carry_out(child, folder, display, fresh=False)
    return revive(kept.model(), task), hashlib.sha256(kept.model_file.read_bytes()).hexdigest()
