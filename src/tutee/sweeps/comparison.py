"""Runs in named groups, one run a seed, and what can honestly be said about their differences."""

import functools
import math
import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np

from tutee.api.run import Run
from tutee.arrays import Array
from tutee.errors import InputError
from tutee.figures import GREY, Chart, Line, Marked, Metric, Points, Table, series_colour
from tutee.runs import migrations, storage
from tutee.runs.curves import curve
from tutee.runs.folder import MANIFEST, Folder, Scores
from tutee.runs.legend import Legend
from tutee.runs.record import Record
from tutee.statistics import Estimate, apparent_limits, estimate, interquartile_mean
from tutee.sweeps.bands import centre
from tutee.sweeps.journal import JOURNAL, Journal
from tutee.views.results import in_training

ENOUGH_SEEDS = 5
MOST_DRAWN_GROUPS, MOST_BANDS, MOST_DRAWN_SEEDS = 12, 4, 10


class Group(msgspec.Struct):
    """One configuration in ``sweep.json``: its name, its folder and what each of its runs will record."""

    name: str
    folder: str
    record: Record


class Manifest(msgspec.Struct):
    """``sweep.json``."""

    format: int
    seeds: list[int]
    groups: list[Group]

    @classmethod
    def read(cls, path: Path) -> "Manifest":
        manifest = storage.read_json(path / MANIFEST, cls)
        storage.require_format(path / MANIFEST, manifest.format)
        for group in manifest.groups:
            migrations.settings(
                group.record, Folder(path / Path(group.folder).name / f"seed-{manifest.seeds[0]}").model_file
            )
        return manifest


class _Samples(msgspec.Struct):
    samples: dict[str, list[bool | float | None]]


@dataclass(frozen=True)
class Cell:
    """The place of one seed's run, which may have failed or not have begun."""

    path: Path
    seed: int

    @functools.cached_property
    def record(self) -> Record | None:
        return Folder(self.path).record() if (self.path / "run.json").exists() else None

    @property
    def status(self) -> str:
        if self.record and self.record.status == "done" and not Folder(self.path).evaluation_file.exists():
            return "interrupted"
        return self.record.status if self.record else "not started"

    @functools.cached_property
    def scores(self) -> Scores:
        return Folder(self.path).scores() if self.status == "done" else Scores({}, [])

    @functools.cached_property
    def extremes(self) -> dict[str, Array]:
        """Each metric's two lowest and two highest episodes, which are enough to show a limit."""
        if self.status != "done":
            return {}
        folder, found = Folder(self.path), {}
        for name, listed in storage.read_json(folder.evaluation_file, _Samples, folder.remedy).samples.items():
            values = np.sort([value for value in listed if value is not None])
            found[name] = np.delete(values, slice(2, -2))
        return found

    def score(self, metric: str) -> float:
        """The closing evaluation's mean; NaN if there is none."""
        value = self.scores.metrics.get(metric, {}).get("mean")
        return math.nan if value is None else value


