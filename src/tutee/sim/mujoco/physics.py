"""Domain randomisation: what may differ between the simulator and a real robot, drawn for each episode."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import mujoco
import numpy as np

from tutee.arrays import Array
from tutee.errors import InputError, unknown
from tutee.sim.mujoco import actuators
from tutee.sim.mujoco.simulation import Simulation
from tutee.spaces import Observations

JOINTS = "joints"
"""The part that a camera policy has beside its images."""
BEYOND = 0.5
"""How far past each end of a range a report looks, as a share of that end's distance from the easiest value."""


@dataclass(frozen=True)
class Variation:
    """A parameter drawn uniformly between ``low`` and ``high``."""

    low: float
    high: float

    nominal: ClassVar[float] = 1.0
    unit: ClassVar[str] = "× nominal"

    def __post_init__(self) -> None:
        if not 0 <= self.low <= self.high < math.inf or (self.nominal and not self.low):
            raise InputError(f"{self} needs finite ends with 0 ≤ low ≤ high, and a factor must stay above 0.")

    @property
    def easiest(self) -> float:
        """The value in the range that is nearest to the model's own, from which a curriculum widens it."""
        return min(max(self.nominal, self.low), self.high)

    def wider(self, count: int) -> Array:
        """Evenly spaced values that reach beyond the range."""
        low, high = (end + BEYOND * (end - self.easiest) for end in (self.low, self.high))
        return np.linspace(min(max(low, self.low / 2), self.nominal), max(high, self.nominal), count)

    def powers(self, model: mujoco.MjModel) -> Mapping[str, Array]:
        """By model field, the power of the parameter by which each entry is multiplied."""
        return {}


@dataclass(frozen=True)
class Mass(Variation):
    """A factor on the masses and inertias of the named bodies, or of all."""

    bodies: Sequence[str] = ()

    def powers(self, model: mujoco.MjModel) -> Mapping[str, Array]:
        names = [model.body(index).name for index in range(model.nbody)]
        bodies = [self.bodies] if isinstance(self.bodies, str) else self.bodies
        for name in set(bodies) - set(names):
            raise unknown("body", name, filter(None, names))
        chosen = np.isin(names, bodies or names).astype(float)
        return {"body_mass": chosen, "body_inertia": np.outer(chosen, np.ones(3))}


class Friction(Variation):
    """A factor on all sliding friction."""

    def powers(self, model: mujoco.MjModel) -> Mapping[str, Array]:
        sliding = {"geom_friction": (model.ngeom, [1, 0, 0]), "flex_friction": (model.nflex, [1, 0, 0])}
        sliding["pair_friction"] = model.npair, [1, 1, 0, 0, 0]
        powers = {name: np.tile(row, (count, 1)) for name, (count, row) in sliding.items() if count}
        is_overridden = model.opt.enableflags & mujoco.mjtEnableBit.mjENBL_OVERRIDE
        return powers | ({"opt.o_friction": np.array([1, 1, 0, 0, 0])} if is_overridden else {})


class Strength(Variation):
    """A factor on every actuator's force, and on each limit of that force."""

    def powers(self, model: mujoco.MjModel) -> Mapping[str, Array]:
        return actuators.strength_powers(model)


class Delay(Variation):
    """Seconds by which actions arrive late. Each control step applies the mean of the delayed signal."""

    nominal = 0.0
    unit = "s"


