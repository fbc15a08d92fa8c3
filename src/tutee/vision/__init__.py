"""Teaching from a camera: distillation from a policy that knows the state, and RCAN."""
