"""Scoring a controller on the plant, auditing the predictions that it acted on, and saying if it broke its promise."""

import collections
import contextlib
import math
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from tutee.arrays import Array
from tutee.contracts import Evaluation, seed_stream
from tutee.foresight import verdicts
from tutee.foresight.auditing import Risk, judge, risk
from tutee.foresight.controller import Controller
from tutee.foresight.definition import Definition
from tutee.foresight.engine import Situation
from tutee.foresight.episodes import Episodes, EpisodeScores, Plant
from tutee.foresight.model_check import ModelCheck, check_model
from tutee.foresight.problem import Constraint
from tutee.foresight.verdicts import AUDITED_EPISODES, Audited

DRAWN_EPISODES = 12
HELD_OUT = slice(4, None, 5)
"""The rows of a user's file that a learned model is checked against, and never fitted to."""


def evaluate(task: Definition, plant: Plant, controller: Controller, episodes: int, seed: int) -> Evaluation:
    with jax.enable_x64(True):
        scored, kept = [], list[Episodes]()
        # Closing cancels the episodes that have not begun, so that Ctrl-C is prompt.
        with contextlib.closing(plant.batches(controller, episodes, seed)) as batches:
            for batch, own in batches:
                scored.append((own, batch.margins, batch.ages.max(1)))
                if sum(len(one.states) for one in kept) < DRAWN_EPISODES:
                    kept.append(Episodes(*(part[:DRAWN_EPISODES] for part in batch)))
        first = Episodes(*map(np.concatenate, zip(*kept, strict=True)))
        audits = _audits(task, controller, first, seed)
    scores, margins, ages = jax.tree.map(lambda *parts: np.concatenate(parts), *scored)
    has_qp = np.isfinite(margins).any()
    paired = controller.problem.paired([*scores.values, *[margins[..., None]] * int(has_qp)], whole=True)
    # A horizon's end is no moment of an episode.
    executed = [(constraint, values) for constraint, values in paired if constraint.on != "end"]

    common = {"cost": scores.cost} | _safety(executed[: len(executed) - has_qp])
    if has_qp:
        common["infeasible"] = margins.min(1) < 0
    samples = dict(scores.outcomes)
    reported = ["safe_path"] * any(one.over == "path" for one, _ in executed) + [*task.reported]
    samples |= {name: common[name] for name in reported if name in common and name not in samples}
    if controller.deadline:
        samples["oldest_parameters"] = ages
    shown = max(audits, key=lambda one: (one.risk, -one.episode, one.report.covariance_error))
    if shown.report.risks:
        # Each figure is that of the worst audit. The risk is a share of its particles, and so has their interval.
        samples["risk_under_model"] = np.arange(task.particles) < round(task.particles * shown.risk)
    samples["audit_mean_error"] = np.array([max(one.report.mean_error for one in audits)])
    samples["audit_covariance_error"] = np.array([max(one.report.covariance_error for one in audits)])

    observed = [risk(one, values.swapaxes(0, 1)) for one, values in executed if one.probability]
    notes = _notes(controller, audits, observed)
    if check := _check(task, controller, first):
        samples["model_coverage"] = check.covered
        notes.append(f"Checked against {'the recorded file' if task.transitions else 'these episodes'}: {check}")
    # Fixed parameters promise nothing.
    has_promised = controller.tuning or controller.tightenings is not None
    verdict = verdicts.verdict(audits, observed, episodes, check, bool(has_promised))
    failure = f"{verdict.title.upper()}: {verdict.text}" if verdict and verdict.tone == "bad" and has_promised else ""
    details = _details(first, shown) | (_clearances(controller, scores) if controller.problem.is_simulated else {})
    return Evaluation(episodes, samples, details, "\n".join(notes), failure, verdict)


def _safety(executed: Sequence[tuple[Constraint, Array]]) -> dict[str, Any]:
    if not executed:
        return {}
    held = np.concatenate([(values >= 0).reshape(len(values), -1) for _, values in executed], axis=1)
    return {"safe_step": held[:, held.mean(0).argmin()], "safe_path": held.all(1), "violation": ~held.all(1)}


