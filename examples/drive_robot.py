"""Drive a robot's own file in plain MuJoCo, from an exported ``walk`` policy and its metadata alone.

    tutee train walk --robot go2.urdf --out runs/go2
    tutee export runs/go2 go2.onnx
    python examples/drive_robot.py go2.urdf go2.onnx

It needs NumPy, MuJoCo and onnxruntime, and nothing of tutee. On a real robot, replace ``sense`` and ``actuate``.
"""

import json
import sys

import mujoco
import numpy as np
import onnxruntime


def load(path):
    """The file as it is, but for a free base and a floor."""
    spec = mujoco.MjSpec.from_file(str(path))
    if not any(joint.type == mujoco.mjtJoint.mjJNT_FREE for joint in spec.joints):
        spec.worldbody.first_body().add_freejoint()
    if not any(geom.type == mujoco.mjtGeom.mjGEOM_PLANE for geom in spec.geoms):
        spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 1])
    return spec.compile()


class Walker:
    def __init__(self, model, onnx_path):
        self.session = onnxruntime.InferenceSession(str(onnx_path))
        self.meta = {key: json.loads(text) for key, text in self.session.get_modelmeta().custom_metadata_map.items()}
        joints = [model.joint(name).id for name in self.meta["action"]["names"]]
        self.angles, self.rates = model.jnt_qposadr[joints], model.jnt_dofadr[joints]
        # The file's own position servos are used. Otherwise the gains come from the metadata.
        servos = {model.actuator_trnid[one, 0]: one for one in range(model.nu) if model.actuator_biasprm[one, 1] < 0}
        self.servos = [servos[joint] for joint in joints if joint in servos]
        self.model, self.data, self.effort = model, mujoco.MjData(model), np.array(self.meta["effort"], float)
        self.data.qpos[:7], self.data.qpos[self.angles] = [0, 0, self.meta["height"], 1, 0, 0, 0], self.meta["stance"]
        self.action, self.steps = np.array(self.meta["stance"]), 0
        inputs = self.session.get_inputs()
        self.memory = {one.name: np.zeros((1, one.shape[1]), np.float32) for one in inputs if one.name == "state"}

    def rotation(self):
        matrix = np.zeros(9)
        mujoco.mju_quat2Mat(matrix, self.data.qpos[3:7])
        return matrix.reshape(3, 3)

    def sense(self):
        qpos, qvel = self.data.qpos, self.data.qvel
        return {
            "gyro": qvel[3:6],
            "gravity": -self.rotation()[2],
            "angles": qpos[self.angles],
            "rates": qvel[self.rates],
        }

    def actuate(self, targets):
        data, kp, kd = self.data, np.array(self.meta["kp"]), np.array(self.meta["kd"])
        for _ in range(round(self.meta["control_period"] / self.model.opt.timestep)):
            if self.servos:
                data.ctrl[self.servos] = targets
            else:
                torques = kp * (targets - data.qpos[self.angles]) - kd * data.qvel[self.rates]
                data.qfrc_applied[self.rates] = np.fmax(np.fmin(torques, self.effort), -self.effort)
            mujoco.mj_step(self.model, data)

    def step(self, command):
        """One control period. Gives the speed that was achieved: m/s forward, m/s left and rad/s."""
        phase = 2 * np.pi * self.meta["clock_hz"] * self.steps * self.meta["control_period"]
        parts = self.sense() | {"last_action": self.action, "command": command, "clock": [np.sin(phase), np.cos(phase)]}
        observation = np.concatenate([parts[part["path"][0]] for part in self.meta["observation"]], dtype=np.float32)
        action, *state = self.session.run(None, {"observation": observation[None]} | self.memory)
        self.action, self.memory, self.steps = action[0], dict(zip(self.memory, state, strict=True)), self.steps + 1
        self.actuate(self.action)
        return np.append((self.data.qvel[:3] @ self.rotation())[:2], self.data.qvel[5])


if __name__ == "__main__":
    walker = Walker(load(sys.argv[1]), sys.argv[2])
    for command in ([0.8, 0, 0], [0, 0.3, 0], [0.4, 0, 0.8], [0, 0, 0]):
        achieved = np.mean([walker.step(command) for _ in range(200)][50:], axis=0)
        print(f"asked for {command}, and got {achieved.round(2).tolist()}")
