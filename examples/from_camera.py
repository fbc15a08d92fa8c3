"""A puck slides to a goal that it knows only from a camera above the table.

tutee train examples/from_camera.py:Puck --method distill
"""

import numpy as np

import tutee

MODEL = """
<mujoco>
  <option timestep="0.02" integrator="implicitfast"/>
  <default> <geom contype="0" conaffinity="0"/> <velocity kv="20" ctrlrange="-0.6 0.6"/> </default>
  <worldbody>
    <camera name="overhead" pos="0 0 1.2" fovy="50"/>
    <geom type="plane" size="0 0 1" rgba="0.85 0.85 0.85 1"/>
    <body name="goal" mocap="true"> <geom type="cylinder" size="0.06 0.001" rgba="0.9 0.15 0.15 1"/> </body>
    <body name="puck" pos="0 0 0.02">
      <joint name="x" type="slide" axis="1 0 0"/> <joint name="y" type="slide" axis="0 1 0"/>
      <geom type="cylinder" size="0.025 0.01" mass="0.5" rgba="0.2 0.3 0.8 1"/>
    </body>
  </worldbody>
  <actuator> <velocity joint="x"/> <velocity joint="y"/> </actuator>
</mujoco>
"""


class Puck(tutee.MujocoTask):
    horizon = 20

    def model(self):
        return MODEL

    def reset(self, sim, rows):
        sim.qpos[rows], sim.mocap_pos[rows, 0, :2] = sim.rng.uniform(-0.4, 0.4, (2, len(rows), 2))

    def observe(self, sim):
        # For the teacher. The student gets the image, and the joints' positions and rates.
        return sim.mocap_pos[:, 0, :2] - sim.qpos

    def rewards(self, sim, action):
        return {"distance": -np.linalg.norm(self.observe(sim), axis=1)}

    def success(self, sim):
        return np.linalg.norm(self.observe(sim), axis=1) < 0.04

    tuned = {"ppo": {"steps": 40_000, "discount": 0.8}, "distill": {"steps": 15_000, "resolution": 32}}
