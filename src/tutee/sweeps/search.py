"""A search for settings: waves of candidates, of which the worse half is stopped at each rung.

A wave's size follows from the number of candidates alone, so the result does not depend on the workers or their luck.
"""

import itertools
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from tutee.api.planning import RunPlan, renamed, require_own_setting
from tutee.contracts import seed_stream
from tutee.errors import InputError, RunError, import_extra, unknown
from tutee.runs import storage
from tutee.runs.display import Display
from tutee.runs.folder import Folder, is_unused
from tutee.runs.record import counted
from tutee.runs.snapshots import merit
from tutee.settings import declared
from tutee.sweeps.journal import JOURNAL, RUNGS, Candidate, Journal, folder_name, text
from tutee.sweeps.ranges import Range, Values, proposals
from tutee.sweeps.workers import Order, Workers

MOST_WAVES, SMALLEST_WAVE = 4, 4


class Search:
    """Looks for the settings with which the run of ``order`` scores best. Nothing is written until :meth:`run`."""

    def __init__(self, order: Order, ranges: Mapping[str, Any], count: int, path: Path):
        import_extra("optuna", "search")
        self.plan = plan = order.plan()
        self._order, self._count, self._path = order._replace(fingerprints=plan.fingerprints()), count, path
        owners = type(plan.method.value), type(plan.task.value)
        known = declared(owners[0]) | declared(owners[1])
        self._ranges = {}
        for name, given in renamed(ranges, *owners).items():
            if name not in known:
                require_own_setting(name, plan.task, plan.method.name)
                raise unknown("setting to search", name, known, "Search those of the task or of the method.")
            self._ranges[name] = Range.read(known[name], given)
        record = plan.record()
        terms = record.identity() | {"seed": record.seed, "number of candidates": count, "search": self._ranges}
        self._terms = msgspec.json.decode(storage.encode(terms))
        self._plans: dict[int, RunPlan] = {}
        if not (path / JOURNAL).exists() and not is_unused(path):
            raise InputError(f"{path} already holds other files. Choose a new or empty folder.")
        next(proposals(self._ranges, [], 0, self._planned))

    def run(self, pool: Workers, display: Display) -> Values:
        """Give the winner's settings. Whatever the folder's journal holds is not done again."""
        journal = self._journal()
        display.say(f"Searching {counted(self._count, 'candidates')} in {self._path}.")
        waves = min(max(self._count // SMALLEST_WAVE, 1), MOST_WAVES)
        for first, last in itertools.pairwise(self._count * wave // waves for wave in range(waves + 1)):
            if len(journal.candidates) == first:
                seed = int(seed_stream(self.plan.options.seed, f"wave {first}").generate_state(1)[0])
                drawn = proposals(self._ranges, [one.settings for one in journal.ranked], seed, self._planned)
                journal.candidates += map(Candidate, itertools.islice(drawn, last - first))
                journal.write(self._path)
            rivals = journal.candidates[:last]
            alive = list(range(first, len(rivals)))
            for rung in range(len(RUNGS)):
                self._climb(journal, [one for one in alive if len(rivals[one].scores) == rung], pool, display)
                merits = sorted(one.merits[rung] for one in rivals if len(one.merits) > rung)
                alive = [one for one in alive if not rivals[one].error or len(rivals[one].merits) > rung]
                alive = [one for one in alive if rivals[one].merits[rung] >= merits[len(merits) // 2]]
        return journal.ranked[-1].settings

    def _journal(self) -> Journal:
        journal = Journal.read(self._path) if (self._path / JOURNAL).exists() else Journal(storage.FORMAT, self._terms)
        for name in sorted(journal.terms.keys() & self._terms.keys() - self.plan.paths().keys()):
            if journal.terms[name] != self._terms[name]:
                raise InputError(
                    f"{self._path} holds a search made with another {name}. "
                    "Repeat the first command, or choose another folder."
                )
        return journal

    def _ordered(self, values: Values) -> Order:
        return self._order._replace(settings={**self._order.settings, **values})

    def _planned(self, values: Values) -> RunPlan:
        return RunPlan.make(self.plan.task, self._order.method, self._ordered(values).settings)

    def _climb(self, journal: Journal, indices: Sequence[int], pool: Workers, display: Display) -> None:
        """Train some candidates to their next rung, and score them."""
        cells, places = [], {self._path / folder_name(index): index for index in indices}
        for path, index in places.items():
            candidate = journal.candidates[index]
            if not candidate.error:
                plan = self._plans[index] = self._plans.get(index) or self._planned(candidate.settings)
                share, steps = RUNGS[len(candidate.scores)], plan.method.value.values().get("steps")
                # A method that chooses its own budget is not stopped early.
                until = share * steps if steps and share < 1 else math.inf
                cells.append((self._ordered(candidate.settings)._replace(until=until), plan, path))
        errors = {}
        for path, error in pool.outcomes(cells):
            index = places[path]
            candidate = journal.candidates[index]
            name = " ".join(f"{key}={text(value)}" for key, value in candidate.settings.items())
            if error := error or Folder(path).scores().failure:
                errors[index] = error
                display.say(f"Candidate {index + 1} ({name}) failed: {error}")
                continue
            means = {key: x["mean"] for key, x in Folder(path).scores().metrics.items() if x["mean"] is not None}
            candidate.scores.append(means)
            candidate.merits.append(list(merit(self.plan.task.value, means)))
            journal.write(self._path)
            shown = "".join(f": {key} {value:.4g}" for key, value in list(means.items())[:1])
            display.say(f"Candidate {index + 1} ({name}) at {RUNGS[len(candidate.scores) - 1]:.0%}{shown}")
        # When nothing works, the fault is more likely in the workers or the task than in the settings.
        if errors and not any(one.scores for one in journal.candidates):
            raise RunError(f"Every candidate failed. The same command retries them. {next(iter(errors.values()))}")
        for index, error in errors.items():
            journal.candidates[index].error = error
        journal.write(self._path)
