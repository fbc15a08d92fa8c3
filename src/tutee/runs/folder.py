"""The files of a run."""

import contextlib
import itertools
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock
import msgspec
import numpy as np

from tutee.contracts import Evaluation, Model
from tutee.errors import InputError, RunError
from tutee.figures import Figure
from tutee.runs import storage
from tutee.runs.record import Record

Row = dict[str, float]
LOCK = ".lock"


@contextlib.contextmanager
def sole_writer(path: Path) -> Iterator[None]:
    """Refuse a second writer of a folder. The lock ends with its process, however that ends."""
    lock = filelock.FileLock(path / LOCK)
    try:
        path.mkdir(parents=True, exist_ok=True)
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"Another process is writing to {path}. Wait for it, or choose another folder.") from None
    except OSError as error:
        raise RunError(f"Cannot write to {path}: {error.strerror or error}.") from error
    try:
        yield
    finally:
        lock.release()


def is_unused(path: Path) -> bool:
    """Whether a folder is absent, or holds nothing but what a killed start left behind."""
    if not path.exists():
        return True
    return path.is_dir() and all(one.name == LOCK or ".partial." in one.name for one in path.iterdir())


def numbered(parent: Path, stem: str) -> Path:
    """Claim a new folder, ``stem-1`` or the next free number."""
    for count in itertools.count(1):
        try:
            (parent / f"{stem}-{count}").mkdir(parents=True)
        except FileExistsError:
            continue
        except OSError as error:
            raise RunError(f"Cannot write to {parent}: {error.strerror or error}.") from error
        return parent / f"{stem}-{count}"
    raise AssertionError


class Scores(msgspec.Struct):
    """Each metric's mean and interval, and which metrics are shares of episodes."""

    metrics: dict[str, dict[str, float | None]]
    shares: list[str]


@dataclass(frozen=True)
class Folder:
    """Reads and writes one run. Each file is replaced atomically."""

    path: Path

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> "Folder":
        if not Path(path, "run.json").is_file():
            raise InputError(f"{path} is not a run: it has no run.json. Give a folder that `tutee train` wrote.")
        return cls(Path(path))

    @property
    def checkpoint(self) -> Path:
        return self.path / "checkpoint.safetensors"

    @property
    def page(self) -> Path:
        return self.path / "report.html"

    def record(self) -> Record:
        path = self.path / "run.json"
        content = storage.read_json(path, dict[str, Any])
        storage.require_format(path, content.get("format"))
        with storage.reading(path):
            return msgspec.convert(content, Record)

    def write_record(self, record: Record) -> None:
        storage.write_json(self.path / "run.json", record, indent=2)

    def metrics(self) -> list[Row]:
        path = self.path / "metrics.jsonl"
        with storage.reading(path):
            return msgspec.json.Decoder(Row).decode_lines(path.read_bytes()) if path.exists() else []

    def write_metrics(self, rows: Sequence[Row]) -> None:
        # Counts are read back as floats; writing them whole keeps a resumed file equal to an unbroken one.
        whole = [{name: int(x) if float(x).is_integer() else float(x) for name, x in row.items()} for row in rows]
        storage.write(self.path / "metrics.jsonl", b"".join(storage.encode(row) + b"\n" for row in whole))

    def model(self) -> Model:
        path = self.path / "model.safetensors"
        if not path.exists():
            raise InputError(f"{self.path} has no model.safetensors. If it never saved, run: tutee resume {self.path}")
        arrays, header = storage.read_arrays(path)
        return Model(header["kind"], header["description"], arrays)

    def write_model(self, model: Model) -> None:
        header = {"kind": model.kind, "description": model.description}
        storage.write_arrays(self.path / "model.safetensors", model.arrays, header)

    def evaluation(self) -> Evaluation | None:
        path = self.path / "evaluation.json"
        if not path.exists():
            return None
        content = storage.read_json(path, dict[str, Any])
        with storage.reading(path):
            samples, details = ({name: _array(x) for name, x in content[key].items()} for key in ("samples", "details"))
            return Evaluation(content["episodes"], samples, details, content.get("note", ""))

    def scores(self) -> Scores:
        """The closing evaluation's means, read without its samples."""
        return storage.read_json(self.path / "evaluation.json", Scores)

    def write_evaluation(self, evaluation: Evaluation) -> None:
        shares = [name for name, values in evaluation.samples.items() if values.dtype == bool]
        arrays = {"shares": shares, "samples": dict(evaluation.samples), "details": dict(evaluation.details)}
        storage.write_json(self.path / "evaluation.json", evaluation.summary() | arrays)

    def figures(self) -> list[Figure] | None:
        """The task's figures, kept so that the report can be rewritten without the task's code."""
        path = self.path / "figures.json"
        return storage.read_json(path, list[Figure]) if path.exists() else None

    def write_figures(self, figures: Sequence[Figure]) -> None:
        storage.write_json(self.path / "figures.json", figures)


def _array(values: Any) -> Any:
    array = np.array(values)
    return np.array(values, float) if array.dtype == object else array
