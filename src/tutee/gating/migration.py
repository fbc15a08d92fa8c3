"""Reading the memory that the ``replay`` arbiter of tutee 0.1 stored. Its stints, values and champion are kept."""

from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np

from tutee.arrays import Array
from tutee.gating import memory
from tutee.gating.plans import Traces
from tutee.gating.race import Race

_RECORDS = {"trial": "Trial", "openings": "Attempts", "dead_ends": "Attempts"}
"""The attributes whose classes are gone, with the names under which those were stored."""
_DROPPED = (*_RECORDS, "lucky", "thresholds", "trusted", "worth_seen", "quickest")


def is_old(packed: Array) -> bool:
    return "openings" in memory.keys(packed)


def upgraded(packed: Array, fresh: Mapping[str, Any], seeks_goal: bool) -> dict[str, Any]:
    """The memory in today's form. ``fresh`` is that of an arbiter that has just begun."""
    records = {key: type(name, (SimpleNamespace,), {})() for key, name in _RECORDS.items()}
    old = memory.unpack(packed, {**fresh, **records})
    values = old["fitted"]
    values.q = values.q * vars(values).pop("unit")
    del values.leads
    no_traces = np.zeros((0, len(values.q)), np.int16)
    race = Race(no_traces)
    _enter_champion(race, old["openings"], 1.0 if seeks_goal else old["worth_seen"] / max(old["ticks_seen"], 1))
    new = {"race": race, "dead_ends": Traces(no_traces), "challenger": old["lucky"]}
    return {name: value for name, value in old.items() if name not in _DROPPED} | new


def _enter_champion(race: Race, openings: SimpleNamespace, typical: float) -> None:
    """Find the champion as that version did, and enter one typical trial of it, on a seed that no other shares.

    A stored score is asinh(worth / ``typical``), and the champion had the highest mean less a margin for doubt.
    """
    scores, ticks, finished = np.reshape(openings.results, (-1, 3)).T
    plans = openings.plans[finished > 0]
    if not len(plans):
        return
    agrees = ~((plans[:, None] != openings.plans) & openings.met).any(axis=2)
    counts = agrees.sum(axis=1)
    means = agrees @ scores / counts
    repeats = (scores[finished > 0] - means)[counts > 1]
    doubt = max(0.03, np.sqrt(np.mean(repeats**2)) if len(repeats) else 0.0)
    best = np.argmax(means - doubt / np.sqrt(counts))
    race.champion, own = plans[best].tolist(), agrees[best]
    trace = {int(row): race.champion[row] for row in np.flatnonzero(openings.met[own].any(axis=0))}
    race.enter(trace, -1, float(typical * np.sinh(means[best])), round(np.exp(np.log(ticks[own]).mean())), 0)
