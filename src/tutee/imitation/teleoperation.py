"""One episode at a time of an arm whose hand a person leads, alone or taking turns with a policy.

The person moves a goal, and the hand follows it. Time passes only while the hand has somewhere to go. So a mouse may
be slow, and yet the episode is brisk and has no pauses, in which a policy would learn to stand still.
"""

import math
from typing import Literal, NamedTuple

import numpy as np

from tutee.arrays import Array
from tutee.contracts import Task
from tutee.data.episodes import Episode
from tutee.data.performing import episode_of
from tutee.errors import InputError
from tutee.render.eye import Lens
from tutee.sim.agents import as_agent
from tutee.sim.arms.grasping import GraspTask
from tutee.sim.arms.task import ManipulatorTask
from tutee.sim.mujoco.environment import MujocoEnvironment
from tutee.sim.rollout import Moment, rollout
from tutee.spaces import Observation

GAIN = 0.55
"""The share of the way to the goal that one step asks for. More would overshoot, since the servos lag."""
BRISK, FINE = 0.6, 0.1
"""The least action, as a share of a full one, that is worth a step: while the goal moves, and once it rests."""
STALLED, PATIENCE = 0.02, 3
"""A goal at rest is given up after so many steps, each of which gained less than this share of a full action."""
GRIP_SECONDS = 0.3

Key = Literal["grip", "swap", "keep", "discard", "finish"]


class Gesture(NamedTuple):
    """What a person has done since the last one.

    Attributes:
        drag: how far they moved the goal: along x, y and z in m, and about z in rad. None once it rests.
        waits: whether they let time pass, even if the hand stays where it is.
    """

    drag: Array | None = None
    waits: bool = False
    keys: tuple[Key, ...] = ()


def require_arm(task: Task) -> ManipulatorTask:
    if not isinstance(task, ManipulatorTask):
        raise InputError(
            f"{type(task).__name__} has no hand to drag. Use lift, or your own tutee.GraspTask or "
            "tutee.ManipulatorTask; `tutee new mujoco` writes one."
        )
    if task.variants:
        raise InputError("The browser shows one model, so a multitask cannot be demonstrated. Leave out multitask.")
    if len(task.moved) != len(task.arm.joints):
        raise InputError("Dragging the hand needs a position servo on each joint. Record a function instead.")
    return task


