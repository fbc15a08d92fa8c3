<mujoco>
  <worldbody>
    <geom name="ground" type="plane" size="2 1 0.1"/>
    <geom name="beam" type="box" pos="0 0 1.27" size="1.3 0.02 0.02" contype="0" conaffinity="0"/>
  </worldbody>
</mujoco>
