"""``tutee new corrections``."""

from pathlib import Path

from tutee.templates import Template, text_of


def template(path: Path) -> Template:
    return text_of("corrections.py.txt"), ["train", f"{path}:Handover"]
