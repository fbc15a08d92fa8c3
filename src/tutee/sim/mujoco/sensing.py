"""Sensor noise, drawn once for each reading, and only for what a robot would sense."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tutee.arrays import Array
from tutee.sim.environment import generator_state, restore_generator
from tutee.sim.mujoco.simulation import Simulation

NUDGE = 1e-3


class Readings(NamedTuple):
    """Where each entry of a flat observation comes from.

    Attributes:
        known: whether the robot knows it exactly, as it does a command, a clock or its own last action.
        twin: the first entry that holds the same reading, which is most often itself.
        earlier: the entry that held this reading one step before, or −1 for a fresh one.
    """

    known: Array
    twin: Array
    earlier: Array


def trace_readings(
    sim: Simulation, advance: Callable[[Array], None], observe: Callable[[], Array], actions: Array
) -> Readings:
    """Find that out by taking one step from nudged states. ``sim`` is scratch, and ``actions`` two for each row."""
    rng = np.random.default_rng(0)

    def nudge(*arrays: Array) -> None:
        for values in arrays:
            values += NUDGE * rng.uniform(0.5, 1, values.shape)

    def stepped(action: Array, *nudged: Array, later: int = 0) -> Array:
        with sim.rehearsal(moves=True):
            nudge(*nudged)
            sim.steps += 1 + later
            sim.time[:] += later * sim.model.opt.timestep
            sim.forward()
            advance(action)
            return observe()

    # Every stored value must differ from every other, for a copy to be told from a coincidence.
    nudge(sim.qpos, sim.qvel, *sim.memory.values())
    with np.errstate(all="ignore"):
        sim.forward()
        advance(actions[1])
        before, after = observe(), stepped(actions[0])
        is_sensed = (stepped(actions[0], sim.qpos, sim.qvel, sim.act, sim.mocap_pos) != after).any(0)
        is_told = (stepped(actions[1], *sim.memory.values(), later=1) != after).any(0)
    now, then = ({column.tobytes(): index for index, column in reversed(list(enumerate(x.T)))} for x in (after, before))
    varies, columns = np.ptp(after, axis=0) > 0, [column.tobytes() for column in after.T]
    has_moved = varies & (after != before).any(0)
    twin = np.where(has_moved, [now[one] for one in columns], np.arange(len(columns)))
    return Readings(is_told & ~is_sensed, twin, np.where(has_moved, [then.get(one, -1) for one in columns], -1))


class Sensors:
    """Adds noise to flat observations. A reading that is shown twice, or again in a later step, keeps its error."""

    def __init__(self, size: int, readings: Readings):
        self.rng = np.random.default_rng(0)
        """For sensor noise alone, so that every policy meets the same."""
        self._twin, self._stored = readings.twin, np.flatnonzero(readings.earlier >= 0)
        self._earlier, self._origin = readings.earlier[self._stored], np.arange(len(readings.twin))
        for _ in self._stored:
            self._origin[self._stored] = self._origin[self._earlier]
        self._errors = np.zeros((size, len(readings.twin)))

    def draw(self) -> Array:
        """A standard normal number for each entry."""
        return self.rng.standard_normal(self._errors.shape)

    def step(self, clean: Array, errors: Array) -> Array:
        """What is sensed after a step, given the fresh readings' ``errors``."""
        errors = errors[:, self._twin]
        errors[:, self._stored] = self._errors[:, self._earlier]
        self._errors = errors
        return (clean + errors).astype(np.float32)

    def begin(self, clean: Array, errors: Array, rows: Array) -> Array:
        """The same when episodes have begun in some rows. A stored frame then holds the first reading, or none."""
        origins = self._twin[self._origin]
        self._errors[rows] = (errors[:, origins] * (clean == clean[:, origins]))[rows]
        return (clean + self._errors).astype(np.float32)

    def snapshot(self) -> dict[str, Array]:
        return {"rng": generator_state(self.rng), "errors": self._errors.copy()}

    def restore(self, snapshot: dict[str, Array]) -> None:
        self.rng, self._errors = restore_generator(snapshot["rng"]), snapshot["errors"].copy()
