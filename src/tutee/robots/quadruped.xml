<!-- A quadruped of plain shapes, with the published lengths, joint ranges and torques of Unitree's Go1. -->
<mujoco model="quadruped">
  <compiler angle="radian"/>
  <default>
    <joint axis="0 1 0" armature="0.01" damping="0.1" actuatorfrcrange="-23.7 23.7"/>
    <geom type="capsule" conaffinity="0" rgba="0.3 0.33 0.4 1"/>
    <default class="roll"> <joint axis="1 0 0" range="-0.86 0.86"/> </default>
    <default class="pitch"> <joint range="-0.69 4.5"/> </default>
    <default class="knee"> <joint range="-2.82 -0.89" actuatorfrcrange="-35.5 35.5"/> </default>
    <default class="hip"> <geom type="cylinder" size="0.046 0.03" zaxis="0 1 0" mass="1.2"/> </default>
    <default class="thigh"> <geom fromto="0 0 0 0 0 -0.213" size="0.02" mass="0.45" rgba="0.2 0.45 0.8 1"/> </default>
    <default class="calf"> <geom fromto="0 0 0 0 0 -0.2" size="0.011" mass="0.14"/> </default>
    <default class="foot"> <geom type="sphere" pos="0 0 -0.213" size="0.023" mass="0.06" rgba="0.15 0.15 0.18 1"/> </default>
  </default>
  <worldbody>
    <body name="trunk" pos="0 0 0.45">
      <freejoint/>
      <geom type="box" size="0.19 0.065 0.055" mass="4.8" rgba="0.2 0.45 0.8 1"/>
      <geom type="box" pos="0.23 0 0.01" size="0.04 0.045 0.04" mass="0.4" rgba="0.91 0.44 0.12 1"/>
      <body name="front_left_hip" pos="0.188 0.047 0">
        <joint name="front_left_roll" class="roll"/> <geom class="hip" pos="0 0.03 0"/>
        <body name="front_left_thigh" pos="0 0.08 0">
          <joint name="front_left_pitch" class="pitch"/> <geom class="thigh"/>
          <body name="front_left" pos="0 0 -0.213">
            <joint name="front_left_knee" class="knee"/> <geom class="calf"/> <geom class="foot"/>
          </body>
        </body>
      </body>
      <body name="front_right_hip" pos="0.188 -0.047 0">
        <joint name="front_right_roll" class="roll"/> <geom class="hip" pos="0 -0.03 0"/>
        <body name="front_right_thigh" pos="0 -0.08 0">
          <joint name="front_right_pitch" class="pitch"/> <geom class="thigh"/>
          <body name="front_right" pos="0 0 -0.213">
            <joint name="front_right_knee" class="knee"/> <geom class="calf"/> <geom class="foot"/>
          </body>
        </body>
      </body>
      <body name="rear_left_hip" pos="-0.188 0.047 0">
        <joint name="rear_left_roll" class="roll"/> <geom class="hip" pos="0 0.03 0"/>
        <body name="rear_left_thigh" pos="0 0.08 0">
          <joint name="rear_left_pitch" class="pitch"/> <geom class="thigh"/>
          <body name="rear_left" pos="0 0 -0.213">
            <joint name="rear_left_knee" class="knee"/> <geom class="calf"/> <geom class="foot"/>
          </body>
        </body>
      </body>
      <body name="rear_right_hip" pos="-0.188 -0.047 0">
        <joint name="rear_right_roll" class="roll"/> <geom class="hip" pos="0 -0.03 0"/>
        <body name="rear_right_thigh" pos="0 -0.08 0">
          <joint name="rear_right_pitch" class="pitch"/> <geom class="thigh"/>
          <body name="rear_right" pos="0 0 -0.213">
            <joint name="rear_right_knee" class="knee"/> <geom class="calf"/> <geom class="foot"/>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
</mujoco>
