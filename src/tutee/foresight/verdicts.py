"""What a controller's metrics mean, and whether its episodes and audits show it to be as safe as was asked."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tutee.figures import Metric, Verdict
from tutee.foresight.auditing import TRUSTED_COVARIANCE_ERROR, TRUSTED_MEAN_ERROR, Audit, Risk
from tutee.foresight.model_check import ModelCheck
from tutee.foresight.problem import Constraint, Problem
from tutee.statistics import percent

AUDITED_EPISODES = 5
TUNED = (
    "Check the model against the plant. "
    "Raise --clearance, lengthen the horizon, give the policy more freedom, or ask for a lower probability."
)
FIXED = "These parameters are fixed, and promise nothing; --method foresee retunes them."

MEANINGS = {
    "safe_step": Metric("episodes that meet the constraints at the riskiest step", better="higher", share=True),
    "safe_path": Metric("episodes that meet the constraints at every step", better="higher", share=True),
    "violation": Metric("episodes that break a constraint at some step", better="lower", share=True),
    "infeasible": Metric(
        "episodes in which, at some step, no action meets every barrier", "", "lower", 0.05, share=True
    ),
    "cost": Metric("the task's cost, as the mean for a step", better="lower"),
    "oldest_parameters": Metric(
        "the time since they were tuned, for the oldest that acted", "", "lower", limits=(0, None)
    ),
    "risk_under_model": Metric("the chance of breaking a constraint, in the worst audit", better="lower", share=True),
    "audit_mean_error": Metric(
        "how far the predicted mean is from that of sampled paths", "std devs", "lower", TRUSTED_MEAN_ERROR, (0, None)
    ),
    "audit_covariance_error": Metric(
        "how far the predicted covariance is from that of sampled paths",
        "of its size",
        "lower",
        TRUSTED_COVARIANCE_ERROR,
        (0, None),
    ),
    "model_coverage": Metric("next states that lie in the model's 95% region", "", "higher", 0.9, share=True),
}


def with_targets(meanings: Mapping[str, Metric], problem: Problem) -> dict[str, Metric]:
    """The probability that was asked for is the target. Of several, only the lowest must hold for all together."""
    targeted = dict(meanings)
    executed = [one for one in problem.constraints if one.on != "end"]
    if executed and all(one.probability for one in executed):
        targets = {"safe_step": min(one.probability or 0.0 for one in executed)}
        if all(one.over == "path" for one in executed):
            targets["safe_path"] = 1 - sum(one.allowed for one in executed)
        targeted |= {
            name: meanings[name].but(target=x) for name, x in targets.items() if meanings[name] == MEANINGS[name]
        }
    return targeted


class Audited(NamedTuple):
    episode: int
    tick: int
    report: Audit

    @property
    def risk(self) -> float:
        """The highest as each is promised, among the constraints that state a probability if any does."""
        stated = [one for one in self.report.risks if one.constraint.probability]
        return max((one.worst.mean for one in stated or self.report.risks), default=0.0)

    def misses(self, constraint: Constraint) -> bool:
        missed = [one.constraint for one in self.report.risks if one.verdict == "missed"]
        return any((one.label, one.on) == (constraint.label, constraint.on) for one in missed)


def verdict(
    audits: Sequence[Audited], observed: Sequence[Risk], episodes: int, check: ModelCheck | None, is_tuned: bool
) -> Verdict | None:
    """The judgement on the constraints, if there are any. ``observed`` are their risks in the episodes."""
    predicted = [one for audit in audits for one in audit.report.risks if one.constraint.probability]
    if broken := _broken(audits, observed, episodes, TUNED if is_tuned else FIXED):
        return broken
    if not predicted:
        text = "The constraints are held in expectation only, so many episodes may break them."
        return Verdict("doubtful", "No probability was asked for", text) if audits[0].report.risks else None
    if check and not check.consistent:
        return Verdict("doubtful", "The model is in doubt", str(check))
    ends_hold = all(one.verdict == "met" for one in predicted if one.constraint.on == "end")
    if observed and ends_hold and all(one.verdict == "met" for one in observed):
        return Verdict("good", "Safe as asked", f"In {episodes:,} episodes, {_breaches(observed)}.")
    seen = f" In the episodes, {_breaches(observed)}." if observed else ""
    if all(one.verdict == "met" for one in predicted):
        text = f"Every audit finds the risk to be within what is allowed.{seen} More episodes could confirm it."
        return Verdict("good", "Safe under the model", text)
    text = f"Neither the audits nor the episodes settle whether the risk is within what is allowed.{seen} Run more."
    return Verdict("doubtful", "Too near to tell", text)


def _breaches(risks: Sequence[Risk]) -> str:
    return "; ".join(
        f"{percent(one.worst.mean)} break {one.constraint.label!r} "
        f"{f'over {len(one.steps)} steps' if one.constraint.over == 'path' else 'at its worst step'}, "
        f"where {percent(one.constraint.allowed)} is allowed"
        for one in risks
    )


def _broken(audits: Sequence[Audited], observed: Sequence[Risk], episodes: int, remedy: str) -> Verdict | None:
    """Episodes decide where they can. Otherwise the audits do: one miss is bad luck, but not most, or every start."""
    # No episode shows a horizon's end, so the audits alone decide there.
    ends = [one for one in audits[0].report.risks if one.constraint.on == "end" and one.constraint.probability]
    for one in [*observed, *(end._replace(verdict="undecided") for end in ends)]:
        label = one.constraint.label
        if one.verdict == "missed":
            text = f"In these episodes, {_breaches([one])}. {remedy}"
            return Verdict("bad", "Not safe as asked", text)
        missed = np.array([audit.misses(one.constraint) for audit in audits])
        at_starts = missed[[audit.tick == 0 for audit in audits]]
        if one.verdict == "undecided" and episodes >= AUDITED_EPISODES and (missed.mean() > 0.5 or at_starts.all()):
            doubt = f"{episodes:,} episodes are too few to show that retuning makes up for it. Run more"
            if one.constraint.on == "end":
                doubt = "no episode can show what holds at a horizon's end"
            text = f"{label!r} misses its probability in {missed.sum()} of {missed.size} audits, and {doubt}. {remedy}"
            return Verdict("bad", "Not shown to be safe", text)
    return None
