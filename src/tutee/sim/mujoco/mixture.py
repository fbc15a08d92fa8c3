"""Several variants of a task side by side, for one policy."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from tutee.arrays import Array, Tree
from tutee.contracts import Evaluation, Task
from tutee.errors import InputError
from tutee.figures import Replay
from tutee.sim.blocks import Blocks, shares, together
from tutee.sim.environment import Step
from tutee.sim.mujoco.environment import MujocoEnvironment
from tutee.spaces import Observation


class Mixture(Blocks[MujocoEnvironment]):
    """The variants' environments, by their names."""

    def __init__(self, variants: Mapping[str, MujocoEnvironment]):
        parts, self._names = list(variants.values()), list(variants)
        super().__init__(parts, parts[-1])
        self.noisy = any(part.noisy for part in parts)
        for name, part in variants.items():
            if part.spaces.observations != self.spaces.observations:
                raise InputError(
                    f"One policy cannot serve every variant: {name} has {part.spaces}, and another has {self.spaces}."
                )
            if part.spaces.actions != self.spaces.actions:
                raise InputError(f"One policy cannot serve every variant: {name} has other action limits.")

    def restart(self, rows: Array, seeds: Array | None = None) -> Observation:
        own = [(part, block, rows[(rows >= block.start) & (rows < block.stop)]) for part, block in self.each()]
        return together(
            [one.restart(x - block.start, None if seeds is None else seeds[block]) for one, block, x in own]
        )

    def each(self) -> Iterator[tuple[MujocoEnvironment, slice]]:
        for part in self.parts:
            part.posed = self.posed
        return super().each()

    @property
    def horizon(self) -> int:
        return int(max(part.horizon for part in self.parts))

    @horizon.setter
    def horizon(self, steps: int) -> None:
        for part in self.parts:
            part.horizon = steps

    def step(self, action: Array) -> Step:
        step = self.joined([part.step(action[rows]) for part, rows in self.each()])
        outcome = dict(step.outcome)
        for name, rows in zip(self._names, self.blocks, strict=True) if "success" in outcome else ():
            outcome[f"success/{name}"] = own = np.full(self.size, np.nan)
            own[rows] = outcome["success"][rows]
        return step._replace(outcome=outcome)

    def snapshot(self) -> Tree:
        return [part.snapshot() for part in self.parts]

    def restore(self, snapshot: Tree) -> None:
        for part, own in zip(self.parts, snapshot, strict=True):
            part.restore(own)


def evaluate(variants: Mapping[str, Task], learned: object, episodes: int, seed: int) -> Evaluation:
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
