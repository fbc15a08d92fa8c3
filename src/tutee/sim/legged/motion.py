"""How a robot with legs is moving, in the terms that its rewards are written in."""

import functools
from typing import NamedTuple

import numpy as np

from tutee.arrays import Array
from tutee.robots import Legs
from tutee.sim.legged.terrain import Terrain
from tutee.sim.mujoco.simulation import Simulation

PERIOD = 0.02
"""Seconds between actions."""
HELD = 150
"""Steps for which a command is held."""


class Layout(NamedTuple):
    """Where a robot's numbers lie in ``qpos``, ``qvel``, ``ctrl`` and ``sensordata``, and what they are measured from.

    ``alternation`` is 1 for the feet that swing in the clock's first half, and −1 for the others.
    """

    base: int
    base_dof: int
    angles: Array
    rates: Array
    inputs: Array
    feet: slice
    stance: Array
    alternation: Array
    legs: Legs
    ground: Terrain
    clock_hz: float


def _rotation_table() -> Array:
    """The rotation matrix of a quaternion q is (q qᵀ) times this, flattened."""
    table = np.zeros((4, 4, 3, 3))
    for i in range(3):
        j, k = (i + 1) % 3, (i + 2) % 3
        table[0, 0, i, i] = table[i + 1, i + 1, i, i] = 1
        table[j + 1, j + 1, i, i] = table[k + 1, k + 1, i, i] = -1
        table[i + 1, j + 1, i, j] = table[i + 1, j + 1, j, i] = table[0, k + 1, j, i] = 2
        table[0, k + 1, i, j] = -2
    return table.reshape(16, 9)


_ROTATION = _rotation_table()


class Motion:
    """The present state of every simulation. Each attribute has a row for each, and is worked out when it is read."""

    def __init__(self, layout: Layout, sim: Simulation):
        self._sim, self._at = sim, layout

    @functools.cached_property
    def rotation(self) -> Array:
        """From the base's frame to the world's, (rows, 3, 3)."""
        quaternion = self._sim.qpos[:, self._at.base + 3 : self._at.base + 7]
        return np.asarray((quaternion[:, :, None] * quaternion[:, None]).reshape(-1, 16) @ _ROTATION).reshape(-1, 3, 3)

    @property
    def position(self) -> Array:
        """Of the base in the world, in m."""
        return np.asarray(self._sim.qpos[:, self._at.base : self._at.base + 3])

    @functools.cached_property
    def velocity(self) -> Array:
        """Of the base, in its own frame: m/s forward, left and up."""
        own = self._sim.qvel[:, self._at.base_dof : self._at.base_dof + 3]
        return np.asarray(np.einsum("ri,rij->rj", own, self.rotation))

    @property
    def gyro(self) -> Array:
        """The base's rates of roll, pitch and yaw, in rad/s."""
        return np.asarray(self._sim.qvel[:, self._at.base_dof + 3 : self._at.base_dof + 6])

    @functools.cached_property
    def twist(self) -> Array:
        """What a command asks for, as it is achieved: m/s forward, m/s left and rad/s."""
        return np.column_stack([self.velocity[:, :2], self.gyro[:, 2]])

    @property
    def gravity(self) -> Array:
        """The unit vector down, in the base's frame."""
        return np.asarray(-self.rotation[:, 2])

    @functools.cached_property
    def height(self) -> Array:
        """Of the base above the ground below it, in m."""
        return np.asarray(self.position[:, 2] - self._at.ground.heights(self.position[:, :2]))

    @property
    def angles(self) -> Array:
        """Of each servo's joint, in rad."""
        return np.asarray(self._sim.qpos[:, self._at.angles])

    @property
    def rates(self) -> Array:
        """Of each servo's joint, in rad/s."""
        return np.asarray(self._sim.qvel[:, self._at.rates])

    @property
    def offsets(self) -> Array:
        """The angles, counted from the stance."""
        return np.asarray(self.angles - self._at.stance)

    @property
    def action_change(self) -> Array:
        """How far the last step moved each servo's target, in rad."""
        return np.asarray(self._sim.memory["action"] - self._sim.memory["earlier action"])

    @property
    def torques(self) -> Array:
        """Of each servo, in N m."""
        return np.asarray(self._sim.qfrc_actuator[:, self._at.rates])

    @functools.cached_property
    def command(self) -> Array:
        """The one that the last step was to follow: m/s forward, m/s left and rad/s."""
        return self._command_after(np.maximum(self._sim.steps - 1, 0))

    @property
    def next_command(self) -> Array:
        """The one that the policy is now given."""
        return self._command_after(self._sim.steps)

    def _command_after(self, steps: Array) -> Array:
        commands = self._sim.memory["commands"]
        return np.asarray(commands[np.arange(len(steps)), np.minimum(steps // HELD, commands.shape[1] - 1)])

    @functools.cached_property
    def phase(self) -> Array:
        """The clock's angle, in rad."""
        return np.asarray(2 * np.pi * self._at.clock_hz * PERIOD * self._sim.steps)

    @functools.cached_property
    def is_asked_to_move(self) -> Array:
        return np.asarray(np.abs(self.command).sum(axis=1) > 0)

    @functools.cached_property
    def _feet(self) -> Array:
        return np.asarray(self._sim.sensordata[:, self._at.feet]).reshape(self._sim.nsim, -1, 7)

    @functools.cached_property
    def foot_heights(self) -> Array:
        """Of each sole above the ground below it, in m, (rows, feet)."""
        return np.asarray(self._feet[:, :, 2] - self._at.ground.heights(self._feet[:, :, :2]))

    @property
    def foot_velocities(self) -> Array:
        """Of each sole in the world, in m/s, (rows, feet, 3)."""
        return self._feet[:, :, 3:6]

    @property
    def contacts(self) -> Array:
        """Whether each foot touches anything, (rows, feet)."""
        return self._feet[:, :, 6] > 0

    @property
    def air_time(self) -> Array:
        """Seconds since each foot last touched, (rows, feet). In the step that it lands, the time that it flew."""
        return self._sim.memory["air time"]

    @functools.cached_property
    def swing(self) -> Array:
        """How high the clock wants each foot, from 0 to 1, (rows, feet). Half of the feet swing while half stand."""
        wave = np.sin(self.phase)[:, None] * self._at.alternation
        return np.asarray(np.maximum(wave, 0) * self.is_asked_to_move[:, None])

    @property
    def has_fallen(self) -> Array:
        """Whether the base tilts by over 60°, or has sunk to half of its height in the stance."""
        return np.asarray(
            (self.rotation[:, 2, 2] < 0.5) | (self.height < self._at.legs.height - self._at.legs.length / 2)
        )

    def height_scan(self, points: Array) -> Array:
        """How far the base is above the ground at each point, (points, 2), in metres ahead of it and to its left."""
        heading = self.rotation[:, 0, 0] + 1j * self.rotation[:, 1, 0]
        turned = (heading / np.maximum(np.abs(heading), 1e-9))[:, None] * (points[:, 0] + 1j * points[:, 1])
        places = self.position[:, None, :2] + np.stack([turned.real, turned.imag], axis=-1)
        return np.asarray(self.position[:, 2:] - self._at.ground.heights(places))
