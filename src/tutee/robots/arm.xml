<!-- A desktop arm of plain shapes, with six joints and a parallel gripper. -->
<mujoco model="arm">
  <compiler angle="radian"/>
  <default>
    <joint axis="0 1 0" range="-2.6 2.6" armature="0.02" actuatorfrcrange="-15 15"/>
    <geom type="capsule" size="0.022" density="700" rgba="0.2 0.45 0.8 1"/>
    <default class="dark"> <geom rgba="0.3 0.33 0.4 1"/> </default>
    <default class="finger">
      <joint type="slide" range="0 0.035" armature="0.2" actuatorfrcrange="-20 20"/>
      <geom type="box" size="0.008 0.004 0.025" rgba="0.91 0.44 0.12 1"/>
    </default>
  </default>
  <worldbody>
    <body name="base">
      <geom class="dark" type="cylinder" size="0.05 0.02" pos="0 0 0.02"/>
      <body name="turret" pos="0 0 0.05">
        <joint name="pan" axis="0 0 1"/> <geom class="dark" fromto="0 0 0.025 0 0 0.07" size="0.032"/>
        <body name="upper_arm" pos="0 0 0.07">
          <joint name="shoulder" range="-1.7 1.7"/> <geom fromto="0 0 0 0 0 0.24"/>
          <body name="forearm" pos="0 0 0.24" euler="0 1.5708 0">
            <joint name="elbow" range="-1.5 1.3"/> <geom fromto="0 0 0 0 0 0.1"/> <geom class="dark" type="sphere" size="0.028"/>
            <body name="sleeve" pos="0 0 0.12">
              <joint name="roll" axis="0 0 1"/> <geom fromto="0 0 0 0 0 0.1" size="0.018"/>
              <body name="wrist" pos="0 0 0.1" euler="0 1.5708 0">
                <joint name="bend" range="-2.4 0.7"/> <geom class="dark" fromto="0 0 0 0 0 0.03" size="0.02"/>
                <body name="hand" pos="0 0 0.05">
                  <joint name="twist" axis="0 0 1"/> <geom class="dark" type="box" size="0.014 0.045 0.01"/>
                  <body name="left_finger" pos="0 0.004 0.035" childclass="finger"> <joint name="grip"/> <geom/> </body>
                  <body name="right_finger" pos="0 -0.004 0.035" childclass="finger">
                    <joint name="grip_twin" axis="0 -1 0"/> <geom/>
                  </body>
                </body>
              </body>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
  <equality> <joint joint1="grip_twin" joint2="grip" solref="0.01 1"/> </equality>
</mujoco>
