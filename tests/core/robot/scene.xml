<mujoco model="scene">
  <include file="arm.xml"/>
  <worldbody>
    <geom name="floor" type="plane" size="0 0 1" rgba="0.8 0.8 0.8 1"/>
  </worldbody>
</mujoco>
