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
from tutee.errors import InputError
from tutee.figures import GREY, Chart, Figure, Line, Page, Points, Table, Text
from tutee.runs import migrations, storage
from tutee.runs.curves import curve
from tutee.runs.folder import Folder, Scores
from tutee.runs.record import Record, counted
from tutee.statistics import Estimate, estimate, interquartile_mean

MANIFEST = "sweep.json"
ENOUGH_SEEDS = 5
BANDS = "Interquartile means, with 95% bands cut to the range of the data. Faint lines are seeds."
MOST_DRAWN_GROUPS, MOST_DRAWN_SEEDS = 12, 10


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
            differing = [f"{name}={value}" for name, value in description.items() if len(seen[name]) > 1]
            label = ", ".join(differing) or f"{description['task']} with {description['method']}"
            if twin := groups[label].get(cell.seed):
                raise InputError(
                    f"{twin.path} and {cell.path} have the same settings and seed, so they would count twice. "
                    "Leave one out, or train with another --seed."
                )
            groups[label][cell.seed] = cell
        return cls(Path(), {label: [by_seed[seed] for seed in sorted(by_seed)] for label, by_seed in groups.items()})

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

    def estimate(self, group: str, metric: str) -> Estimate:
        """The interquartile mean over finished seeds, with its 95% interval."""
        result = interquartile_mean(self.scores(group, metric))
        is_share = any(metric in cell.scores.shares for cell in self.groups[group])
        return Estimate(*np.clip(result, 0, 1).tolist()) if is_share else result

    def difference(self, group: str, baseline: str, metric: str) -> tuple[int, Estimate]:
        """How many seeds both groups finished, and the mean of ``group − baseline`` over those."""
        theirs = {cell.seed: cell.score(metric) for cell in self.groups[baseline]}
        gaps = np.array([cell.score(metric) - theirs.get(cell.seed, math.nan) for cell in self.groups[group]])
        return int(np.isfinite(gaps).sum()), estimate(gaps)

    def table(self, title: str = "Results", metrics: Sequence[str] | None = None) -> Table:
        """A row for each group."""
        metrics, rows = metrics or self.metrics, []
        for name, cells in self.groups.items():
            finished = sum(cell.status == "done" for cell in cells)
            estimates = [self.estimate(name, metric) for metric in metrics]
            # An interquartile mean ignores a seed that failed, so the extremes stand beside it.
            scores = [x for metric in metrics[:1] for x in self.scores(name, metric) if not math.isnan(x)]
            extremes = [min(scores, default=math.nan), max(scores, default=math.nan)] if metrics else []
            rows.append([name, f"{finished} of {len(cells)}", *estimates[:1], *extremes, *estimates[1:]])
        caption = "Interquartile means over finished seeds, with 95% intervals."
        header = [*metrics[:1], *(["lowest seed", "highest seed"] if metrics else []), *metrics[1:]]
        if min(sum(cell.status == "done" for cell in cells) for cells in self.groups.values()) < ENOUGH_SEEDS:
            caption += f" Fewer than {ENOUGH_SEEDS} seeds are too few to tell methods apart: see every seed."
        return Table(title, ["group", "seeds finished", *header], rows, caption)

    def differences(self, title: str = "Paired differences", metrics: Sequence[str] | None = None) -> Table:
        """Each group against the first, seed by seed."""
        baseline, *others = self.groups
        rows = []
        for name in others:
            for metric in metrics or self.metrics:
                pairs, gap = self.difference(name, baseline, metric)
                verdict = "higher" if gap.low > 0 else "lower" if gap.high < 0 else "no clear difference"
                rows.append([name, metric, pairs, gap, verdict if pairs >= ENOUGH_SEEDS else "too few seeds to tell"])
        caption = f"Each group minus {baseline}, on the same seeds and episodes. The 95% intervals hold one at a time."
        return Table(title, ["group", "metric", "pairs", "difference", "verdict"], rows, caption)

    def seeds(self, title: str = "Every seed") -> Table:
        """A row for each run, failures included."""
        rows = [
            [
                name,
                cell.seed,
                cell.status,
                *map(cell.score, self.metrics),
                cell.scores.failure or (cell.record.error if cell.record else ""),
            ]
            for name, cells in self.groups.items()
            for cell in cells
        ]
        return Table(title, ["group", "seed", "status", *self.metrics, "error"], rows, folded=len(rows) > 12)

    def spread(self, metric: str, title: str = "") -> Chart:
        """Every seed's closing score, beside its group's estimate."""
        names, layers = list(self.groups)[:MOST_DRAWN_GROUPS], []
        for index, name in enumerate(names):
            scores, (mean, low, high) = self.scores(name, metric), self.estimate(name, metric)
            layers.append(Points(index + np.linspace(0.08, 0.25, len(scores)), scores, colour=GREY, faint=True))
            layers.append(Points([index], [mean], low=[low], high=[high], size=7))
        return Chart(
            title or f"Final {metric}",
            "",
            metric,
            layers,
            self._cut("Grey dots are seeds."),
            categories=names,
        )

    def curves(self, metric: str, title: str = "", groups: Sequence[str] | None = None) -> Chart:
        """One training metric: each group's interquartile mean with its band, over faint lines for seeds."""
        layers, unit = [], "steps"
        for name in groups or list(self.groups)[:MOST_DRAWN_GROUPS]:
            cells = [cell for cell in self.groups[name] if cell.record]
            found = [one for cell in cells if len((one := curve(Folder(cell.path).metrics(), metric))[0])]
            if not found:
                continue
            unit = cells[0].record.unit if cells[0].record else unit
            steps = max(found, key=lambda one: one[0][-1])[0]
            # A run that stopped early leaves the band, rather than being extended.
            values = np.array(
                [np.interp(steps, x, y, right=y[-1] if x[-1] > 0.97 * steps[-1] else np.nan) for x, y in found]
            )
            mean, low, high = np.array([interquartile_mean(column) for column in values.T]).T
            limits = np.nanmin(values), np.nanmax(values)
            layers += [Line(x, y, name, faint=True) for x, y in found[:MOST_DRAWN_SEEDS]]
            layers.append(Line(steps, mean, name, np.clip(low, *limits), np.clip(high, *limits)))
        return Chart(title or f"{metric.capitalize()} during training", unit, metric, layers, self._cut(BANDS))

    def page(self) -> Page:
        """The whole comparison."""
        results: list[Figure] = [self.table()]
        if self.unfinished:
            warning = "They are listed under Every seed. The estimates cover the others only, and may flatter."
            results.insert(0, Text(f"{len(self.unfinished)} of {len(self.cells)} runs did not finish", warning))
        if broken := sum(bool(cell.scores.failure) for cell in self.cells):
            warning = "They are listed under Every seed, and count in the estimates."
            results.insert(0, Text(f"{broken} of {len(self.cells)} runs failed their evaluation", warning))
        results += [self.differences()] if len(self.groups) > 1 else []
        results += [self.spread(metric) for metric in self.metrics[:4]]
        firsts = [Folder(cells[0].path).metrics() for cells in list(self.groups.values())[:MOST_DRAWN_GROUPS]]
        measured = list(dict.fromkeys(name for rows in firsts for row in rows for name in row if name != "step"))
        shown = [name for name in measured if name.removeprefix("evaluation ") in self.metrics] or measured
        sections: dict[str, Sequence[Figure]] = {
            "Final scores": results,
            "Learning": [self.curves(name) for name in shown[:4]],
            "Runs": [self.seeds()],
        }
        tasks = dict.fromkeys(cell.record.task.name for cell in self.cells if cell.record)
        lead = f"{counted(len(self.cells), 'runs')} in {counted(len(self.groups), 'groups')}."
        return Page(f"Comparison on {', '.join(tasks)}", lead, sections)

    def _cut(self, caption: str) -> str:
        is_cut = len(self.groups) > MOST_DRAWN_GROUPS
        return f"{caption} The first {MOST_DRAWN_GROUPS} groups are drawn.".strip() if is_cut else caption


def _description(record: Record) -> dict[str, str]:
    named = {"task": record.task.name, "method": record.method.name, "init": record.options["init"]}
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
