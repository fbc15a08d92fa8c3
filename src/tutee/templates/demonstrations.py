"""The template of a task that is learned from demonstrations."""

from pathlib import Path

from tutee.templates import Template, text_of


def template(path: Path) -> Template:
    return text_of("demonstrations.py.txt"), ["train", f"{path}:Touch"]
