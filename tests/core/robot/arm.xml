<mujoco model="arm">
  <compiler angle="radian" meshdir="meshes"/>
  <option timestep="0.005" integrator="implicitfast"/>
  <default>
    <default class="arm">
      <joint range="-2 2" damping="1" armature="0.02"/>
      <position kp="50" dampratio="1" inheritrange="1"/>
    </default>
    <default class="visual"><geom type="mesh" group="2" contype="0" conaffinity="0" material="paint"/></default>
    <default class="collision"><geom type="mesh" group="3" rgba="1 0 0 1"/></default>
  </default>
  <asset>
    <mesh name="link" file="link.obj" scale="0.001 0.001 0.001"/>
    <material name="paint" rgba="0.1 0.2 0.9 1"/>
  </asset>
  <worldbody>
    <body name="upper" pos="0 0 0.5" childclass="arm" gravcomp="1">
      <joint name="pan" axis="0 0 1"/>
      <joint name="lift" axis="0 1 0"/>
      <geom class="visual" mesh="link"/>
      <geom class="collision" mesh="link"/>
      <body name="lower" pos="0.25 0 0" gravcomp="1">
        <joint name="elbow" axis="0 1 0"/>
        <geom class="visual" mesh="link"/>
        <geom class="collision" mesh="link"/>
        <site name="tip" pos="0.25 0 0"/>
      </body>
    </body>
  </worldbody>
  <actuator>
    <position class="arm" name="pan" joint="pan"/>
    <position class="arm" name="lift" joint="lift"/>
    <position class="arm" name="elbow" joint="elbow"/>
  </actuator>
  <keyframe>
    <key name="home" qpos="0 -0.5 1" ctrl="0 -0.5 1"/>
  </keyframe>
</mujoco>
