"""Knowing a robot by its files."""

import hashlib
from collections.abc import Iterable
from pathlib import Path


def digest(files: Iterable[Path]) -> str:
    """Of their content, whatever their names and order."""
    each = sorted(hashlib.sha256(file.read_bytes()).digest() for file in set(files) if file.exists())
    return hashlib.sha256(b"".join(each)).hexdigest()
