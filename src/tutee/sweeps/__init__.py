"""Many runs: grids of settings, the workers that train them, and their comparison."""
