"""Judge an exported ``walk`` policy in the robot's own file: ``python benchmarks/judge_walk.py ROBOT POLICY.onnx``.

Plain MuJoCo follows sixteen fixed commands for four seconds each, with nothing of tutee. An error is the mean distance
between the command and the speed averaged over half a second, after the first second.
"""

import argparse
import runpy
from pathlib import Path

import mujoco
import numpy as np

EXAMPLE = runpy.run_path(str(Path(__file__).resolve().parents[1] / "examples" / "drive_robot.py"))
COMMANDS = np.array(
    [
        *([x, 0, 0] for x in (0, 0.3, 0.6, 1, -0.5, -1)),
        *([0, 0.4, 0], [0, -0.4, 0], [0, 0, 1], [0, 0, -1], [0.8, 0, 0.6]),
        *([0.5, 0.3, 0], [-0.5, -0.3, 0.5], [1, 0.4, -1], [0.3, -0.2, -0.5], [-0.8, 0.2, 0.8]),
    ]
)


class Late(EXAMPLE["Walker"]):
    """Its targets arrive one control period late."""

    def actuate(self, targets):
        super().actuate(self.waiting if self.steps > 1 else self.meta["stance"])
        self.waiting = targets


def judge(robot: str, policy: Path, mass: float = 1.0, troubled: bool = False) -> dict[str, float]:
    """The falls and the two errors. If ``troubled``, actions are 20 ms late, and there are shoves of 0.5 m/s."""
    walker = (Late if troubled else EXAMPLE["Walker"])(robot, policy)
    model, rng, falls, errors = walker.model, np.random.default_rng(0), 0, []
    model.body_mass[:], model.body_inertia[:] = mass * model.body_mass, mass * model.body_inertia
    mujoco.mj_setConst(model, mujoco.MjData(model))
    for command in COMMANDS:
        walker.reset()
        speeds, is_down = [], False
        for step in range(200):
            if troubled and step % 60 == 59:
                angle = rng.uniform(0, 2 * np.pi)
                walker.velocity[:2] += 0.5 * np.array([np.cos(angle), np.sin(angle)])
            speeds.append(walker.step(command))
            is_down |= walker.rotation()[2, 2] < 0.5 or walker.pose[2] < walker.meta["height"] / 2
        falls += int(is_down)
        errors.append(np.reshape(speeds[50:], (6, 25, 3)).mean(axis=1) - command)
    ahead, aside, turning = np.concatenate(errors).T
    means = {"m/s": np.hypot(ahead, aside).mean(), "rad/s": np.abs(turning).mean()}
    return {"falls": falls} | {unit: round(float(error), 3) for unit, error in means.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("robot")
    parser.add_argument("policy", type=Path)
    parser.add_argument("--mass", type=float, default=1.0, help="a factor on every mass")
    parser.add_argument("--troubled", action="store_true", help="with 20 ms of delay and shoves of 0.5 m/s")
    given = parser.parse_args()
    print(judge(given.robot, given.policy, given.mass, given.troubled))
