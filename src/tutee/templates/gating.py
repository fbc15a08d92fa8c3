"""``tutee new gating``."""

from pathlib import Path

from tutee.templates import Template, text_of


def arbiter(path: Path) -> Template:
    return text_of("gating_arbiter.py.txt"), ["train", "navigate", "--method", f"{path}:Mine", "--trials", "3"]
