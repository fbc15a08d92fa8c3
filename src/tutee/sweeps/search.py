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
from tutee.runs.folder import Folder, require_unused
from tutee.runs.record import counted
from tutee.runs.snapshots import merit
from tutee.settings import declared
from tutee.statistics import number
from tutee.sweeps.journal import JOURNAL, RUNGS, Candidate, Journal, flags, folder_name
from tutee.sweeps.ranges import Range, Values, proposals
from tutee.sweeps.workers import Order, Workers

MOST_WAVES, SMALLEST_WAVE = 4, 4


class Search:
    """Looks for the settings with which the run of ``order`` scores best. Nothing is written until :meth:`run`."""

    def __init__(self, order: Order, ranges: Mapping[str, Any], count: int, path: Path):
        import_extra("optuna", "search")
        self.plan = plan = order.plan()
        self._order = order.seeded(plan.options.seed)._replace(fingerprints=plan.fingerprints())
        self._count, self._path = count, path
        owners = type(plan.method.value), type(plan.task.value)
        known = declared(owners[0]) | declared(owners[1])
        self._ranges = {}
        for name, given in renamed(ranges, *owners).items():
            if name not in known:
                require_own_setting(name, plan.task, plan.method.name)
                raise unknown("setting to search", name, known, "Search those of the task or of the method.")
            self._ranges[name] = Range.read(known[name], given)
        record = plan.record()
        identity = record.identity() | {"seed": record.seed, "number of candidates": count, "search": self._ranges}
        self._identity = msgspec.json.decode(storage.encode(identity))
        self._meanings = plan.task.value.all_meanings()
        self._plans: dict[int, RunPlan] = {}
        require_unused(path, JOURNAL)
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
                due = [one for one in alive if len(rivals[one].scores) == rung]
                self._train_to_next_rung(journal, due, pool, display)
                merits = sorted(one.merits[rung] for one in rivals if len(one.merits) > rung)
                alive = [one for one in alive if not rivals[one].error or len(rivals[one].merits) > rung]
                alive = [one for one in alive if rivals[one].merits[rung] >= merits[len(merits) // 2]]
        return journal.ranked[-1].settings

    def _journal(self) -> Journal:
        if not (self._path / JOURNAL).exists():
            return Journal(storage.FORMAT, self._identity)
        journal = Journal.read(self._path)
        for name in sorted(journal.identity.keys() & self._identity.keys() - self.plan.paths().keys()):
            if journal.identity[name] != self._identity[name]:
                raise InputError(
                    f"{self._path} holds a search made with another {name}. "
                    "Repeat the first command, or choose another folder."
                )
        return journal

    def _ordered(self, values: Values) -> Order:
        return self._order._replace(settings={**self._order.settings, **values})

    def _planned(self, values: Values) -> RunPlan:
        return RunPlan.make(self.plan.task, self._order.method, self._ordered(values).settings)

    def _train_to_next_rung(self, journal: Journal, indices: Sequence[int], pool: Workers, display: Display) -> None:
        """Train some candidates to their next rung, and score them."""
        # This halts the search if the user's code has changed.
        self._order.plan()
        places = {self._path / folder_name(index): index for index in indices if not journal.candidates[index].error}
        cells = [(*self._next_order(index, journal.candidates[index]), path) for path, index in places.items()]
        faults, errors = [], {}
        for path, error in pool.outcomes(cells):
            index, folder = places[path], Folder(path)
            candidate = journal.candidates[index]
            label = f"Candidate {index + 1} ({flags(candidate.settings)})"
            if error and not ((path / "run.json").exists() and folder.record().status == "failed"):
                faults.append(f"{label} could not be trained. {error}")
            elif error := error or folder.scores().failure:
                errors[index] = error
                display.say(f"{label} failed: {error}")
            else:
                means = {
                    name: math.nan if x["mean"] is None else x["mean"] for name, x in folder.scores().metrics.items()
                }
                if not merit(self._meanings, means):
                    raise InputError(
                        f"A search must know whether more {next(iter(means))} is better. Declare it in the task, as in "
                        f'meanings = {{"{next(iter(means))}": tutee.figures.Metric(better="lower")}}.'
                    )
                # A run that has used its whole budget has this score at every later rung too.
                for _ in range(1 if folder.record().stopped else len(RUNGS) - len(candidate.scores)):
                    candidate.scores.append({name: x for name, x in means.items() if math.isfinite(x)})
                    candidate.merits.append(merit(self._meanings, means))
                journal.write(self._path)
                name, value = next(iter(means.items()))
                display.say(f"{label} at {RUNGS[len(candidate.scores) - 1]:.0%}: {name} {number(value)}")
        # When nothing works, the fault is more likely in the task than in the settings.
        if errors and not any(one.scores for one in journal.candidates):
            faults.append(f"Every candidate so far has failed. {next(iter(errors.values()))}")
        if faults:
            raise RunError(f"{faults[0]} The same command tries again.")
        for index, error in errors.items():
            journal.candidates[index].error = error
        journal.write(self._path)

    def _next_order(self, index: int, candidate: Candidate) -> tuple[Order, RunPlan]:
        plan = self._plans[index] = self._plans.get(index) or self._planned(candidate.settings)
        share, steps = RUNGS[len(candidate.scores)], plan.method.value.values().get("steps")
        # A method that chooses its own budget cannot be stopped at a share of it.
        until = share * steps if steps and share < 1 else math.inf
        return self._ordered(candidate.settings)._replace(until=until, fingerprints=plan.fingerprints()), plan
