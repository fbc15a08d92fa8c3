"""RCAN: a network that makes any view of a scene look like the one that a camera policy knows."""
