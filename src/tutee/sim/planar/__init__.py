"""A disc robot with two wheels on a bitmap, which opens fastsim's worlds."""
