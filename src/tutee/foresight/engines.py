"""The engine that suits a problem, and the reuse of compiled code from one call to the next."""

import collections
import threading

from tutee.foresight.compiled import Compiled
from tutee.foresight.engine import Engine, Situation
from tutee.foresight.predictors import Predictor
from tutee.foresight.problem import Problem

KEPT = 4
"""Compiled problems for each thread."""
_own = threading.local()


def engine_for(problem: Problem, predictor: Predictor | None) -> Engine:
    """A new one. Call it in float64."""
    if not problem.is_simulated:
        return Compiled(problem, predictor)
    # MuJoCo takes a moment to load.
    from tutee.foresight.simulated import Simulated

    return Simulated(problem, predictor)


def reused(fresh: Engine, at: Situation) -> Engine:
    """For the length of one call: a recent engine that has compiled the same program, or else this one."""
    if not isinstance(fresh, Compiled):
        return fresh
    recent = vars(_own).setdefault("recent", collections.deque(maxlen=KEPT))
    fingerprint = fresh.fingerprint(at)
    index = next((index for index, (known, _) in enumerate(recent) if known == fingerprint), None)
    engine: Compiled = fresh
    if index is not None:
        engine = recent[index][1]
        del recent[index]
        # Bounds and names are not in the program, and what the old functions read may have changed since.
        engine.problem, engine.layout = fresh.problem, fresh.layout
    recent.append((fingerprint, engine))
    return engine
