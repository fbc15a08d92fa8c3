"""Several variants of a task side by side, for one policy."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tutee.contracts import Array, Evaluation
from tutee.errors import InputError
from tutee.figures import Replay
from tutee.sim.environment import Environment, Step


class Mixture(Environment):
    """The rows are shared evenly between the variants, in blocks."""

    def __init__(self, variants: Mapping[str, Any], size: int, threads: int):
        if size < len(variants):
            raise InputError(f"{len(variants)} variants need at least as many environments, not {size}.")
        self.size, self._names = size, list(variants)
        self.blocks = [slice(*ends) for ends in itertools.pairwise(_cuts(size, len(variants)))]
        self.parts = [
            task.environment(rows.stop - rows.start, threads)
            for task, rows in zip(variants.values(), self.blocks, strict=True)
        ]
        self.spaces, self.graded = self.parts[0].spaces, self.parts[0].graded
        for name, part in zip(variants, self.parts, strict=True):
            self.spaces.require(part.spaces, f"One policy cannot serve every variant: {name}")
            if part.spaces.actions != self.spaces.actions:
                raise InputError(f"One policy cannot serve every variant: {name} has other action limits.")

    def _each(self) -> Any:
        for part, rows in zip(self.parts, self.blocks, strict=True):
            part.levels = self.levels
            yield part, rows

    def reset(self, seeds: Sequence[int]) -> Array:
        return np.concatenate([part.reset(seeds[rows]) for part, rows in self._each()])

    def restart(self, rows: Array) -> Array:
        inside = [
            (part, rows[(rows >= block.start) & (rows < block.stop)] - block.start) for part, block in self._each()
        ]
        return np.concatenate([part.restart(chosen) for part, chosen in inside])

    def step(self, action: Array) -> Step:
        steps = [part.step(action[rows]) for part, rows in self._each()]
        arrays = [np.concatenate(field) for field in list(zip(*steps, strict=True))[:6]]
        outcome = self._joined([step.outcome for step in steps])
        for name, rows in zip(self._names, self.blocks, strict=True) if "success" in outcome else ():
            outcome[f"success/{name}"] = own = np.full(self.size, np.nan)
            own[rows] = outcome["success"][rows]
        return Step._make([*arrays, self._joined([step.terms for step in steps]), outcome])

    def _joined(self, named: Sequence[Mapping[str, Array]]) -> dict[str, Array]:
        joined: dict[str, Array] = {}
        for one, rows in zip(named, self.blocks, strict=True):
            for name, values in one.items():
                joined.setdefault(name, np.zeros((self.size, *values.shape[1:]), values.dtype))[rows] = values
        return joined

    def snapshot(self) -> Any:
        return [part.snapshot() for part in self.parts]

    def restore(self, snapshot: Any) -> None:
        for part, own in zip(self.parts, snapshot, strict=True):
            part.restore(own)


def _cuts(total: int, count: int) -> list[int]:
    return [total * index // count for index in range(count + 1)]


def evaluate(variants: Mapping[str, Any], learned: Any, episodes: int, seed: int) -> Evaluation:
    """Share the episodes between the variants. The headline is given for each, beside the pooled metrics."""
    if episodes < len(variants):
        raise InputError(f"{len(variants)} variants need at least as many episodes, not {episodes}.")
    counts = np.diff(_cuts(episodes, len(variants))).tolist()
    parts = {
        name: task.evaluate(learned, count, seed + (index << 32))
        for index, ((name, task), count) in enumerate(zip(variants.items(), counts, strict=True))
    }

    def pooled(groups: Sequence[Mapping[str, Array]]) -> dict[str, Array]:
        names = dict.fromkeys(name for group in groups for name in group)
        return {name: np.concatenate([group[name] for group in groups if name in group]) for name in names}

    samples = pooled([part.samples for part in parts.values()])
    headline = next(iter(samples))
    each = {f"{headline} {name}": part.samples[headline] for name, part in parts.items()}
    note = f"{next(iter(parts.values())).note} The episodes are shared evenly between the variants."
    return Evaluation(
        episodes, {headline: samples[headline]} | each | samples, pooled([p.details for p in parts.values()]), note
    )


def in_turn(replays: Sequence[Replay]) -> Replay:
    """One replay after another."""
    frames = [(replay, index) for replay in replays for index in range(replay.frames)]
    return Replay(len(frames), replays[0].period, lambda frame: frames[frame][0].draw(frames[frame][1]))
