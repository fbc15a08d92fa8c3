<mujoco>
  <option timestep="0.01" integrator="implicitfast"/>
  <default>
    <joint range="-120 120" damping="1" armature="0.02"/>
    <geom type="capsule" size="0.025" contype="0" conaffinity="0" rgba="0.2 0.45 0.8 1"/>
    <position kp="40" dampratio="1" inheritrange="1"/>
  </default>
  <worldbody>
    <geom type="plane" size="0 0 1" rgba="0.86 0.88 0.91 1"/>
    <geom fromto="0 0 0 0 0 0.4" size="0.04" rgba="0.3 0.33 0.4 1"/>
    <body pos="0 0 0.4" gravcomp="1">
      <joint name="pan" axis="0 0 1"/> <joint name="lift" axis="0 1 0"/> <geom fromto="0 0 0 0.25 0 0.1"/>
      <body pos="0.25 0 0.1" gravcomp="1">
        <joint name="elbow" axis="0 1 0"/> <geom fromto="0 0 0 0.2 0 -0.15"/> <site name="tip" pos="0.2 0 -0.15"/>
      </body>
    </body>
  </worldbody>
  <actuator> <position joint="pan"/> <position joint="lift"/> <position joint="elbow"/> </actuator>
</mujoco>