@dataclass(frozen=True)
class Noise(Variation):
    """The deviation of Gaussian noise on what the robot senses, times ``scale``.

    The scale is one number for every reading; or one for each entry of the observation; or, by a part's name, either
    of those, and then the parts that are not named have no noise.
    """

    scale: float | Sequence[float] | Mapping[str, float | Sequence[float]] = 1.0

    nominal: ClassVar[float] = 0.0
    unit: ClassVar[str] = "deviation"

    def scales(self, observations: Observations, known: Array) -> Array:
        """For each entry of the task's observation, and then of any joints that ``known`` also covers.

        One number passes over the entries that are known exactly.
        """
        sizes = {part.name: part.size for part in observations.parts if part.path != ("variant",)}
        named: dict[str, Any] = {"": self.scale}
        if isinstance(self.scale, Mapping):
            for name in self.scale.keys() - sizes.keys() - {JOINTS}:
                raise unknown("part in Noise's scale:", name, sizes)
            named = {name: self.scale.get(name, 0.0) for name in sizes}
        scales: list[Array] = []
        for name, scale in named.items():
            size = sizes.get(name, sum(sizes.values()))
            if np.size(scale) not in (1, size):
                raise InputError(f"Noise's scale needs 1 or {size} numbers{f' for {name}' * bool(name)}.")
            scales.append(np.broadcast_to(np.ravel(scale), size))
        flat = np.concatenate([*scales, np.zeros(observations.size - sum(sizes.values()))])
        if isinstance(self.scale, int | float):
            return np.where(known, 0.0, np.append(flat, np.full(len(known) - len(flat), self.scale)))
        # A joint's reading that the observation shows too takes its error from there.
        rest = np.mean(self.scale.get(JOINTS, 0.0)) if isinstance(self.scale, Mapping) else 1.0
        return np.append(flat, rest * ~known[len(flat) :])


class Randomiser:
    """Draws each episode's parameters, and multiplies the model's fields by them, as the task has left those.

    A range shrinks towards its easiest value with the level.

    Attributes:
        values: each row's parameters.
        pinned: values that replace the draws of some parameters, one for each row.
    """

    def __init__(self, variations: Mapping[str, Variation], sim: Simulation):
        self._names, self._sim = list(variations), sim
        ranges = [(one.easiest, one.low, one.high, one.nominal) for one in variations.values()]
        self._easiest, self._low, self._high, self._nominal = np.reshape(ranges, (-1, 4)).T
        self._powers: dict[str, Array] = {}
        for index, one in enumerate(variations.values()):
            for field, powers in one.powers(sim.model).items():
                self._powers.setdefault(field, np.zeros((len(variations), *powers.shape)))[index] = powers
        self.values = np.tile(self._nominal, (sim.nsim, 1))
        self._fields = {name: sim.scale_inputs() if name == "ctrl" else sim.expand(name) for name in self._powers}
        self._unscaled = {name: values.copy() for name, values in self._fields.items()}
        self.pinned: Mapping[str, Array] = {}

    def _scaled(self, name: str, rows: Array) -> Array:
        logs = np.log(np.where(self._nominal > 0, self.values[rows], 1.0))
        powers = self._powers[name]
        factors = np.exp(logs @ powers.reshape(len(powers), -1)).reshape(len(logs), *powers.shape[1:])
        return np.asarray(self._unscaled[name][rows] * factors)

    def undo(self, rows: Array) -> None:
        """Take the factors out, before the task resets these rows. What the task has set since then stays."""
        for name, field in self._fields.items():
            is_untouched = np.isclose(field[rows], self._scaled(name, rows), rtol=1e-12, atol=0)
            field[rows] = np.where(is_untouched, self._unscaled[name][rows], field[rows])

    def begin(self, rows: Array) -> None:
        """Draw the parameters of new episodes."""
        sim = self._sim
        drawn = sim.rng.uniform(self._low, self._high, (len(rows), len(self._low)))
        self.values[rows] = self._easiest + sim.level[rows, None] * (drawn - self._easiest)
        for index, name in enumerate(self._names):
            if name in self.pinned:
                self.values[rows, index] = self.pinned[name][rows]
        for name, field in self._fields.items():
            self._unscaled[name][rows] = field[rows]
            field[rows] = self._scaled(name, rows)
        if self._fields:
            sim.set_const(rows)

    def snapshot(self) -> dict[str, Array]:
        return {"values": self.values.copy()} | {f"unscaled.{name}": x.copy() for name, x in self._unscaled.items()}

    def restore(self, snapshot: Mapping[str, Array]) -> None:
        self.values[:] = snapshot["values"]
        self._unscaled = {name: snapshot[f"unscaled.{name}"].copy() for name in self._unscaled}
        if "ctrl" in self._fields:
            self._fields["ctrl"][:] = self._scaled("ctrl", np.arange(len(self.values)))
