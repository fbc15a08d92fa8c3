"""Many seeds of many configurations, each an ordinary run folder."""

import itertools
import math
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from tutee import catalog
from tutee.api.planning import GIVEN_IN_PYTHON, RunPlan, overlaid, read_config, require_cores, stored_settings
from tutee.api.resolving import find_task
from tutee.errors import InputError
from tutee.runs import storage
from tutee.runs.display import Display
from tutee.runs.folder import MANIFEST, Folder, require_unused, sole_writer
from tutee.runs.record import Record, counted
from tutee.settings import Settings, declared, setting
from tutee.sweeps.comparison import Cell, Group, Manifest, Sweep
from tutee.sweeps.journal import DEFAULTS, FOUND, JOURNAL
from tutee.sweeps.reporting import report
from tutee.sweeps.search import Search
from tutee.sweeps.workers import Halt, LocalWorkers, Order, Workers

MOST_CELLS = 100_000


class SweepSettings(Settings):
    """How many seeds a sweep has, and how many processes train them."""

    seeds: int = setting(5, "seeds for each configuration, counted up from --seed", low=1, high=MOST_CELLS)
    candidates: int = setting(20, "how many settings a search tries", low=2, high=10_000)
    workers: int | None = setting(None, "processes on this machine (default: cores ÷ threads)", low=1, high=4096)


def sweep(
    task: Any,
    method: Any = None,
    *,
    out: str | os.PathLike[str],
    seeds: int | None = None,
    vary: Mapping[str, Sequence[Any]] | None = None,
    variants: Mapping[str, Mapping[str, Any]] | None = None,
    search: Mapping[str, Any] | None = None,
    scheduler: Any = None,
    workers: int | None = None,
    config: str | os.PathLike[str] | None = None,
    progress: bool = True,
    **settings: Any,
) -> Sweep:
    """Train every seed of every configuration, and write a comparison. Run it again to finish what is missing.

    Args:
        task, method, config, settings: as for :func:`train`. Each run gets one thread and no page by default.
        out: the sweep's folder.
        seeds: how many, counted up from the ``seed`` setting.
        vary: settings, or ``method``, with the values to try; every combination is run.
        variants: named configurations, each of which may also change ``task`` and ``method``.
        search: settings, each with a tuple ``(low, high)`` or a list of choices. So many ``candidates`` are tried,
            and the sweep then compares the best with the defaults, on other seeds.
        scheduler: a Dask scheduler's address, or a ``distributed.Client``; by default, processes on this machine.
        workers: how many such processes.
    """
    given = {"method": method, "seeds": seeds, "workers": workers, "variants": variants}
    from_file = read_config(config) if config else {}
    grid = _table(from_file.pop("vary", {}), "vary") | _table(vary or {}, "vary")
    ranges = _table(from_file.pop("search", {}), "search") | _table(search or {}, "search")
    common = from_file | {name: value for name, value in given.items() if value is not None} | settings
    # Without a search, a setting named candidates is the method's or the task's.
    own = ("seeds", "workers", "candidates") if ranges else ("seeds", "workers")
    size = SweepSettings(**{name: common.pop(name) for name in own if name in common})
    require_cores("workers", size.workers)
    named = common.pop("variants", {})
    usual, path, display = {"task": task, "method": None, "threads": 1, "report": False}, Path(out), Display(progress)
    if ranges:
        if grid or named:
            raise InputError("A search cannot be combined with --vary or variants. Search choices as KEY=A,B,C.")
        chosen = usual | common
        searching = Search(Order(chosen.pop("task"), chosen.pop("method"), chosen), ranges, size.candidates, path)
        options = searching.plan.options
        with _workers(scheduler, size.workers, options.threads or 1) as pool, sole_writer(path):
            named = {DEFAULTS: {}, FOUND: searching.run(pool, display)}
        common["seed"] = options.seed + 1
        display.say("Comparing the best candidate with the defaults, on fresh seeds.")
    configurations = _configurations(named, grid, size.seeds)

    orders, groups, found = {}, [], {}
    for index, (name, changes) in enumerate(configurations.items(), start=1):
        source = changes.get("task", common.get("task", task))
        if id(source) not in found:
            found[id(source)] = find_task(source)
        chosen = overlaid(usual | common, changes, found[id(source)].value)
        chosen = _as_begun(path, index, chosen)
        order = Order(chosen.pop("task"), chosen.pop("method"), chosen)
        plan = RunPlan.make(found[id(order.task)], order.method, order.settings)
        groups.append(Group(name or f"{plan.task.name} with {plan.method.name}", _slug(index, name), plan.record()))
        orders[groups[-1].name] = order._replace(fingerprints=groups[-1].record.fingerprints), plan
    if not named:
        _require_distinct(groups)
    first = groups[0].record.seed
    manifest = Manifest(storage.FORMAT, list(range(first, first + size.seeds)), groups)

    threads = max(plan.options.threads or 1 for _, plan in orders.values())
    require_unused(path, MANIFEST, *[JOURNAL] * bool(ranges))
    with _workers(scheduler, size.workers, threads) as pool, sole_writer(path):
        storage.write_json(path / MANIFEST, _merged(manifest, path, orders), indent=2)
        halt = _train_missing(Sweep.open(path), orders, groups, pool, display)
        report(path)
    if halt:
        raise halt
    return Sweep.open(path)