def _audits(task: Definition, controller: Controller, first: Episodes, seed: int) -> list[Audited]:
    """Each episode's start, its middle, and the moment of its smallest predicted margin."""
    problem, code, random = controller.problem, controller.code, np.random.default_rng(seed_stream(seed, "audit"))
    last = max(task.length - problem.horizon, 0)
    found: dict[Any, Audited] = {}
    for episode in range(min(len(first.states), AUDITED_EPISODES)):
        tightest = int(np.nan_to_num(first.predicted[episode, : last + 1]).argmin())
        for tick in (0, last // 2, tightest):
            state, vector = first.measured[episode, tick], first.vectors[episode, tick]
            if (same := (tick, state.tobytes(), vector.tobytes())) not in found:
                at = Situation(controller.model, vector, state, tick * problem.period)
                report = judge(problem, code.predict(at), code.sample(at, task.particles, random))
                found[same] = Audited(episode, tick, report)
    return list(found.values())


def _notes(controller: Controller, audits: Sequence[Audited], observed: Sequence[Risk]) -> list[str]:
    count, doubted = len(audits), sum(not one.report.trusted for one in audits)
    opening = f"Audit: {count} prediction{'s' * (count > 1)} against {audits[0].report.particles:,} particles. "
    opening += f"The moments of {doubted} CANNOT be trusted." if doubted else "The moments can be trusted."
    if controller.tightenings:
        opening += f" The plan was tightened {controller.tightenings} time{'s' * (controller.tightenings > 1)}."
    notes = [opening]
    words = {"met": "met", "undecided": "too near to tell", "missed": "MISSED"}
    for risks in zip(*(one.report.risks for one in audits), strict=True):
        constraint, counts = risks[0].constraint, collections.Counter(one.verdict for one in risks)
        asked = "in expectation only" if math.isnan(constraint.allowed) else f"with {constraint.allowed:.3g} allowed"
        tally = ", ".join(f"{words[verdict]} in {times}" for verdict, times in sorted(counts.items()))
        worst = max(one.worst.mean for one in risks)
        where = f"over {len(risks[0].steps)} steps" if constraint.over == "path" else "at a step"
        notes.append(
            f"Under the model, {constraint.label!r} has risk up to {worst:.3g} {where}, held {asked}: {tally}."
        )
    return notes + [f"In the episodes, {one}." for one in observed if one.verdict != "undecided"]


def _check(task: Definition, controller: Controller, first: Episodes) -> ModelCheck | None:
    model: Any = controller.model or controller.problem.model
    if recorded := task.recorded():
        return check_model(model, recorded.take(HELD_OUT) if controller.model else recorded)
    # A plant that is the model would only agree with itself, and substeps change the action within a period.
    is_other = controller.model is not None or type(task).plant is not Definition.plant
    if is_other and task.substeps == 1:
        return check_model(model, first.transitions(controller.problem.period, 1))
    return None


def _clearances(controller: Controller, scores: EpisodeScores) -> dict[str, Array]:
    """Each constraint's smallest h at each step of the first episodes."""
    pairs = enumerate(controller.problem.paired(scores.values))
    return {f"h {i} {one.label}": h[:DRAWN_EPISODES].min(2).round(12) for i, (one, h) in pairs if one.on != "end"}


def _details(first: Episodes, shown: Audited) -> dict[str, Array]:
    """What the figures show: the first episodes, and the audit with the highest risk."""
    report, predicted = shown.report, shown.report.forecast.states
    details: dict[str, Any] = {"states": first.states, "margins": first.margins, "audited": shown[:2]}
    details |= {"mean": predicted.mean, "covariance": predicted.covariance, "particles": report.paths}
    details |= {"sampled mean": report.mean, "sampled covariance": report.covariance}
    for index, one in enumerate(report.risks):
        is_path = one.constraint.over == "path"
        details[f"risk {index} {one.constraint.label}" + ", so far" * is_path] = one.ever if is_path else one.steps
        details[f"allowed {index}"] = [one.constraint.allowed]
    return {name: np.asarray(values).round(12) for name, values in details.items()}
