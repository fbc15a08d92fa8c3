"""Teaching from a camera: the camera itself, the policy that sees, and distillation, PPO and RCAN to train it."""
