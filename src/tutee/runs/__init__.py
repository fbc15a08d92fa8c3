"""The run folder, and the one loop that trains every method."""
