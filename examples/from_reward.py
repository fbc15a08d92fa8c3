"""A gantry crane learns to carry its load to a spot and leave it hanging still, and then runs without tutee."""

from pathlib import Path

import mujoco
import numpy as np
import onnxruntime  # pip install onnxruntime

import tutee

MODEL = Path(__file__).parent / "crane" / "crane.xml"


class Crane(tutee.MujocoTask):
    substeps, horizon = 5, 80
    memory = {"goal": ()}
    trace = "load"

    def model(self):
        return MODEL

    def reset(self, sim, rows):
        sim.qpos[rows, 0] = sim.rng.uniform(-0.8, 0.8, len(rows))
        sim.memory["goal"][rows] = sim.rng.uniform(-0.8, 0.8, len(rows))

    def observe(self, sim):
        return {"to_goal": sim.memory["goal"] - sim.qpos[:, 0], "swing": sim.qpos[:, 1], "speeds": sim.qvel}

    def miss(self, sim):
        return np.abs(sim.site("hook").xpos[:, 0] - sim.memory["goal"])

    def rewards(self, sim, action):
        # The logarithm keeps the last centimetres worth the effort.
        return {"miss": -0.2 * np.log1p(self.miss(sim) / 0.03), "sway": -0.2 * np.abs(sim.qvel[:, 1])}

    def success(self, sim):
        return (self.miss(sim) < 0.03) & (np.abs(sim.qvel[:, 1]) < 0.1)


def carry(onnx_file, goal):
    """Drive plain MuJoCo with the exported policy, and give where the load ends up."""
    policy = onnxruntime.InferenceSession(onnx_file)
    model = mujoco.MjModel.from_xml_path(str(MODEL))
    data = mujoco.MjData(model)
    for _ in range(80):
        observation = np.float32([[goal - data.qpos[0], data.qpos[1], *data.qvel]])
        data.ctrl = policy.run(["action"], {"observation": observation})[0][0]
        mujoco.mj_step(model, data, nstep=5)
    return data.site("hook").xpos[0]


if __name__ == "__main__":
    run = tutee.train(Crane)
    print(run.evaluation)
    reached = carry(run.export("crane.onnx"), goal=0.6)
    print(f"Asked for 0.600 m, plain MuJoCo left the load at {reached:.3f} m.")
