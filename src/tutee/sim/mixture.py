"""Several variants of a task side by side, for one policy."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tutee.contracts import Array, Evaluation
from tutee.errors import InputError
from tutee.figures import Replay
from tutee.sim.blocks import Blocks, shares
from tutee.sim.environment import Step


class Mixture(Blocks):
    """The rows are shared evenly between the variants."""

    def __init__(self, variants: Mapping[str, Any], size: int, threads: int):
        if size < len(variants):
            raise InputError(f"{len(variants)} variants need at least as many environments, not {size}.")
        sizes, self._names = shares(size, len(variants)), list(variants)
        super().__init__([task.environment(own, threads) for task, own in zip(variants.values(), sizes, strict=True)])
        for name, part in zip(variants, self.parts, strict=True):
            self.spaces.require(part.spaces, f"One policy cannot serve every variant: {name}")
            if part.spaces.actions != self.spaces.actions:
                raise InputError(f"One policy cannot serve every variant: {name} has other action limits.")

    @property
    def horizon(self) -> int:
        return int(max(part.horizon for part in self.parts))

    @horizon.setter
    def horizon(self, steps: int) -> None:
        for part in self.parts:
            part.horizon = steps

    def step(self, action: Array) -> Step:
        step = super().step(action)
        outcome = dict(step.outcome)
        for name, rows in zip(self._names, self.blocks, strict=True) if "success" in outcome else ():
            outcome[f"success/{name}"] = own = np.full(self.size, np.nan)
            own[rows] = outcome["success"][rows]
        return step._replace(outcome=outcome)

    def snapshot(self) -> Any:
        return [part.snapshot() for part in self.parts]

    def restore(self, snapshot: Any) -> None:
        for part, own in zip(self.parts, snapshot, strict=True):
            part.restore(own)


def evaluate(variants: Mapping[str, Any], learned: Any, episodes: int, seed: int) -> Evaluation:
    """Share the episodes between the variants. The headline is given for each, beside the pooled metrics."""
    episodes = max(episodes, len(variants))
    counts = shares(episodes, len(variants))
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