def _as_begun(path: Path, index: int, chosen: dict[str, Any]) -> dict[str, Any]:
    """A configuration of a sweep that an earlier tutee began keeps the defaults that its method had then."""
    stored = Manifest.read(path) if (path / MANIFEST).exists() else None
    if stored is None or stored.format == storage.FORMAT or index > len(stored.groups):
        return chosen
    record = stored.groups[index - 1].record
    if record.method.origin != "built-in":
        return chosen
    known = declared(catalog.find("method", record.method.name))
    begun = {
        name: x for name, x in stored_settings(record.method).items() if not known[name].path and not known[name].code
    }
    return {name: x for name, x in begun.items() if name not in record.task.settings} | chosen


def _table(value: Any, name: str) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise InputError(f"{name} must be a table of settings, not {value!r}.")
    return {key.replace("-", "_"): entry for key, entry in value.items()}


def _configurations(variants: Any, grid: dict[str, Any], seeds: int) -> dict[str, dict[str, Any]]:
    _table(variants, "variants")
    named = {name: _table(changes, f"The variant {name!r}") for name, changes in variants.items()} or {"": {}}
    for key, values in grid.items():
        if isinstance(values, str) or not hasattr(values, "__len__") or not len(values):
            raise InputError(f"To vary {key}, give a list of one or more values, not {values!r}.")
        if len(set(map(str, values))) < len(values):
            raise InputError(f"The values of {key} repeat: {values}. Give each once.")
    if "seed" in grid or any("seed" in changes for changes in named.values()):
        raise InputError(
            "Seeds are not varied like a setting. Give their number with --seeds, and the first with --seed."
        )
    count = seeds * len(named) * math.prod(map(len, grid.values()))
    if count > MOST_CELLS:
        raise InputError(f"This sweep has {count:,} runs; the limit is {MOST_CELLS:,}. Split it.")
    configurations = {}
    for (name, changes), values in itertools.product(named.items(), itertools.product(*grid.values())):
        point = dict(zip(grid, values, strict=True))
        label = ", ".join(filter(None, [name, *(f"{key}={value}" for key, value in point.items())]))
        configurations[label] = changes | point
    return configurations


def _slug(index: int, name: str) -> str:
    return f"{index}-{re.sub(r'[^A-Za-z0-9.]+', '-', name)[:60]}".strip("-.")


def _require_distinct(groups: Sequence[Group]) -> None:
    names: dict[bytes, str] = {}
    for group in groups:
        twin = names.setdefault(storage.encode(group.record.identity()), group.name)
        if twin != group.name and GIVEN_IN_PYTHON not in group.record.settings.values():
            raise InputError(f"{twin} and {group.name} have the same settings. Leave one out.")


def _merged(manifest: Manifest, path: Path, orders: Mapping[str, tuple[Order, RunPlan]]) -> Manifest:
    """A repeated sweep may add seeds, and change nothing else."""
    if not (path / MANIFEST).exists():
        return manifest
    stored = Manifest.read(path)
    remedy = "Repeat the first command, or choose another folder; --init starts from an earlier run."
    if [group.name for group in stored.groups] != [group.name for group in manifest.groups]:
        raise InputError(f"{path} holds a sweep of other configurations. {remedy}")
    for old, new in zip(stored.groups, manifest.groups, strict=True):
        # A setting that is newer than the sweep was at its default.
        before, now = orders[new.name][1].defaults() | old.record.identity(), new.record.identity()
        # A file may have moved with its project, as long as its digest shows it to be the same.
        moved = {name for name in orders[new.name][1].paths() if _is_moved(before.get(name), now.get(name))}
        if changed := sorted(name for name in (before.keys() & now.keys()) - moved if before[name] != now[name]):
            raise InputError(f"{path} holds a sweep made with another {changed[0]}. {remedy}")
        old.record.fingerprints = new.record.fingerprints | old.record.fingerprints
    return Manifest(stored.format, sorted({*stored.seeds, *manifest.seeds}), stored.groups)


def _is_moved(before: Any, now: Any) -> bool:
    is_path = isinstance(before, str) and isinstance(now, str) and Path(before).is_absolute()
    return is_path and not Path(before).exists() and Path(before).name == Path(now).name


def _workers(scheduler: Any, count: int | None, threads: int) -> Workers:
    if scheduler is None:
        return LocalWorkers(count, threads)
    from tutee.sweeps.cluster import ClusterWorkers

    return ClusterWorkers(scheduler)


def _train_missing(
    whole: Sweep,
    orders: Mapping[str, tuple[Order, RunPlan]],
    groups: Sequence[Group],
    pool: Workers,
    display: Display,
) -> Halt | None:
    """Gives what stopped the sweep early, if anything did."""
    records = {group.name: group.record for group in groups}
    waiting = {
        cell.path: (name, cell) for name, cells in whole.groups.items() for cell in cells if cell.status != "done"
    }
    total, failed = len(whole.cells), 0
    done = total - len(waiting)
    display.say(f"{counted(total, 'runs')} in {whole.path}" + (f", {done:,} of them finished." if done else "."))
    cells = ((orders[name][0].seeded(cell.seed), orders[name][1], cell.path) for name, cell in waiting.values())
    with display:
        display.advance(done, total, "runs", {})
        try:
            for path, error in pool.outcomes(cells):
                name, cell = waiting[path]
                done += 1
                if error:
                    failed += 1
                    display.say(f"{name}, seed {cell.seed} failed: {error}")
                    _record_failure(cell, records[name], error)
                display.advance(done, total, "runs", {"failed": failed} if failed else {})
        except Halt as halt:
            return halt
    return None


def _record_failure(cell: Cell, planned: Record, error: str) -> None:
    record = Cell(cell.path, cell.seed).record or msgspec.structs.replace(
        planned, options=planned.options | {"seed": cell.seed}
    )
    if record.status != "done":
        record.status, record.error = "failed", error
        Folder(cell.path).write_record(record)
