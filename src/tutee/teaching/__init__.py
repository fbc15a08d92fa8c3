"""Lessons that a person gives an arm by hand."""
