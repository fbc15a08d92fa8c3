"""Domain randomisation: what may differ between the simulator and a real robot, drawn for each episode."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from tutee.contracts import Array
from tutee.errors import InputError, unknown
from tutee.sim.environment import generator_state, restore_generator
from tutee.sim.simulation import Simulation
from tutee.spaces import Spaces

BEYOND = 0.5
"""How far past each end of a range a report looks, as a share of that end's distance from the nominal value."""


@dataclass(frozen=True)
class Variation:
    """A parameter drawn uniformly between ``low`` and ``high``."""

    low: float
    high: float

    nominal: ClassVar[float] = 1.0
    unit: ClassVar[str] = "× nominal"

    def __post_init__(self) -> None:
        if not 0 <= self.low <= self.nominal <= self.high < math.inf or (self.nominal and not self.low):
            raise InputError(f"{self} must span its nominal value, {self.nominal:g}, and a factor must stay above 0.")

    def wider(self, count: int) -> Array:
        """Evenly spaced values that reach beyond the range."""
        low, high = (end + BEYOND * (end - self.nominal) for end in (self.low, self.high))
        return np.linspace(max(low, self.low / 2), high, count)

    def fields(self, model: Any) -> Mapping[str, Any]:
        """The model fields that the parameter multiplies, each with the index of the entries concerned."""
        return {}


@dataclass(frozen=True)
class Mass(Variation):
    """A factor on the masses and inertias of the named bodies, or of all."""

    bodies: Sequence[str] = ()

    def fields(self, model: Any) -> Mapping[str, Any]:
        names = [model.body(index).name for index in range(model.nbody)]
        for name in set(self.bodies) - set(names):
            raise unknown("body", name, filter(None, names))
        chosen = [names.index(name) for name in self.bodies] or slice(None)
        return {"body_mass": chosen, "body_inertia": chosen}


class Friction(Variation):
    """A factor on all sliding friction."""

    def fields(self, model: Any) -> Mapping[str, Any]:
        return {"geom_friction": np.s_[:, 0]} | ({"pair_friction": np.s_[:, :2]} if model.npair else {})


class Strength(Variation):
    """A factor on every actuator's force, and on its limit."""

    def fields(self, model: Any) -> Mapping[str, Any]:
        return {"actuator_gainprm": np.s_[:, :3], "actuator_biasprm": np.s_[:, :3], "actuator_forcerange": np.s_[:]}


class Delay(Variation):
    """Seconds by which actions arrive late. Each control step applies the mean of the delayed signal."""

    nominal = 0.0
    unit = "s"


@dataclass(frozen=True)
class Noise(Variation):
    """The deviation of Gaussian noise on the observation, times ``scale``: one number, or one for each entry."""

    scale: float | Sequence[float] = 1.0

    nominal: ClassVar[float] = 0.0
    unit: ClassVar[str] = "deviation"


class Randomiser:
    """Applies variations to a simulation's rows. A range shrinks towards its nominal value with the level.

    Attributes:
        pinned: values that replace the draws of some parameters, one for each row.
    """

    def __init__(self, variations: Mapping[str, Variation], sim: Simulation, spaces: Spaces):
        self._variations, self._sim = list(variations.items()), sim
        self._period = spaces.period or 1.0
        self._nominal, self._low, self._high = np.array([(v.nominal, v.low, v.high) for v in variations.values()]).T
        self._delays = np.array([isinstance(one, Delay) for one in variations.values()], float)
        self._noise = np.zeros((len(variations), spaces.observations.size))
        sensed = sum(part.size for part in spaces.observations.parts if part.path != ("variant",))
        # For each model field, which parameters multiply which of its entries.
        self._exponents: dict[str, Array] = {}
        for index, one in enumerate(variations.values()):
            if isinstance(one, Noise):
                if np.size(one.scale) not in (1, sensed):
                    raise InputError(f"Noise's scale needs 1 or {sensed} numbers.")
                self._noise[index, :sensed] = one.scale
            for field, entries in one.fields(sim.model).items():
                shape = (len(variations), *getattr(sim.model, field).shape)
                self._exponents.setdefault(field, np.zeros(shape))[index][entries] = 1
        depth = math.floor((1 + BEYOND) * self._high @ self._delays / self._period) + 2
        self._past = np.zeros((sim.nsim, depth, spaces.actions.size))
        self._idle = np.clip(0.0, spaces.actions.low, spaces.actions.high)
        self._values = np.tile(self._nominal, (sim.nsim, 1))
        self.rng = np.random.default_rng(0)
        """For sensor noise alone, so that every policy meets the same."""
        self.pinned: Mapping[str, Array] = {}

    def begin(self, rows: Array) -> None:
        """Draw the parameters of new episodes."""
        sim = self._sim
        drawn = sim.rng.uniform(self._low, self._high, (len(rows), len(self._low)))
        values = self._nominal + sim.level[rows, None] * (drawn - self._nominal)
        for index, (name, _) in enumerate(self._variations):
            if name in self.pinned:
                values[:, index] = self.pinned[name][rows]
        self._values[rows] = values
        logs = np.log(np.where(self._nominal > 0, values, 1.0))
        for field, exponents in self._exponents.items():
            sim.expand(field)[rows] = getattr(sim.model, field) * np.exp(np.tensordot(logs, exponents, 1))
        if self._exponents:
            sim.set_const(rows)
        # Until the first action arrives, servos hold the pose that they start in.
        self._past[rows] = sim.ctrl[rows, None] if sim.ctrl.shape[1] == len(self._idle) else self._idle

    def delayed(self, action: Array) -> Array:
        """What reaches the motors when this action is commanded."""
        self._past[:, 1:], self._past[:, 0] = self._past[:, :-1], action
        late = self._values @ self._delays / self._period
        weights = np.maximum(1 - np.abs(late[:, None] - np.arange(self._past.shape[1])), 0)
        return np.asarray(np.einsum("rt,rta->ra", weights, self._past))

    def corrupt(self, *observations: Array) -> None:
        """Add one draw of sensor noise, in place, to each distinct array."""
        deviation = self._values @ self._noise
        noise = deviation * self.rng.standard_normal(deviation.shape)
        for observation in {id(one): one for one in observations}.values():
            observation += noise

    def snapshot(self) -> dict[str, Array]:
        return {"values": self._values.copy(), "past": self._past.copy(), "rng": generator_state(self.rng)}

    def restore(self, snapshot: Mapping[str, Array]) -> None:
        self._values[:], self._past[:] = snapshot["values"], snapshot["past"]
        self.rng = restore_generator(snapshot["rng"])
