<mujoco model="toss">
  <compiler angle="radian"/>
  <option timestep="0.008">
    <!-- With one contact, these cost more than they save. Neither changes the motion. -->
    <flag island="disable" warmstart="disable"/>
  </option>
  <default>
    <joint armature="0.02" damping="0.15"/>
    <geom contype="0" conaffinity="0" rgba="0.93 0.94 0.96 1"/>
    <motor ctrlrange="-2 2"/>
  </default>
  <worldbody>
    <geom name="floor" type="plane" size="0 0 1" rgba="0.86 0.88 0.91 1"/>
    <body name="upper_arm" pos="0 0 0.7" gravcomp="1">
      <joint name="pan" axis="0 0 1" range="-1.5 1.5"/>
      <joint name="lift" axis="0 1 0" range="-1.2 1.5"/>
      <geom type="capsule" fromto="0 0 0 0.25 0 0" size="0.022" mass="0.25" rgba="0.2 0.45 0.8 1"/>
      <body name="forearm" pos="0.25 0 0" gravcomp="1">
        <joint name="elbow" axis="0 1 0" range="-2.3 0.3"/>
        <geom type="capsule" fromto="0 0 0 0.22 0 0" size="0.018" mass="0.15" rgba="0.2 0.45 0.8 1"/>
        <body name="plate" pos="0.22 0 0" gravcomp="1">
          <joint name="flex" axis="0 1 0" range="-1.4 1.4" damping="0.3"/>
          <joint name="roll" axis="1 0 0" range="-1.4 1.4" damping="0.3"/>
          <geom name="plate" type="box" pos="0.08 0 -0.005" size="0.08 0.08 0.01" mass="0.06" rgba="0.35 0.39 0.47 1"/>
        </body>
      </body>
    </body>
    <body name="object" pos="0.45540 0 0.53417">
      <freejoint/>
      <geom name="object" size="0.025" mass="0.05" rgba="0.98 0.42 0.1 1"/>
    </body>
    <body name="goal" mocap="true" pos="1.4 0 0">
      <geom type="cylinder" size="0.1 0.001" rgba="0.15 0.7 0.45 1"/>
    </body>
  </worldbody>
  <contact>
    <pair geom1="plate" geom2="object" condim="3" friction="1 1 0.005 0.0001 0.0001" solref="0.016 1"/>
  </contact>
  <actuator>
    <motor name="pan" joint="pan"/>
    <motor name="lift" joint="lift"/>
    <motor name="elbow" joint="elbow"/>
    <motor name="flex" joint="flex"/>
    <motor name="roll" joint="roll"/>
  </actuator>
  <keyframe>
    <key name="level_plate" qpos="0 0.9 -0.9 0 0  0.45540 0 0.53417 1 0 0 0"/>
  </keyframe>
</mujoco>
