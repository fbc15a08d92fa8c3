"""A robot with legs that is given commands: its episodes, what it senses, and how it is judged."""

import functools
import math
from collections.abc import Mapping
from typing import Any, ClassVar, Literal

import mujoco
import numpy as np

from tutee.arrays import Array
from tutee.errors import InputError
from tutee.figures import Metric
from tutee.robots import Legs, gains
from tutee.robots.kinematics import limits, posed
from tutee.robots.symmetry import FLIP, nearest_images
from tutee.settings import setting
from tutee.sim.legged import physics
from tutee.sim.legged.motion import HELD, PERIOD, Layout, Motion
from tutee.sim.legged.terrain import Terrain
from tutee.sim.mujoco.physics import Delay, Friction, Mass, Noise, Strength
from tutee.sim.mujoco.robot_task import RobotTask
from tutee.sim.mujoco.simulation import Simulation
from tutee.spaces import Actions, Mirror

SETTLING, WINDOW = 50, 25
"""Steps at a command's start that are not judged, and steps over which speed is averaged."""
SWING = 0.8
"""How far a target may be from the stance, in rad."""
NUDGE, PUSH, PUSH_EVERY = 0.4, 0.7, 70
"""The largest change of the base's velocity along x and along y, in m/s: in any training, and with ``randomize``.
Then the steps between two."""
MARGIN = 1.15
"""How far past the top speeds training goes."""
ACCURATE = 0.25
"""An episode succeeds if its errors are within this share of the top speeds."""
SCAN = np.mgrid[-1.5:1.6:1.0, -1:1.1:1.0].reshape(2, -1).T
"""Where the critic is told the height of rough ground, in lengths of the leg ahead and to the left."""


