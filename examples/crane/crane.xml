<mujoco model="crane">
  <option timestep="0.01"/>
  <include file="yard.xml"/>
  <worldbody>
    <body name="trolley" pos="0 0 1.2">
      <joint name="rail" type="slide" axis="1 0 0" range="-1.2 1.2" damping="2"/>
      <geom type="box" size="0.1 0.06 0.04" mass="2" rgba="0.9 0.6 0.1 1"/>
      <body name="rope">
        <joint name="swing" axis="0 1 0" damping="0.002"/>
        <geom type="capsule" fromto="0 0 0 0 0 -0.8" size="0.005" mass="0.01"/>
        <body name="load" pos="0 0 -0.8">
          <geom type="box" size="0.07 0.07 0.07" mass="1" rgba="0.2 0.4 0.8 1"/>
          <site name="hook"/>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator><motor name="drive" joint="rail" ctrlrange="-20 20"/></actuator>
</mujoco>
