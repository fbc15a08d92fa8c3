"""Tasks on ``mujoco.batch``: their simulations, randomised physics, cameras and replays."""
