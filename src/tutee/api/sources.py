"""The files that a run's settings name: their digests, and where they lie after a project has moved."""

import functools
import hashlib
import os
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from tutee.data.datasets import minari_root
from tutee.runs import storage
from tutee.settings import declared


def digest(sources: Iterable[object]) -> str:
    """Of the content of those that name a file, a folder, a run or a local Minari dataset; empty if none does."""
    parts = [_content(file, file.stat().st_mtime_ns, file.stat().st_size) for one in sources for file in _files(one)]
    return hashlib.sha256("".join(parts).encode()).hexdigest() if parts else ""


def _files(source: object) -> Iterator[Path]:
    if not isinstance(source, str | os.PathLike) or not os.fspath(source):
        return
    path = next((one for one in (Path(source), minari_root() / source) if os.path.exists(one)), None)  # noqa: PTH110
    if path is None:
        return
    # Of a run, only what it learned is read. Its page may be drawn again at any time.
    path = path / "model.safetensors" if (path / "run.json").exists() else path
    for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
        is_hidden = any(part.startswith((".", "__pycache__")) for part in file.relative_to(path).parts)
        if file.is_file() and not is_hidden:
            yield file


@functools.lru_cache(4096)
def _content(file: Path, modified: int, size: int) -> str:
    with storage.reading(file):
        # An archive records when it was written, so only its members count.
        if file.suffix.lower() == ".npz" and zipfile.is_zipfile(file):
            with zipfile.ZipFile(file) as archive:
                return str(sorted((one.filename, one.file_size, one.CRC) for one in archive.infolist()))
        with file.open("rb") as opened:
            return hashlib.file_digest(opened, "sha256").hexdigest()


def relocated(settings: Mapping[str, Any], run: Path, *owners: type) -> dict[str, Any]:
    """Stored settings, with each path that has gone looked for where it would be had it moved along with the run."""

    def found(value: Any) -> Any:
        if isinstance(value, list):
            return [found(item) for item in value]
        if not isinstance(value, str) or not Path(value).is_absolute() or Path(value).exists():
            return value
        parts = Path(value).parts
        places = (home.joinpath(*parts[cut:]) for cut in range(1, len(parts)) for home in run.resolve().parents)
        return next((str(place) for place in places if os.path.exists(place)), value)  # noqa: PTH110

    paths = {name for owner in owners for name, one in declared(owner).items() if one.path}
    return {name: found(value) if name in paths else value for name, value in settings.items()}