class Teleoperation:
    """Call :meth:`begin`, and then :meth:`heed` until the episode ``is_over``.

    The person's steps do not count against the task's time limit.

    Attributes:
        goal: where the hand is being led, as :attr:`hand` is given.
        pose: to draw the scene from.
        policy_drives: whether the policy has the arm, and not the person.
        policy_action: what the policy did in the last step, if that was its own.
    """

    def __init__(self, task: ManipulatorTask, policy: object | None, lens: Lens | None):
        self.task, self.environment = task, task.seen_through(lens, 1)
        physics, self.spaces = self.environment.unwrapped, self.environment.spaces
        assert isinstance(physics, MujocoEnvironment)
        self._physics, self.sim, physics.posed = physics, physics.sim, True
        is_hidden = lens is not None and getattr(policy, "lens", None) is None
        self._policy = None if policy is None else as_agent(policy, self.spaces, is_hidden)
        self.has_policy, self.has_gripper = policy is not None, isinstance(task, GraspTask)
        self.begin(0)
        if (width := self._own_action().shape[1]) != self.spaces.actions.width:
            raise InputError(
                f"A drag gives {width} actions, but {type(task).__name__} takes {self.spaces.actions}. "
                "Keep the arm's own actions, or have action_for() give the task's."
            )

    def begin(self, seed: int) -> None:
        self._physics.horizon = self.task.horizon
        seen = self.environment.reset([seed])
        self._rollout, self._moments, self._marks = rollout(self.environment, self, seen), list[Moment](), list[bool]()
        self.pose: Array = seen.pose[0]
        self.goal, self.policy_drives, self.is_over = self.hand, self.has_policy, False
        self.is_open = not isinstance(self.task, GraspTask) or bool(self.task.grip(self.sim)[0] > 0.5)
        self.policy_action: Array | None = None
        self._gripping = self._stalls = 0

    @property
    def hand(self) -> Array:
        """Its x, y and z, and its yaw, which is 0 for an arm that cannot be turned."""
        yaw = self.task.hand_yaw(self.sim) if isinstance(self.task, GraspTask) else 0.0
        return np.append(self.task.tip_position(self.sim)[0], yaw)

    @property
    def steps(self) -> int:
        return len(self._moments)

    @property
    def has_diverged(self) -> bool:
        return bool(self._moments) and not self._moments[-1].step.valid[0]

    def heed(self, gesture: Gesture) -> None:
        """Take one step, if there is anything to do. A drag or the gripper's key takes the arm from the policy."""
        for key in gesture.keys:
            if key == "swap":
                self.policy_drives = self.has_policy and not self.policy_drives
            elif key == "grip" and self.has_gripper:
                self.policy_drives, self.is_open = False, not self.is_open
                self._gripping = math.ceil(GRIP_SECONDS / self.task.period)
        if gesture.drag is not None:
            self.policy_drives, self.goal, self._stalls = False, self.goal + gesture.drag, 0
        before = np.abs(self._wanted())
        is_due = before.max() > (FINE if gesture.drag is None else BRISK)
        if not (self.policy_drives or is_due or self._gripping or gesture.waits):
            return
        self._step()
        gained = np.linalg.norm(before) - np.linalg.norm(self._wanted())
        self._stalls = self._stalls + 1 if is_due and gained < STALLED else 0
        self._gripping = max(self._gripping - 1, 0)
        if self.policy_drives or self._stalls >= PATIENCE:
            self.goal, self._stalls = self.hand, 0

    def _step(self) -> None:
        self._physics.horizon += not self.policy_drives
        self._moments.append(moment := next(self._rollout))
        self._marks.append(not self.policy_drives)
        self.pose, self.is_over = moment.step.final.pose[0], not moment.step.continues[0]
        self.policy_action = moment.action[0] if self.policy_drives else None
        self.is_open = not self.has_gripper or bool(moment.action[0, -1] > 0.5)

    def _wanted(self) -> Array:
        """The motion that one step asks for, in full actions, before it is limited."""
        way, steps = self.goal - self.hand, self.task.hand_steps
        way[3] = (way[3] + np.pi) % (2 * np.pi) - np.pi
        return np.asarray(GAIN * way[: len(steps)] / steps)

    def _own_action(self) -> Array:
        unit, limits = self._wanted(), self.spaces.actions
        # Scaled as a whole, so that the hand keeps to a straight line.
        unit[:3] /= max(np.abs(unit[:3]).max(), 1)
        arm = self.task.action_for(self.sim, (np.clip(unit, -1, 1) * self.task.hand_steps)[None])
        action = np.column_stack([arm, [self.is_open]]) if self.has_gripper else arm
        return limits.read(action, 1) if action.shape[1] == limits.width else action

    def initial(self, rows: int) -> Array:
        return self._policy.initial(rows) if self._policy else np.zeros((rows, 0))

    def act(self, state: Array, observation: Observation, /) -> tuple[Array, Array]:
        """The policy forgets while the person drives, since its plan would be out of date when it goes on."""
        if self._policy and self.policy_drives:
            return self._policy.act(state, observation)
        return self.initial(1), self._own_action()

    def episode(self) -> Episode:
        """The steps so far, of which there must be some. One that is not over counts as cut short."""
        episode = episode_of(self._moments, 0)
        if not self.is_over and "success" in (outcome := self._physics.outcome()):
            episode = episode._replace(success=bool(outcome["success"][0]))
        return episode._replace(interventions=np.array(self._marks) if self.has_policy else None)
