"""What a task for an arm is built from."""
