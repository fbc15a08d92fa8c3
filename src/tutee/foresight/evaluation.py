"""Scoring a controller on the plant, and auditing the predictions that it acted on."""

import collections
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from tutee.contracts import Array, Evaluation
from tutee.errors import InputError
from tutee.foresight.auditing import Audit, ModelCheck, check_model
from tutee.foresight.controller import Controller
from tutee.foresight.episodes import Episodes, episode_key, simulator
from tutee.foresight.task import ForesightTask
from tutee.foresight.transitions import Transitions

AUDITED_EPISODES, DRAWN_EPISODES = 5, 12
HELD_OUT = slice(4, None, 5)
"""The rows of a user's file that a learned model is checked against, and never fitted to."""


def evaluate(task: ForesightTask, controller: Controller, episodes: int, seed: int) -> Evaluation:
    with jax.enable_x64(True):
        plant, recorded = simulator(task, controller), task.recorded()
        if task.model == "learned" and controller.model is None:
            raise InputError(
                "This run learned no model. Train one with --model learned, or evaluate with --model given."
            )
        scores, kept = collections.defaultdict(list), list[Episodes]()
        for batch in plant.batches(controller, episodes, seed):
            own, cost, held = plant.score(batch.states, batch.actions)
            for name, values in (*own.items(), (" cost", cost), (" held", held), (" margin", batch.margins.min(1))):
                scores[name].append(np.asarray(values))
            if sum(len(one.states) for one in kept) < DRAWN_EPISODES:
                kept.append(batch)
        first = Episodes(*(np.concatenate(parts)[:DRAWN_EPISODES] for parts in zip(*kept, strict=True)))
        audits = _audits(task, controller, first, seed)
    samples = _metrics(task, {name: np.concatenate(parts) for name, parts in scores.items()})

    reports = [report for _, _, report in audits]
    if reports[0].risks:
        # Each figure is that of the worst audit. The risk is a share of its particles, and so has their interval.
        broken = round(task.particles * max(map(_risk, reports)))
        samples["risk_under_model"] = np.arange(task.particles) < broken
    samples["audit_mean_error"] = np.array([max(report.mean_error for report in reports)])
    samples["audit_covariance_error"] = np.array([max(report.covariance_error for report in reports)])
    note = _verdict(reports, controller)
    if check := _check(task, controller, recorded, first):
        samples["model_coverage"] = check.covered
        note += f" Checked against {'the recorded file' if recorded else 'these episodes'}: {check}"
    episode, tick, shown = max(audits, key=lambda one: (_risk(one[2]), -one[0], one[2].covariance_error))
    return Evaluation(episodes, samples, _details(first, episode, tick, shown), note)


def _risk(report: Audit) -> float:
    """The highest risk at any step, among the constraints that state a probability if any does."""
    stated = [risk for risk in report.risks if np.isfinite(risk.allowed)]
    return max((risk.worst.mean for risk in stated or report.risks), default=0.0)


def _metrics(task: ForesightTask, scores: dict[str, Array]) -> dict[str, Array]:
    cost, held, margin = (scores.pop(name) for name in (" cost", " held", " margin"))
    common: dict[str, Any] = {"cost": cost} | ({"infeasible": margin < 0} if np.isfinite(margin).any() else {})
    if any(one.on != "end" for one in task.built.constraints):
        common |= {"violation": ~held.all(1), "safe_step": held[:, held.mean(0).argmin()], "safe_path": held.all(1)}
    return scores | {name: common[name] for name in task.reported if name in common and name not in scores}


def _audits(task: ForesightTask, controller: Controller, first: Episodes, seed: int) -> list[tuple[int, int, Audit]]:
    """Each episode's start, its middle, and the moment of its smallest predicted margin; with episode and period."""
    last = max(task.length - controller.problem.horizon, 0)
    found: dict[Any, tuple[int, int, Audit]] = {}
    for episode in range(min(len(first.states), AUDITED_EPISODES)):
        tightest = int(np.nan_to_num(first.predicted[episode, : last + 1]).argmin())
        for tick in (0, last // 2, tightest):
            state = first.states[episode, tick * task.substeps]
            vector = first.vectors[episode, min(tick, first.vectors.shape[1] - 1)]
            if (same := (tick, state.tobytes(), vector.tobytes())) not in found:
                key = episode_key(seed, "audit", len(found))
                report = controller.audit(state, tick * controller.problem.period, vector, task.particles, key)
                found[same] = episode, tick, report
    return list(found.values())


def _verdict(reports: Sequence[Audit], controller: Controller) -> str:
    count, doubted = len(reports), sum(not report.trusted for report in reports)
    text = f"Audit: {count} prediction{'s' * (count > 1)} against {reports[0].particles:,} particles. "
    text += f"The moments of {doubted} CANNOT be trusted." if doubted else "The moments can be trusted."
    if controller.tightenings:
        text += f" The plan was tightened {controller.tightenings} time{'s' * (controller.tightenings > 1)}."
    for risks in zip(*(report.risks for report in reports), strict=True):
        verdicts, worst = collections.Counter(risk.verdict for risk in risks), max(risk.worst.mean for risk in risks)
        allowed = risks[0].allowed
        asked = "held in expectation only" if np.isnan(allowed) else f"{allowed:.3g} allowed"
        text += f" Under the model, the worst step's risk for '{risks[0].name}' is {worst:.3g} ({asked})"
        if verdicts["missed"]:
            text += f": MISSED in {verdicts['missed']}, so not safe as asked."
        elif verdicts["undecided"]:
            text += f": too near to tell in {verdicts['undecided']}."
        else:
            text += "." if np.isnan(allowed) else ": met."
    return text


def _check(
    task: ForesightTask, controller: Controller, recorded: Transitions | None, first: Episodes
) -> ModelCheck | None:
    model: Any = controller.model or controller.problem.model
    if recorded:
        return check_model(model, recorded.take(HELD_OUT) if controller.model else recorded)
    # A plant that is the model would only agree with itself, and substeps change the action within a period.
    is_other = controller.model is not None or type(task).plant is not ForesightTask.plant
    return (
        check_model(model, first.transitions(controller.problem.period, 1)) if is_other and task.substeps == 1 else None
    )


def _details(first: Episodes, episode: int, tick: int, shown: Audit) -> dict[str, Array]:
    """What the figures show: the first episodes, and the audit with the highest risk."""
    details: dict[str, Any] = {"states": first.states, "margins": first.margins, "audited": np.array([episode, tick])}
    details |= {"mean": shown.forecast.mean, "covariance": shown.forecast.covariance, "particles": shown.paths}
    details |= {"sampled mean": shown.sampled.mean, "sampled covariance": shown.sampled.covariance}
    for index, risk in enumerate(shown.risks):
        details |= {f"risk {index} {risk.name}": risk.steps, f"allowed {index}": np.array([risk.allowed])}
    return {name: np.asarray(values).round(12) for name, values in details.items()}
