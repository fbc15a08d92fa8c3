"""``tutee new foresight``."""

from pathlib import Path

from tutee.templates import Template, text_of


def template(path: Path) -> Template:
    return text_of("foresight_boat.py.txt"), ["train", f"{path}:Boat"]
