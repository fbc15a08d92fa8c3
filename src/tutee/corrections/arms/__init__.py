"""Arms that a person can push: one small interface, its safety limits, a simulated Panda and a real Franka."""
