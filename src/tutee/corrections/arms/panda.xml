<!-- The Panda's published kinematics, joint limits and torque limits. Shapes and masses are our own, and rough. -->
<mujoco model="panda">
  <compiler angle="radian"/>
  <option timestep="0.004" integrator="implicitfast"/>
  <visual>
    <headlight ambient="0.45 0.45 0.45" diffuse="0.35 0.35 0.35" specular="0 0 0"/>
    <map stiffness="40" stiffnessrot="300"/>
  </visual>
  <asset>
    <texture type="skybox" builtin="gradient" rgb1="0.86 0.9 0.97" rgb2="0.97 0.98 1" width="32" height="32"/>
  </asset>
  <default>
    <joint armature="0.1" damping="0.5" range="-2.8973 2.8973"/>
    <geom type="capsule" contype="0" conaffinity="0" rgba="0.95 0.95 0.96 1"/>
    <default class="trim">
      <geom type="cylinder" mass="0" rgba="0.2 0.22 0.27 1"/>
    </default>
    <motor ctrlrange="-87 87"/>
  </default>
  <worldbody>
    <light pos="0 -1 3" dir="0.25 0.35 -0.9" directional="true" diffuse="0.5 0.5 0.5"/>
    <geom name="table" type="plane" size="1.6 1.6 1" rgba="0.84 0.86 0.9 1"/>
    <geom class="trim" fromto="0 0 0 0 0 0.02" size="0.115"/>
    <geom type="cylinder" fromto="0 0 0 0 0 0.14" size="0.08"/>
    <body name="link1" pos="0 0 0.333" gravcomp="1">
      <joint name="joint1"/>
      <geom fromto="0 0 -0.17 0 0 -0.02" size="0.062" mass="3"/>
      <geom class="trim" fromto="0 0 -0.195 0 0 -0.18" size="0.07"/>
      <body name="link2" quat="1 -1 0 0" gravcomp="1">
        <joint name="joint2" range="-1.7628 1.7628"/>
        <geom fromto="0 0 0 0 -0.17 0" size="0.058" mass="2.7"/>
        <geom class="trim" fromto="0 0 -0.075 0 0 0.075" size="0.06"/>
        <body name="link3" pos="0 -0.316 0" quat="1 1 0 0" gravcomp="1">
          <joint name="joint3"/>
          <geom fromto="0 0 -0.13 0 0 -0.07" size="0.055" mass="1.2"/>
          <geom fromto="0 0 -0.07 0.0825 0 0" size="0.053" mass="1.2"/>
          <body name="link4" pos="0.0825 0 0" quat="1 1 0 0" gravcomp="1">
            <joint name="joint4" range="-3.0718 -0.0698"/>
            <geom fromto="0 0 0 -0.0825 0.1 0" size="0.052" mass="2.4"/>
            <geom class="trim" fromto="0 0 -0.068 0 0 0.068" size="0.054"/>
            <body name="link5" pos="-0.0825 0.384 0" quat="1 -1 0 0" gravcomp="1">
              <joint name="joint5"/>
              <geom fromto="0 0 -0.27 0 0 -0.02" size="0.044" mass="2.7"/>
              <body name="link6" quat="1 1 0 0" gravcomp="1">
                <joint name="joint6" range="-0.0175 3.7525"/>
                <geom fromto="0 0 0 0.088 0 0" size="0.043" mass="1.5"/>
                <geom class="trim" fromto="0 0 -0.056 0 0 0.056" size="0.046"/>
                <body name="link7" pos="0.088 0 0" quat="1 1 0 0" gravcomp="1">
                  <joint name="joint7"/>
                  <geom type="cylinder" fromto="0 0 0 0 0 0.095" size="0.042" mass="0.6"/>
                  <geom class="trim" fromto="0 0 0.095 0 0 0.107" size="0.044"/>
                  <!-- The hand's frame lies between the fingertips, 0.1034 m beyond the flange. -->
                  <body name="hand" pos="0 0 0.2104" quat="0.92387953 0 0 -0.38268343" gravcomp="1">
                    <inertial pos="0 0 0" mass="0.8" diaginertia="0.004 0.003 0.002"/>
                    <geom type="box" pos="0 0 -0.075" size="0.028 0.09 0.028"/>
                    <geom class="trim" type="box" pos="0 0.044 -0.02" size="0.01 0.007 0.03"/>
                    <geom class="trim" type="box" pos="0 -0.044 -0.02" size="0.01 0.007 0.03"/>
                    <geom name="cup" type="cylinder" fromto="0 0 -0.03 0 0 0.045" size="0.037" rgba="0.91 0.44 0.12 1"/>
                  </body>
                </body>
              </body>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <motor joint="joint1"/>
    <motor joint="joint2"/>
    <motor joint="joint3"/>
    <motor joint="joint4"/>
    <motor joint="joint5" ctrlrange="-12 12"/>
    <motor joint="joint6" ctrlrange="-12 12"/>
    <motor joint="joint7" ctrlrange="-12 12"/>
  </actuator>
  <keyframe>
    <key name="ready" qpos="0 -0.785398 0 -2.356194 0 1.570796 0.785398"/>
  </keyframe>
</mujoco>