@dataclass(frozen=True)
class Sweep(os.PathLike[str]):
    """Groups of runs that differ within a group by their seed alone."""

    path: Path
    groups: Mapping[str, Sequence[Cell]]

    def __fspath__(self) -> str:
        return str(self.path)

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> "Sweep":
        """The sweep in a folder, finished or not."""
        root, manifest = Path(path), Manifest.read(Path(path))
        groups = {
            group.name: [Cell(root / Path(group.folder).name / f"seed-{seed}", seed) for seed in manifest.seeds]
            for group in manifest.groups
        }
        return cls(root, groups)

    @classmethod
    def gather(cls, paths: Iterable[str | os.PathLike[str]]) -> "Sweep":
        """Group runs, and the runs of sweeps, by the settings in which they differ."""
        cells: dict[Path, Cell] = {}
        for path in map(Path, paths):
            found = cls.open(path).cells if (path / MANIFEST).exists() else [Cell(path, Run(path).record.seed)]
            cells |= {cell.path.resolve(): cell for cell in found}
        described = {cell: _description(cell.record) for cell in cells.values() if cell.record}
        _add_versions(described)
        seen = defaultdict(set)
        for description in described.values():
            for name, value in description.items():
                seen[name].add(value)
        groups: dict[str, dict[int, Cell]] = defaultdict(dict)
        for cell, description in described.items():
            differing = [f"{name}={description[name]}" for name in seen if name in description and len(seen[name]) > 1]
            label = ", ".join(differing) or f"{description['task']} with {description['method']}"
            if twin := groups[label].get(cell.seed):
                raise InputError(
                    f"{twin.path} and {cell.path} have the same settings and seed, so they would count twice. "
                    "Leave one out, or train with another --seed."
                )
            groups[label][cell.seed] = cell
        return cls(Path(), {label: [by_seed[seed] for seed in sorted(by_seed)] for label, by_seed in groups.items()})

    @functools.cached_property
    def journal(self) -> Journal | None:
        """The candidates of the search that came before, if one did."""
        return Journal.read(self.path) if (self.path / JOURNAL).exists() and (self.path / MANIFEST).exists() else None

    @property
    def found(self) -> dict[str, object]:
        """The settings that won the search; empty if there was none."""
        return self.journal.ranked[-1].settings if self.journal else {}

    @property
    def cells(self) -> list[Cell]:
        return [cell for cells in self.groups.values() for cell in cells]

    @property
    def unfinished(self) -> list[Cell]:
        """The cells that failed or have yet to finish."""
        return [cell for cell in self.cells if cell.status != "done"]

    def runs(self, group: str | None = None) -> list[Run]:
        """The finished runs of one group, or of all."""
        return [Run(cell.path) for cell in (self.groups[group] if group else self.cells) if cell.status == "done"]

    @functools.cached_property
    def metrics(self) -> list[str]:
        """The names of the closing evaluations' metrics, the headline first."""
        return list(dict.fromkeys(name for cell in self.cells for name in cell.scores.metrics))

    def scores(self, group: str, metric: str) -> list[float]:
        """A metric for each of a group's seeds; NaN where the run did not finish."""
        return [cell.score(metric) for cell in self.groups[group]]

    @functools.cached_property
    def legends(self) -> dict[str, Legend]:
        """What the task says of itself, for each group in which a run has begun."""
        firsts = {name: next((cell for cell in cells if cell.record), None) for name, cells in self.groups.items()}
        return {name: Legend.read(cell.path, cell.record) for name, cell in firsts.items() if cell and cell.record}

    def meaning(self, metric: str, group: str | None = None) -> Metric:
        """What a metric is, to one group's task; by default to that of the first group that has it."""
        group = group or self._scorers.get(metric, "")
        declared = self.legends[group].meanings.get(metric, Metric()) if group in self.legends else Metric()
        is_share = any(metric in cell.scores.shares for cell in self.groups.get(group, ()))
        return declared.but(share=True) if is_share else declared

    @functools.cached_property
    def _scorers(self) -> dict[str, str]:
        groups = reversed(list(self.groups.items()))
        return {metric: name for name, cells in groups for cell in cells for metric in cell.scores.metrics}

    @functools.cached_property
    def _apparent(self) -> dict[str, dict[str, tuple[float, float]]]:
        """For each group, the limits that each metric shows in all the runs of the same task with the same settings."""
        alike = defaultdict(list)
        for name, cells in self.groups.items():
            alike[next((storage.encode(cell.record.task) for cell in cells if cell.record), b"")].append(name)
        found: dict[str, dict[str, tuple[float, float]]] = {}
        for names in alike.values():
            runs = [cell.extremes for name in names for cell in self.groups[name]]
            limits = {metric: apparent_limits([one.get(metric, ()) for one in runs]) for metric in self.metrics}
            found |= dict.fromkeys(names, limits)
        return found

    def limits(self, group: str, metric: str) -> tuple[float, float]:
        """The least and the most that a group can score: as its task declares, and as the episodes show."""
        declared, unknown = self.meaning(metric, group), (-math.inf, math.inf)
        low, high = unknown if declared.share else self._apparent[group].get(metric, unknown)
        scores = [score for score in self.scores(group, metric) if not math.isnan(score)]
        return min([max(low, declared.bounds[0]), *scores]), max([min(high, declared.bounds[1]), *scores])

    def estimate(self, group: str, metric: str) -> Estimate:
        """The interquartile mean over finished seeds, with its 95% interval cut to the scores that are possible."""
        return interquartile_mean(self.scores(group, metric)).within(*self.limits(group, metric))

    def difference(self, group: str, baseline: str, metric: str) -> tuple[int, Estimate]:
        """How many seeds both groups finished, and the mean of ``group − baseline`` over those."""
        theirs = {cell.seed: cell.score(metric) for cell in self.groups[baseline]}
        gaps = np.array([cell.score(metric) - theirs.get(cell.seed, math.nan) for cell in self.groups[group]])
        (low, high), (least, most) = self.limits(group, metric), self.limits(baseline, metric)
        return int(np.isfinite(gaps).sum()), estimate(gaps).within(low - most, high - least)

    @functools.cached_property
    def ranks(self) -> dict[str, int]:
        """The place of each group that has a headline score, from the best. Equal groups share one.

        The headline's interquartile mean decides, then its plain mean, and then likewise each metric that has a
        better direction. A headline with none ranks from the highest. Groups with a failed evaluation come last.
        """
        costs = {name: self._costs(name) for name in self.groups if self.metrics}
        ordered = sorted((name for name in costs if costs[name][1] < math.inf), key=costs.__getitem__)
        places: dict[tuple[float, ...], int] = {}
        return {name: places.setdefault(costs[name], place) for place, name in enumerate(ordered, start=1)}

    def _costs(self, group: str) -> tuple[float, ...]:
        costs = [float(any(cell.scores.failure for cell in self.groups[group]))]
        for metric in self.metrics:
            if (better := self.meaning(metric).better) or metric == self.metrics[0]:
                scores = (1 if better == "lower" else -1) * np.array(self.scores(group, metric))
                costs += [interquartile_mean(scores).mean, estimate(scores).mean]
        return tuple(math.inf if math.isnan(cost) else cost for cost in costs)

    @property
    def ranked(self) -> list[str]:
        """Every group, from the best."""
        return list(dict.fromkeys([*self.ranks, *self.groups]))

    @functools.cached_property
    def superlative(self) -> str:
        """What the first in rank can be called. Scores on different tasks do not say which group is best."""
        better = self.meaning(self.metrics[0]).better
        is_one_task = len({cell.record.task.name for cell in self.cells if cell.record}) == 1
        return "best" if better and is_one_task else "lowest" if better == "lower" else "highest"

    def table(self, title: str = "Results", metrics: Sequence[str] | None = None) -> Table:
        """A row for each group, from the best."""
        metrics, rows, is_ranked = metrics or self.metrics, [], len(self.groups) > 1
        for name in self.ranked:
            cells, rank = self.groups[name], self.ranks.get(name)
            finished = f"{sum(cell.status == 'done' for cell in cells)} of {len(cells)}"
            estimates = [self.estimate(name, metric) for metric in metrics]
            # An interquartile mean ignores a seed that failed, so the extremes stand beside it.
            scores = [x for metric in metrics[:1] for x in self.scores(name, metric) if not math.isnan(x)]
            extremes = [min(scores, default=math.nan), max(scores, default=math.nan)] if metrics else []
            place: Marked | int | None = Marked(f"1, {self.superlative}", "good") if rank == 1 else rank
            if any(cell.scores.failure for cell in cells):
                place = Marked(f"{rank}, failed" if rank else "failed", "bad")
            rows.append([name, *[place] * is_ranked, finished, *estimates[:1], *extremes, *estimates[1:]])
        caption = "Interquartile means over finished seeds, with 95% intervals."
        ends = dict.fromkeys(["lowest seed", "highest seed"], self.meaning(metrics[0])) if metrics else {}
        header = ["group", *["rank"] * is_ranked, "seeds finished", *metrics[:1], *ends, *metrics[1:]]
        if min(sum(cell.status == "done" for cell in cells) for cells in self.groups.values()) < ENOUGH_SEEDS:
            caption += f" Fewer than {ENOUGH_SEEDS} seeds are too few to tell methods apart: see every seed."
        return Table(title, header, rows, caption, metrics={name: self.meaning(name) for name in metrics} | ends)

    def differences(self, title: str = "Paired differences", metrics: Sequence[str] | None = None) -> Table:
        """Each group against the first that was given, seed by seed."""
        baseline, *others = self.groups
        rows = []
        for name in others:
            for metric in metrics or self.metrics:
                (pairs, gap), meaning = self.difference(name, baseline, metric), self.meaning(metric)
                verdict = "higher" if gap.low > 0 else "lower" if gap.high < 0 else "no clear difference"
                if pairs < ENOUGH_SEEDS:
                    verdict = "too few seeds to tell"
                elif meaning.better and verdict in ("higher", "lower"):
                    verdict = Marked(verdict, "good" if verdict == meaning.better else "bad")
                rows.append([name, metric, pairs, gap, verdict, "share" if meaning.share else meaning.unit])
        caption = f"Each group minus {baseline}, on the same seeds and episodes. The 95% intervals hold one at a time."
        header = ["group", "metric", "pairs", "difference", "verdict", "unit"]
        return Table(title, header, rows, caption, folded=len(rows) > 12)

    def seeds(self, title: str = "Every seed") -> Table:
        """A row for each run, failures included. Its folder links to its page, if it has one."""
        rows = []
        for name in self.ranked:
            for cell in self.groups[name]:
                error = cell.scores.failure or (cell.record.error if cell.record else "")
                status = (
                    Marked(cell.status, "bad" if error else "doubtful") if error or cell.status != "done" else "done"
                )
                page = Folder(cell.path).page
                folder = Marked(str(cell.path), link=page if page.exists() else cell.path) if cell.record else None
                rows.append([name, cell.seed, status, *map(cell.score, self.metrics), folder, error])
        header = ["group", "seed", "status", *self.metrics, "folder", "error"]
        caption = "Each folder is a run that any command takes."
        if best := next((cell for name in self.ranked for cell in self.groups[name] if cell.status == "done"), None):
            caption += f" This adds the replay and the task's pictures to a run's page: {Run(best.path).report_command}"
        meanings = {name: self.meaning(name) for name in self.metrics}
        return Table(title, header, rows, caption, folded=len(rows) > 100, metrics=meanings)

    def spread(self, metric: str, title: str = "") -> Chart:
        """Every seed's closing score, beside its group's estimate."""
        names, meaning, layers = self.ranked[:MOST_DRAWN_GROUPS], self.meaning(metric), []
        for index, name in enumerate(names):
            scores, (mean, low, high) = self.scores(name, metric), self.estimate(name, metric)
            layers.append(Points(index + np.linspace(0.12, 0.25, len(scores)), scores, colour=GREY, faint=True))
            layers.append(Points([index], [mean], low=[low], high=[high], colour=series_colour(index), size=7))
        caption = self._cut("Bars are 95% intervals, and grey dots are seeds.")
        return Chart(
            title or f"Final {metric}",
            "",
            meaning.label(metric),
            layers,
            caption,
            categories=names,
            share_y=meaning.share,
        )

    def curves(self, metric: str, title: str = "", groups: Sequence[str] | None = None) -> Chart:
        """One training metric: each group's interquartile mean, and for a few groups its band and its seeds."""
        names, layers, unit = groups or self.ranked[:MOST_DRAWN_GROUPS], [], "steps"
        for index, name in enumerate(names):
            cells, colour = self.groups[name], series_colour(index)
            found = {cell: one for cell in cells if len((one := curve(Folder(cell.path).metrics(), metric))[0])}
            unit = next((cell.record.unit for cell in found if cell.record), unit)
            # A run that stopped early would cut the centre short.
            whole = [one for cell, one in found.items() if cell.status == "done"] or list(found.values())
            is_detailed = len(names) <= MOST_BANDS or index == 0
            middle = centre(whole, name, colour, is_detailed) if whole else None
            if is_detailed or middle is None:
                layers += [
                    Line(*one, name, colour=colour, faint=True) for one in list(found.values())[:MOST_DRAWN_SEEDS]
                ]
            layers += [middle] if middle else []
        bands = "Each has" if len(names) <= MOST_BANDS else "The first has"
        caption = (
            "Interquartile means of the finished seeds, as far as all of them go. "
            f"{bands} a 95% band, cut to the range of the data, and faint lines for seeds."
        )
        meaning = in_training(metric, {name: self.meaning(name) for name in self.metrics})
        title = title or f"{metric[:1].upper()}{metric[1:]} during training"
        return Chart(
            title, unit, meaning.label(metric), layers, caption if groups else self._cut(caption), share_y=meaning.share
        )

    def _cut(self, caption: str) -> str:
        is_cut = len(self.groups) > MOST_DRAWN_GROUPS
        return f"{caption} The first {MOST_DRAWN_GROUPS} groups in rank are drawn." if is_cut else caption


def _description(record: Record) -> dict[str, str]:
    named = {"task": record.task.name, "method": record.method.name, "init": record.options["init"]}
    named |= {"stopped at": record.done if record.stopped else None, "extended from": record.earlier_steps or None}
    versions = {f"{name} version": digest[:6] for name, digest in record.fingerprints.items() if name.endswith(" file")}
    return {name: str(value) for name, value in (named | record.settings | versions).items()}


def _add_versions(described: Mapping[Cell, dict[str, str]]) -> None:
    """Tell apart the runs that have equal settings but read different things, such as an edited model."""
    read = {cell: cell.record.fingerprints for cell in described if cell.record}
    digests = defaultdict(set)
    for cell, fingerprints in read.items():
        for name, digest in fingerprints.items():
            digests[name, *described[cell].items()].add(digest)
    changed = {key[0] for key, found in digests.items() if len(found) > 1}
    for cell, fingerprints in read.items():
        described[cell] |= {f"{name} version": digest[:6] for name, digest in fingerprints.items() if name in changed}
