"""Recorded episodes, and a reader for each format."""
