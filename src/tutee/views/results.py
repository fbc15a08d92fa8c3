"""A metric in words: its card on a page, and what the methods' own measurements mean."""

import math
from collections.abc import Mapping

from tutee.figures import Card, Metric, Verdict
from tutee.runs.snapshots import INTERIM
from tutee.statistics import Estimate, number, percent

MEASUREMENTS = {
    "reward": Metric("what each term adds to an episode's return"),
    "level": Metric("the curriculum's difficulty, from 0 to 1"),
    "diverged": Metric("episodes so far in which the physics became unstable", "episodes"),
    "loss": Metric("what training minimises"),
    "policy change": Metric("how far each update moves the policy, as a KL divergence", "nats"),
    "value": Metric("the critics' estimate of the reward that is still to come"),
    "value loss": Metric("the critic's error in predicting the reward that is still to come"),
    "entropy": Metric("how widely the policy explores", "nats"),
    "temperature": Metric("the weight of exploration against reward"),
    "demonstrated share": Metric("the part of each batch that comes from demonstrations", share=True),
    "share in the basin": Metric("simulated corrections that bring the estimate nearer the wish", share=True),
}


def in_training(name: str, meanings: Mapping[str, Metric]) -> Metric:
    """What a name in a run's ``metrics.jsonl`` means."""
    name = name.removeprefix(INTERIM).partition("/")[0]
    # Training counts the episodes that diverge, where an evaluation gives their share.
    declared = meanings.get(name) if name != "diverged" else None
    return declared or MEASUREMENTS.get(name, Metric())


def card(name: str, metric: Metric, result: Estimate | float, verdict: Verdict | None = None) -> Card:
    """One result, with its unit, its meaning and any interval."""
    result = result if isinstance(result, Estimate) else Estimate(result, math.nan, math.nan)
    mean, low, high = map(percent if metric.share else number, result)
    interval = "" if math.isnan(result.low) or result.low == result.high else f"95% interval: {low} to {high}"
    direction = f" {metric.better.capitalize()} is better." if metric.better and not (verdict and verdict.tone) else ""
    return Card(
        name,
        mean,
        interval,
        "" if metric.share else metric.unit,
        (sentence(metric.meaning) + direction).strip(),
        verdict,
    )


def sentence(words: str) -> str:
    return words and words[0].upper() + words[1:] + "." * (words[-1] not in ".!?")
