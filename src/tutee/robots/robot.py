"""A robot from its file, with all that a task needs found or added."""

import functools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import mujoco
import numpy as np

from tutee.arrays import Array
from tutee.errors import InputError, unknown
from tutee.robots import arm, floor, gains, gripper, legs, servos, symmetry
from tutee.robots.arm import Manipulator
from tutee.robots.files import read
from tutee.robots.findings import described
from tutee.robots.gripper import Gripper
from tutee.robots.kinematics import chain, into, out_of, posed, subtree
from tutee.robots.legs import Leg, Legs
from tutee.robots.specs import compile_spec, without_pictures
from tutee.robots.stance import chosen, for_each, neutral

TIP, STANCE = "tutee tip", "tutee stance"
"""The names of the site and the keyframe that a robot's model is given."""
MOST_JOINTS = 200
Gains = Sequence[float] | float | None


class Robot:
    """A URDF or an MJCF, ready to train. ``print(robot)`` says what was found and chosen.

    Args:
        stance: the position of each servo's joint at an episode's start. By default it is the file's own keyframe,
            or else a robot with legs bends them until it stands.
        feet: the bodies, geoms or sites that a robot stands on.
        tip: the site or the body that an arm points with.
        gripper: the actuator that works the gripper.
        kp, kd: the servos' gains, one for all or one for each. A file's own servos otherwise keep theirs.

    Attributes:
        model: the robot compiled, with few of its pictures.
        qpos, ctrl: the stance, as the model's joint positions and its actuators' inputs.
        servos: its :class:`Servos`.
        legs: its :class:`Legs`, or None.
        arm, gripper: for a robot without legs, its :class:`Manipulator`, and its :class:`Gripper` or None.
        floor: the height of what it stands on, or of the table in front of an arm.
        heading: the way that an arm faces, in rad, to the nearest quarter turn.
        files: all that it was read from.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        stance: Sequence[float] | None = None,
        feet: Sequence[str] = (),
        tip: str | None = None,
        gripper: str | None = None,
        kp: Gains = None,
        kd: Gains = None,
    ):
        self.path = Path(path).absolute()
        self._spec, self.files, notes, is_urdf = read(self.path)
        self._notes = list(notes)
        self._modified = _modified(self.files)
        self.legs: Legs | None = None
        self.arm: Manipulator | None = None
        self.gripper: Gripper | None = None
        self.sole_geoms: list[str] = []
        self.floor = self.heading = 0.0
        self._name_joints()
        model = self._compile()
        if model.njnt > MOST_JOINTS:
            raise InputError(f"{self.path} has {model.njnt:,} joints; the limit is {MOST_JOINTS}.")
        driven = servos.driven_joints(model)
        if not len(driven) and not arm.robot_joints(model).any():
            raise InputError(f"{self.path} has no hinge or slide for a motor to move. Give the robot's own file.")
        found = []
        if len(driven) and not (tip or gripper):
            found = legs.find(model, driven, neutral(model), feet, _is_free(model, driven))
        if found:
            model = self._free_base(model, driven, is_urdf)
            found = legs.find(model, driven := servos.driven_joints(model), neutral(model), feet, True)
        self.qpos, self.ctrl, self._origin = chosen(model, driven, found, stance)
        if found:
            self._stand(model, found)
        self._add_servos(model, driven, found, kp, kd)
        model = self._compile()
        self.servos = servos.Servos.of(model)
        if not found:
            self._find_table(model, self._find_hand(model, tip, gripper), may_move=stance is None and not model.nkey)
        self._settle(model)

    @staticmethod
    def example(name: Literal["arm", "quadruped"]) -> Path:
        """The file of one of tutee's own robots."""
        return Path(__file__).with_name(f"{name}.xml")

    def spec(self) -> mujoco.MjSpec:
        """A fresh description of the whole model, with the stance as the keyframe ``"tutee stance"``."""
        return self._spec.copy()

    @functools.cached_property
    def mirror(self) -> symmetry.JointMirror | None:
        """How the servos' joints map to those of the other side; None if the sides differ, or there are no legs."""
        return symmetry.joint_mirror(self.model, self.servos, self.qpos) if self.legs else None

    @property
    def is_current(self) -> bool:
        """Whether its files are still as they were read."""
        return _modified(self.files) == self._modified

    @property
    def stance(self) -> Array:
        """The position of each servo's joint."""
        return np.asarray(self.qpos[self.model.jnt_qposadr[self.servos.joints]])

    def _compile(self) -> mujoco.MjModel:
        return compile_spec(without_pictures(self.spec(), shapeless=False))

    def _name_joints(self) -> None:
        """What is added refers to joints, bodies and meshes by name."""
        spec = self._spec
        spec.compiler.fusestatic = spec.compiler.discardvisual = False
        for kind, elements in (("joint", spec.joints), ("body", spec.bodies), ("geom", spec.geoms)):
            for index, one in enumerate(elements):
                one.name = one.name or f"tutee {kind} {index}"
        for mesh in spec.meshes:
            mesh.name = mesh.name or Path(mesh.file).stem

    def _free_base(self, model: mujoco.MjModel, driven: Array, is_urdf: bool) -> mujoco.MjModel:
        if _is_free(model, driven):
            return model
        root = self._spec.body(model.body(model.body_rootid[model.jnt_bodyid[driven[0]]]).name)
        if root.joints:
            raise InputError(f"The base of {self.path} is held by joints, so it cannot walk. Give it a <freejoint/>.")
        root.add_freejoint(name="tutee base")
        for key in self._spec.keys:
            key.qpos, key.qvel = [*root.pos, *root.quat, *key.qpos] if len(key.qpos) else [], []
        self._notes += ["Its base was set free."] * (not is_urdf)
        return self._compile()

    def _stand(self, model: mujoco.MjModel, found: Sequence[Leg]) -> None:
        """Put the feet on the floor, and a site at each sole."""
        data, base = posed(model, self.qpos), model.body_rootid[found[0].foot]
        soles, geoms = legs.soles(model, data, found)
        ground, hips = soles[:, 2].min(), data.xanchor[[leg.joints[0] for leg in found], 2].mean()
        if np.ptp(soles[:, 2]) > 0.15 * (hips - ground):
            raise InputError(
                f"In its stance, {self._origin}, the feet of {self.path.name} are not level below it, with z up and x "
                "ahead. Give each joint's angle with --stance, or name the feet with --feet."
            )
        if legs.faces_sideways(data, found):
            raise InputError(
                f"The legs of {self.path.name} swing along y, but x must be ahead. Turn its base in the file."
            )
        feet = tuple(model.body(model.geom_bodyid[own[0]]).name for own in geoms)
        for foot, sole, own in zip(feet, soles, geoms, strict=True):
            self._spec.body(foot).add_site(name=f"tutee {foot}", pos=into(data, model.body(foot).id, sole), group=5)
            for geom in (self._spec.geom(model.geom(one).name) for one in own):
                geom.contype |= 1
        self.sole_geoms = [model.geom(one).name for own in geoms for one in own]
        joints, height = np.concatenate([leg.joints for leg in found]), data.xpos[base, 2] - ground
        self.legs = Legs(model.body(base).name, feet, joints, soles[:, :2], height, hips - ground)
        if below := floor.Scenery(model).below(np.array([0, 0, max(data.xpos[base, 2], 0) + height])):
            self.floor = below[0]
            floor.make_solid(self._spec, model, below[1])
        else:
            floor.add_plane(self._spec, self.floor)
        self.qpos[model.jnt_qposadr[model.body_jntadr[base]] + 2] = self.floor + height

    def _add_servos(self, model: mujoco.MjModel, driven: Array, limbs: Sequence[Leg], kp: Gains, kd: Gains) -> None:
        pairs, plain = servos.own_gains(model), servos.Servos.of(model).joints
        lacking = np.array([joint for joint in driven if joint not in pairs], int)
        if len(lacking):
            # A joint that mimics a driven one turns with its rotor.
            joints, data = np.union1d(lacking, servos.mimics(model)), posed(model, self.qpos)
            found = gains.for_legs(model, data, joints, self.legs) if self.legs else gains.for_arm(model, data, joints)
            for joint, (*pair, armature) in zip(joints, found.T, strict=True):
                self._spec.joint(model.joint(joint).name).armature += armature
                pairs.setdefault(joint, pair)
            self._notes += [f"{np.count_nonzero(found[2])} joints were given an armature."] * bool(found[2].any())
        changed = set(driven) - set(plain)
        for index, (name, given) in enumerate((("kp", kp), ("kd", kd))):
            for joint, value in for_each(model, driven, limbs, name, given).items():
                pairs[joint][index] = value
                changed.add(joint)
        servos.install(self._spec, model, {joint: pairs[joint] for joint in driven if joint in changed})
        for key in self._spec.keys if changed else ():
            key.ctrl = []
        self._added = len(lacking)

    def _find_hand(self, model: mujoco.MjModel, tip: str | None, named: str | None) -> Array:
        """Gives the tip's place in the stance."""
        names, data = [model.actuator(one).name for one in range(model.nactuator)], posed(model, self.qpos)
        if named is not None and named not in names:
            raise unknown("gripper", named, filter(None, names))
        found = gripper.find(model, self.qpos, [] if named is None else [names.index(named)])
        if named is not None and found is None:
            raise InputError(
                f"The actuator {named!r} does not close two fingers on each other. Name the one that does."
            )
        if tip is not None:
            point = arm.named_tip(model, tip)
        elif found:
            point = arm.Tip(found.hand, found.tips[0].mean(axis=0), "between the fingertips")
        else:
            point = arm.last_point(model, data)
        self._spec.body(model.body(point.body).name).add_site(name=TIP, pos=point.point, group=5)
        joints = np.array(chain(model, point.body))
        place = out_of(data, point.body, point.point)
        self.gripper, self.arm = found, Manipulator(point.name, joints, arm.length(model, data, joints, place))
        return place

    def _find_table(self, model: mujoco.MjModel, tip: Array, may_move: bool) -> None:
        """What lies in front of an arm, or else a plane below it."""
        assert self.arm
        moving = subtree(model, model.jnt_bodyid[self.arm.joints[0]])
        data, reach = posed(model, self.qpos), self.arm.reach
        base, ways = data.xanchor[self.arm.joints[0]], np.array([[1, 0, 0], [0, 1, 0], [-1, 0, 0], [0, -1, 0]])
        ahead = ways[(ways @ (tip - base) + [0.1 * reach, 0, 0, 0]).argmax()]
        self.heading = float(np.arctan2(ahead[1], ahead[0]))
        if below := floor.Scenery(model).below(base + reach * (0.45 * ahead + np.array([0, 0, 0.1]))):
            self.floor = below[0]
            if self.gripper:
                floor.make_solid(self._spec, model, below[1])
            return
        if may_move:
            self.qpos = floor.raised(model, self.qpos, self.arm.joints, moving, reach)
        lowest = floor.lowest_point(model, self.qpos, moving)
        # An arm that hangs below its base, or that swings in the floor's own plane, needs room.
        self.floor = 0.0 if lowest >= 0 else lowest - 0.5 * reach
        floor.add_plane(self._spec, self.floor)

    def _settle(self, model: mujoco.MjModel) -> None:
        """Add the keyframe, and let shapes that overlap in the stance pass through each other."""
        spec, data = self._spec, posed(model, self.qpos)
        mujoco.mj_collision(model, data)
        touching = {tuple(model.geom_bodyid[one.geom]) for one in data.contact if one.dist < 0 and min(one.geom) >= 0}
        own = subtree(model, _root(model))
        for first, second in sorted(pair for pair in touching if set(pair) <= set(own)):
            spec.add_exclude(bodyname1=model.body(first).name, bodyname2=model.body(second).name)
        self.ctrl = np.resize([*self.ctrl, *np.zeros(model.nu)], model.nu)
        self.ctrl[model.actuator_ctrladr[self.servos.actuators]] = self.qpos[model.jnt_qposadr[self.servos.joints]]
        spec.add_key(name=STANCE, qpos=self.qpos, ctrl=self.ctrl)
        self.model = self._compile()

    def __str__(self) -> str:
        lines = [*described(self, self._added, self._origin), *self._notes]
        return "\n  ".join([f"{self.path.name}: {self.model.body_subtreemass[_root(self.model)]:.3g} kg", *lines])


def _modified(files: Sequence[Path]) -> list[int]:
    return [file.stat().st_mtime_ns for file in files if file.exists()]


def _root(model: mujoco.MjModel) -> int:
    return int(model.body_rootid[model.jnt_bodyid[arm.robot_joints(model).argmax()]])


def _is_free(model: mujoco.MjModel, driven: Array) -> bool:
    root = model.body_rootid[model.jnt_bodyid[driven[0]]]
    return bool(model.body_jntnum[root] and model.jnt_type[model.body_jntadr[root]] == int(mujoco.mjtJoint.mjJNT_FREE))
