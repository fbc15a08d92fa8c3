"""The rule of a lesson: a formula, a rule that was given, or one that is trained once and kept."""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path

from tutee.api.planning import RunPlan, plain
from tutee.api.run import Run
from tutee.api.training import carry_out
from tutee.corrections import ArmTask, Learner
from tutee.corrections.rules import Formula
from tutee.corrections.task import require_learner
from tutee.errors import InputError
from tutee.runs import storage
from tutee.runs.display import Display
from tutee.runs.folder import numbered


def learner_for(plan: RunPlan, run: str | os.PathLike[str] | Learner | None, display: Display) -> Learner:
    task, method = plan.task.value, plan.method.value
    assert isinstance(task, ArmTask)
    if run is None and not isinstance(method, Formula):
        return require_learner(_trained(plan, display).learned(task))
    _say_findings(plan, display)
    if isinstance(run, Learner):
        return _on_same_arm(Learner(task, run.rule), run.task.values(), run.task.fingerprints())
    if run is not None:
        record = Run(run).record
        return _on_same_arm(require_learner(Run(run).learned(task)), record.task.settings, record.fingerprints)
    assert isinstance(method, Formula)
    return Learner(task, method.rule(task.problem))


def _say_findings(plan: RunPlan, display: Display) -> None:
    if findings := plan.task.value.findings():
        display.say(findings)


def _on_same_arm(learner: Learner, trained_with: Mapping[str, object], digests: Mapping[str, str]) -> Learner:
    """What a rule has stored is in metres, so on an arm of another size it would give nonsense."""
    if not learner.rule.arrays:
        return learner
    settings, remedy = learner.task.values(), "Leave out --run, and a rule is trained to suit."
    if learner.task.fingerprints().get("model") != digests.get("model"):
        arm = trained_with.get("robot") or "the Panda"
        raise InputError(f"The rule was trained on {arm}, and this arm's files differ. {remedy}")
    # Only a robot's scene is scaled to its workspace.
    for name in ["action_limit", *["tip", "workspace"] * bool(settings["robot"])]:
        given, used = (plain(one.get(name)) or "the default" for one in (settings, trained_with))
        if given != used:
            raise InputError(f"The rule's {name} was {used}, not {given}. {remedy}")
    return learner


def _trained(plan: RunPlan, display: Display) -> Run:
    rules, stem = Path("runs", "rules"), f"{type(plan.task.value).__name__}-{type(plan.method.value).__name__}".lower()
    # A class from a script or a notebook may read tables and arrays whose edits no fingerprint shows.
    if any(found.origin == "user" and not found.code.files for found in (plan.task, plan.method)):
        return carry_out(plan, numbered(rules, stem), display, fresh=True, claimed=True)
    record = plan.record()
    digest = hashlib.sha256(storage.encode([record.task, record.method, record.fingerprints, record.versions]))
    folder = rules / f"{stem}-{digest.hexdigest()[:8]}"
    # Training would say them.
    if folder.exists():
        _say_findings(plan, display)
    return carry_out(plan, folder, display, fresh=False)
