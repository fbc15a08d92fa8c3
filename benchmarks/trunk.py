"""A MuJoCo task with 20 joints, on which nothing was tuned: a trunk brings its tip to a goal."""

import numpy as np

import tutee

LINKS = 10
LINK = """<body pos="0 0 -0.1"><joint name="x{0}" axis="1 0 0"/><joint name="y{0}" axis="0 1 0"/>
  <geom type="capsule" fromto="0 0 0 0 0 -0.1" size="0.02"/>"""
MODEL = f"""<mujoco>
  <option timestep="0.01" integrator="implicitfast"/>
  <default>
    <joint range="-40 40" damping="0.5" armature="0.01"/>
    <position kp="8" ctrlrange="-0.3 0.3"/>
    <geom contype="0" conaffinity="0"/>
  </default>
  <worldbody>
    <body pos="0 0 1.3">
      {"".join(map(LINK.format, range(LINKS)))}<site name="tip" pos="0 0 -0.1"/>{"</body>" * LINKS}
    </body>
    <body mocap="true"><geom size="0.05" rgba="0.15 0.7 0.45 1"/></body>
  </worldbody>
  <actuator>{"".join(f'<position joint="{axis}{link}"/>' for link in range(LINKS) for axis in "xy")}</actuator>
</mujoco>"""


class Trunk(tutee.MujocoTask):
    substeps = 4
    horizon = 50

    def model(self):
        return MODEL

    def reset(self, sim, rows):
        sim.mocap_pos[rows, 0] = sim.rng.uniform([-0.3, -0.3, 0.35], [0.3, 0.3, 0.5], (len(rows), 3))

    def offset(self, sim):
        return sim.mocap_pos[:, 0] - sim.site("tip").xpos

    def observe(self, sim):
        return np.hstack([sim.qpos, sim.qvel, self.offset(sim)])

    def rewards(self, sim, action):
        return {"distance": -np.linalg.norm(self.offset(sim), axis=1)}

    def success(self, sim):
        return np.linalg.norm(self.offset(sim), axis=1) < 0.1