class LeggedDefinition(RobotTask):
    """The members of a ``LeggedTask`` that its environment reads."""

    feet: tuple[str, ...] | None = setting(None, "the bodies that the robot stands on (default: found)")
    terrain: Literal["flat", "rough"] = setting("flat", "a plane; or hills, steps and bumps, with a curriculum")
    top_speed: tuple[float, float, float] | None = setting(
        None, "of commands: m/s forward, m/s sideways and rad/s (default: 1,0.4,1, or less for a small robot)", low=0
    )
    clock_hz: float | None = setting(None, "strides a second (default: 2.5, or fewer for long legs)", above=0, high=10)
    contacts: Literal["feet", "all"] = setting(
        "feet", "what collides in training. Scores and pictures always come from the file's own physics"
    )

    _is_judged: bool = False
    """Training is a little harder than what is scored, so that a policy has a margin."""

    robot_settings = (*RobotTask.robot_settings, "feet", "top_speed", "clock_hz")
    horizon = 3 * HELD
    symmetric: ClassVar[bool] = False
    """Whether the rewards treat left and right alike. PPO then learns both sides from each step."""
    meanings = {
        "success": Metric(
            f"episodes with no fall, and errors under {ACCURATE:.0%} of top speed", "", "higher", 0.9, share=True
        ),
        "speed error": Metric("between the commanded and the achieved velocity", "m/s", "lower", limits=(0, None)),
        "turn error": Metric("between the commanded and the achieved rate of turn", "rad/s", "lower", limits=(0, None)),
    }
    physics = {
        "mass": Mass(0.75, 1.25),
        "friction": Friction(0.6, 1.2),
        "motor strength": Strength(0.85, 1.15),
        "action delay": Delay(0.0, 0.025),
        "sensor noise": Noise(0.0, 1.0, {"gyro": 0.1, "gravity": 0.03, "angles": 0.005, "rates": 0.5}),
    }

    @property
    def robot_choices(self) -> dict[str, Any]:
        return super().robot_choices | {"feet": self.feet or ()}

    @functools.cached_property
    def legs(self) -> Legs:
        if self.machine.legs is None:
            raise InputError(
                f"No legs were found in {self.machine.path.name}. If it has any, name the bodies that it stands on "
                "with --feet. For an arm, try `tutee train lift` or `tutee new mujoco`."
            )
        return self.machine.legs

    @functools.cached_property
    def ground(self) -> Terrain:
        return Terrain(self.legs.length, self.machine.floor, self.terrain == "rough")

    @functools.cached_property
    def layout(self) -> Layout:
        model, servos, places = self.compiled, self.machine.servos, self.legs.places
        base, joints = model.body(self.legs.base).jntadr[0], servos.joints
        first, sides = model.sensor(f"tutee {self.legs.feet[0]} 0").adr[0], np.sign(places[:, 1])
        ranks = ((sides == sides[:, None]) & (places[:, 0] > places[:, :1])).sum(axis=1)
        return Layout(
            model.jnt_qposadr[base],
            model.jnt_dofadr[base],
            model.jnt_qposadr[joints],
            model.jnt_dofadr[joints],
            model.actuator_ctrladr[servos.actuators],
            slice(first, first + 7 * len(places)),
            self.machine.stance,
            sides * (-1.0) ** ranks,
            self.legs,
            self.ground,
            self.frequency,
        )

    @functools.cached_property
    def speeds(self) -> Array:
        """The largest command along each axis."""
        scale = min(math.sqrt(self.legs.length / 0.2), 1.0)
        return np.array(self.top_speed or (scale, 0.4 * scale, 1.0))

    @functools.cached_property
    def frequency(self) -> float:
        """Of the clock, in Hz."""
        return self.clock_hz or round(
            min((2.5 if len(self.legs.feet) > 2 else 2.0) * (0.3 / self.legs.length) ** 0.45, 4.0), 1
        )

    @property
    def graded(self) -> bool:  # type: ignore[override]
        return self.terrain == "rough"

    @functools.cached_property
    def substeps(self) -> int:  # type: ignore[override]
        model = self.machine.model
        longest = PERIOD / 2 if self.contacts == "feet" else model.opt.timestep
        return gains.substeps(model, posed(model, self.machine.qpos), PERIOD, longest)

    @property
    def memory(self) -> Mapping[str, tuple[int, ...]]:  # type: ignore[override]
        joints, commands = (len(self.machine.servos.names),), (-(-self.horizon // HELD), 3)
        own = {"action": joints, "earlier action": joints, "encoder bias": joints}
        own |= {"air time": (len(self.legs.feet),), "touched": (len(self.legs.feet),)}
        return own | {"commands": commands, "achieved": commands, "window": (3,), "errors": (3,)}

    def specification(self, pictures: bool = False) -> mujoco.MjSpec:
        spec, kind, sensor = super().specification(pictures), mujoco.mjtObj, mujoco.mjtSensor
        self.ground.add_to(spec)
        for foot in self.legs.feet:
            name = f"tutee {foot}"
            for index, own in enumerate((sensor.mjSENS_FRAMEPOS, sensor.mjSENS_FRAMELINVEL)):
                spec.add_sensor(name=f"{name} {index}", type=own, objtype=kind.mjOBJ_SITE, objname=name)
            spec.add_sensor(type=sensor.mjSENS_CONTACT, objtype=kind.mjOBJ_BODY, objname=foot, intprm=[1, 0, 1])
        spec.option.timestep = PERIOD / self.substeps
        return physics.simplify(spec, self.machine) if self.contacts == "feet" and not pictures else spec

    def actions(self, model: mujoco.MjModel) -> Actions:
        """Target angles, as far to either side of the stance, so that a new policy stands."""
        servos, stance = self.machine.servos, self.machine.stance
        room = np.abs(limits(model, servos.joints) - stance).min(axis=0)
        swing = np.where(np.isin(servos.joints, self.legs.joints), np.clip(room, SWING / 3, SWING), SWING / 4)
        swing = np.minimum(swing, swing[self.machine.mirror.twins]) if self.machine.mirror else swing
        return Actions.box(stance - swing, stance + swing, servos.names, ("rad",) * len(stance))

    @property
    def onnx_metadata(self) -> Mapping[str, Any]:
        servos = self.machine.servos
        own = {"stance": self.machine.stance, "kp": servos.kp, "kd": servos.kd, "top_speed": self.speeds}
        effort = [float(one) if np.isfinite(one) else None for one in servos.effort]
        return {**super().onnx_metadata, **own} | {
            "clock_hz": self.frequency,
            "height": self.legs.height,
            "effort": effort,
        }

    def motion(self, sim: Simulation) -> Motion:
        """How the robot is moving now."""
        return Motion(self.layout, sim)

    def draw_commands(self, rng: np.random.Generator, count: int) -> Array:
        """So many commands, (count, 3). Many are at a top speed, many leave an axis out, and a few ask for rest."""
        commands = (
            np.clip(rng.uniform(-1.25, 1.25, (count, 3)), -1, 1) * self.speeds * (1 if self._is_judged else MARGIN)
        )
        return np.asarray(commands * (rng.random((count, 3)) > [0.15, 0.25, 0.25]) * (rng.random((count, 1)) > 0.05))

    def reset(self, sim: Simulation, rows: Array) -> None:
        at, count, commands = self.layout, len(rows), sim.memory["commands"]
        commands[rows] = self.draw_commands(sim.rng, count * commands.shape[1]).reshape(count, -1, 3)
        sim.qpos[np.ix_(rows, at.angles)] += sim.rng.uniform(-0.05, 0.05, (count, len(at.angles)))
        if self.ground.is_rough:
            starts = sim.qpos[rows, at.base : at.base + 2] = self.ground.starts(sim.level[rows], sim.rng)
            sim.qpos[rows, at.base + 2] = np.max(self.ground.heights(starts[:, None] + self.legs.places), axis=1)
            sim.qpos[rows, at.base + 2] += self.legs.height
        if not self._is_judged:
            physics.vary_friction(sim, rows)
        if self.randomize:
            physics.vary_robot(sim, rows, self.machine)

    def advance(self, sim: Simulation, action: Array) -> None:
        at, memory = self.layout, sim.memory
        memory["earlier action"][:], memory["action"][:] = memory["action"], action - at.stance
        sim.ctrl[:, at.inputs] = action - memory["encoder bias"]
        if self.randomize or not self._is_judged:
            self.push(sim, np.flatnonzero(sim.steps % PUSH_EVERY == 0))
        # The feet's sensors are one physics step old. Renewing them would add a third to the simulation's time.
        sim.advance(self.substeps, renew=False)
        motion = self.motion(sim)
        memory["air time"][:] = (memory["air time"] + PERIOD) * (1 - memory["touched"])
        memory["touched"][:] = motion.contacts
        self._keep_score(sim, motion)

    def push(self, sim: Simulation, rows: Array) -> None:
        """Shove the base in some rows. With nothing to recover from, a gait can be exact and yet barely stable."""
        size = NUDGE + (PUSH - NUDGE) * self.randomize * sim.level[rows, None]
        kicks = (
            size
            * min(math.sqrt(self.legs.length / 0.2), len(self.legs.feet) / 4, 1.0)
            * sim.rng.uniform(-1, 1, (len(rows), 2))
        )
        sim.qvel[rows, self.layout.base_dof : self.layout.base_dof + 2] += kicks

    def _keep_score(self, sim: Simulation, motion: Motion) -> None:
        memory = sim.memory
        memory["window"] += motion.twist / WINDOW
        (ended,) = (sim.steps % WINDOW == 0).nonzero()
        if len(ended):
            rows = ended[(sim.steps[ended] - 1) % HELD >= SETTLING]
            error = memory["window"][rows] - motion.command[rows]
            memory["errors"][rows] += np.column_stack([np.hypot(*error.T[:2]), np.abs(error[:, 2]), np.ones(len(rows))])
            held = np.minimum((sim.steps[rows] - 1) // HELD, memory["achieved"].shape[1] - 1)
            memory["achieved"][rows, held] += memory["window"][rows] * WINDOW / (HELD - SETTLING)
            memory["window"][ended] = 0

    def observe(self, sim: Simulation) -> Mapping[str, Array]:
        motion = self.motion(sim)
        seen = {
            "gyro": motion.gyro,
            "gravity": motion.gravity,
            "angles": motion.angles + sim.memory["encoder bias"],
            "rates": motion.rates,
            "last_action": sim.memory["action"] + self.layout.stance,
            "command": motion.next_command,
            "clock": np.column_stack([np.sin(motion.phase), np.cos(motion.phase)]),
            "privileged_velocity": motion.velocity,
            "privileged_height": motion.height[:, None],
            "privileged_feet": motion.foot_heights,
        }
        return seen | ({"privileged_scan": motion.height_scan(self.legs.length * SCAN)} if self.ground.is_rough else {})

    def part_mirrors(self) -> Mapping[str, Mirror]:
        if not self.symmetric or self.machine.mirror is None:
            return {}
        twins, signs = self.machine.mirror
        angles, vector = Mirror.of(signs, twins, self.machine.stance), Mirror.of(FLIP)
        return {
            "action": angles,
            "gyro": Mirror.of(-FLIP),
            "gravity": vector,
            "angles": angles,
            "rates": angles.of_changes(),
            "last_action": angles,
            "command": Mirror.of([1, -1, -1]),
            # Half a stride later, each foot does what its twin does now.
            "clock": Mirror.of([-1, -1]),
            "privileged_velocity": vector,
            "privileged_height": Mirror.of([1]),
            "privileged_feet": Mirror.of(order=nearest_images(self.legs.places)),
            "privileged_scan": Mirror.of(order=nearest_images(SCAN)),
        }

    def terminated(self, sim: Simulation) -> Array:
        return self.motion(sim).has_fallen

    def _errors(self, sim: Simulation) -> Array:
        """The mean errors of speed and of turning. An episode too short to judge has those of standing still."""
        sums, first = sim.memory["errors"], sim.memory["commands"][:, 0]
        still = np.column_stack([np.hypot(*first.T[:2]), np.abs(first[:, 2])])
        return np.where(sums[:, 2:] > 0, sums[:, :2] / np.maximum(sums[:, 2:], 1), still)

    def success(self, sim: Simulation) -> Array:
        tops = np.array([self.speeds[:2].max(), self.speeds[2]])
        allowed = ACCURATE * np.where(tops > 0, tops, tops.max() or 1)
        return np.asarray((self._errors(sim) < allowed).all(axis=1) & ~self.motion(sim).has_fallen)

    def metrics(self, sim: Simulation) -> Mapping[str, Array]:
        speed, turning = self._errors(sim).T
        both = {name: sim.memory[name].reshape(sim.nsim, -1) for name in ("commands", "achieved")}
        return {"speed error": speed, "turn error": turning, "fell": self.motion(sim).has_fallen} | both
