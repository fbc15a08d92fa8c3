"""Drive a robot's own file in plain MuJoCo, from an exported ``walk`` policy and its metadata alone.

    tutee train walk --robot go2.urdf --out runs/go2
    tutee export runs/go2 --out go2.onnx
    python examples/drive_robot.py go2.urdf go2.onnx

It needs NumPy, MuJoCo and onnxruntime, and nothing of tutee. On a real robot, replace ``sense`` and ``actuate``.
"""

import json
import sys
from pathlib import Path

import mujoco
import numpy as np
import onnxruntime


def load(path, meta):
    """The file with a free base, a floor and the policy's servos, and with only the repairs that MuJoCo insists on."""
    spec = mujoco.MjSpec.from_file(str(path))
    for mesh in [one for one in spec.meshes if one.file.startswith("package://")]:
        mesh.file = str(next(Path(path).absolute().parents[1].rglob("/".join(Path(mesh.file).parts[-2:]))))
    for body in spec.bodies:
        (xx, yy, zz, xy, xz, yz), spec.compiler.balanceinertia = np.nan_to_num(body.fullinertia), True
        if (moments := np.linalg.eigvalsh([[xx, xy, xz], [xy, yy, yz], [xz, yz, zz]]))[0] < 1e-14 < moments[2]:
            body.fullinertia = [moments[2]] * 3 + [0] * 3
    base = spec.joint(meta["joints"][0]).parent
    while base.parent.name != "world":
        base = base.parent
    if not base.joints:
        base.add_freejoint()
    if not any(geom.type == mujoco.mjtGeom.mjGEOM_PLANE for geom in spec.geoms):
        spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 1], contype=1, conaffinity=1)
    for element in [*spec.actuators, *spec.keys]:
        spec.delete(element)
    for name, kp, kd, effort in zip(meta["joints"], meta["kp"], meta["kd"], meta["effort"], strict=True):
        most = np.array([-1, 1]) * (effort or 1e9)
        servo = spec.add_actuator(target=name, trntype=mujoco.mjtTrn.mjTRN_JOINT, forcerange=most, ctrllimited=False)
        servo.set_to_position(kp=kp, kv=kd)
    spec.option.timestep = meta["control_period"] / np.ceil(meta["control_period"] / spec.option.timestep - 1e-9)
    return spec.compile()


class Walker:
    def __init__(self, robot_path, onnx_path):
        self.session = onnxruntime.InferenceSession(str(onnx_path))
        self.meta = {key: json.loads(text) for key, text in self.session.get_modelmeta().custom_metadata_map.items()}
        self.model = model = load(robot_path, self.meta)
        joints = [model.joint(name).id for name in self.meta["joints"]]
        self.angles, self.rates = model.jnt_qposadr[joints], model.jnt_dofadr[joints]
        self.base = model.body_jntadr[model.body_rootid[model.jnt_bodyid[joints[0]]]]
        self.reset()

    def reset(self):
        self.data = mujoco.MjData(self.model)
        self.pose, self.velocity = self.data.joint(self.base).qpos, self.data.joint(self.base).qvel
        self.pose[:], self.data.qpos[self.angles] = [0, 0, self.meta["height"], 1, 0, 0, 0], self.meta["stance"]
        self.action, self.steps = np.array(self.meta["stance"]), 0
        inputs = self.session.get_inputs()
        self.memory = {one.name: np.zeros((1, one.shape[1]), np.float32) for one in inputs if one.name == "state"}

    def rotation(self):
        matrix = np.zeros(9)
        mujoco.mju_quat2Mat(matrix, self.pose[3:])
        return matrix.reshape(3, 3)

    def sense(self):
        joints = {"angles": self.data.qpos[self.angles], "rates": self.data.qvel[self.rates]}
        return joints | {"gyro": self.velocity[3:], "gravity": -self.rotation()[2]}

    def actuate(self, targets):
        self.data.ctrl[:] = targets
        mujoco.mj_step(self.model, self.data, round(self.meta["control_period"] / self.model.opt.timestep))

    def step(self, command):
        """One control period. Gives the speed that was achieved: m/s forward, m/s left and rad/s."""
        phase = 2 * np.pi * self.meta["clock_hz"] * self.steps * self.meta["control_period"]
        parts = self.sense() | {"last_action": self.action, "command": command, "clock": [np.sin(phase), np.cos(phase)]}
        observation = np.concatenate([parts[part["path"][0]] for part in self.meta["observation"]], dtype=np.float32)
        action, *state = self.session.run(None, {"observation": observation[None]} | self.memory)
        self.action, self.memory, self.steps = action[0], dict(zip(self.memory, state, strict=True)), self.steps + 1
        self.actuate(self.action)
        return np.append((self.velocity[:3] @ self.rotation())[:2], self.velocity[5])


if __name__ == "__main__":
    walker = Walker(*sys.argv[1:])
    for command in ([0.8, 0, 0], [0, 0.3, 0], [0.4, 0, 0.8], [0, 0, 0]):
        achieved = np.mean([walker.step(command) for _ in range(200)][50:], axis=0)
        print(f"asked for {command}, and got {achieved.round(2).tolist()}")
