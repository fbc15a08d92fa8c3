"""The files of a run."""

import contextlib
import itertools
import os
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock
import msgspec
import numpy as np

from tutee.contracts import Evaluation, Model
from tutee.errors import InputError, RunError
from tutee.figures import Figure, Verdict
from tutee.runs import migrations, storage
from tutee.runs.legend import LEGEND
from tutee.runs.record import Options, Record

Row = dict[str, float]
LOCK, MANIFEST = ".lock", "sweep.json"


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


def require_unused(path: Path, *markers: str) -> None:
    """Refuse a folder that holds files, unless one of the ``markers`` shows them to be of the work in hand."""
    if not is_unused(path) and not any((path / name).exists() for name in markers):
        raise InputError(f"{path} already holds other files. Choose a new or empty folder.")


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
    """Each metric's mean and interval, which metrics are shares of episodes, and any broken promise."""

    metrics: dict[str, dict[str, float | None]]
    shares: list[str]
    failure: str = ""


class _Outcomes(msgspec.Struct):
    episodes: int
    samples: dict[str, list[bool | int | float | None]]
    details: dict[str, Any]
    note: str = ""
    failure: str = ""
    verdict: Verdict | None = None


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
    def model_file(self) -> Path:
        return self.path / "model.safetensors"

    @property
    def evaluation_file(self) -> Path:
        return self.path / "evaluation.json"

    @property
    def page(self) -> Path:
        return self.path / "report.html"

    @property
    def best(self) -> "Folder":
        """Where the best model of the evaluations during training is kept."""
        return Folder(self.path / "best")

    @property
    def remedy(self) -> str:
        """For a damaged file that can be made again."""
        return f"delete it and run: tutee resume {self.path}"

    def is_finished(self) -> bool:
        """Whether resuming would have nothing to do, not even a deleted file to make again."""
        return self.record().status == "done" and self.model_file.exists() and self.evaluation_file.exists()

    def is_in_sweep(self) -> bool:
        return self.path.resolve().name.startswith("seed-") and (self.path.resolve().parent.parent / MANIFEST).exists()

    def clear_partial_files(self) -> None:
        """Remove what a killed save left, which may be as large as a checkpoint. Only the writer may call this."""
        ours = [f".{stem}.*.partial.*" for stem in ("run", "legend", "metrics", "checkpoint", "model", "evaluation")]
        for pattern in [*ours, ".tmp??????"]:  # The last is safetensors' own.
            for path in list(self.path.glob(pattern)):
                path.unlink(missing_ok=True)

    def forget(self) -> None:
        """Remove what a run writes before its first checkpoint."""
        for name in ("inputs", "tensorboard", "best"):
            shutil.rmtree(self.path / name, ignore_errors=True)
        for name in ("run.json", LEGEND, "metrics.jsonl"):
            (self.path / name).unlink(missing_ok=True)

    def forget_evaluation(self) -> None:
        """Remove what describes a model that is about to be replaced."""
        for name in ("evaluation.json", "figures.json"):
            (self.path / name).unlink(missing_ok=True)

    def record(self) -> Record:
        path = self.path / "run.json"
        content = storage.read_json(path, dict[str, Any])
        storage.require_format(path, content.get("format"))
        with storage.reading(path):
            record = msgspec.convert(content, Record)
            try:
                # An option that is newer than the run takes its default.
                record.options = Options().replace(record.options).values() | record.options
            except InputError as error:
                raise ValueError(error) from None
            migrations.settings(record, self.model_file)
        return record

    def write_record(self, record: Record) -> None:
        storage.write_json(self.path / "run.json", record, indent=2)

    def metrics(self) -> list[Row]:
        path = self.path / "metrics.jsonl"
        with storage.reading(path, "delete it, which loses only the learning curves"):
            rows = msgspec.json.Decoder(Row).decode_lines(path.read_bytes()) if path.exists() else []
            if not all("step" in row for row in rows):
                raise ValueError("a row has no step")
        return rows

    def write_metrics(self, rows: Sequence[Row]) -> None:
        # Counts are read back as floats; writing them whole keeps a resumed file equal to an unbroken one.
        whole = [{name: int(x) if float(x).is_integer() else float(x) for name, x in row.items()} for row in rows]
        storage.write(self.path / "metrics.jsonl", b"".join(storage.encode(row) + b"\n" for row in whole))

    def model(self) -> Model:
        if not self.model_file.exists():
            raise InputError(f"{self.path} has no model.safetensors. To make it, run: tutee resume {self.path}")
        arrays, header = storage.read_arrays(self.model_file, self.remedy)
        with storage.reading(self.model_file, self.remedy):
            return migrations.model(self.model_file, Model(header["kind"], header["description"], arrays))

    def write_model(self, model: Model) -> None:
        header = {"kind": model.kind, "description": model.description}
        storage.write_arrays(self.model_file, model.arrays, header)

    def evaluation(self) -> Evaluation | None:
        if not self.evaluation_file.exists():
            return None
        stored = storage.read_json(self.evaluation_file, _Outcomes, self.remedy)
        with storage.reading(self.evaluation_file, self.remedy):
            samples, details = _arrays(stored.samples), _arrays(stored.details)
        return Evaluation(stored.episodes, samples, details, stored.note, stored.failure, stored.verdict)

    def scores(self) -> Scores:
        """The closing evaluation's means, read without its samples."""
        return storage.read_json(self.evaluation_file, Scores, self.remedy)

    def write_evaluation(self, evaluation: Evaluation) -> None:
        shares = [name for name, values in evaluation.samples.items() if values.dtype == bool]
        arrays = {"shares": shares, "samples": dict(evaluation.samples), "details": dict(evaluation.details)}
        # Any figures that were kept show an earlier evaluation.
        (self.path / "figures.json").unlink(missing_ok=True)
        storage.write_json(self.evaluation_file, evaluation.summary() | arrays)

    def figures(self) -> list[Figure] | None:
        """The task's figures, kept so that the report can be rewritten without the task's code."""
        path = self.path / "figures.json"
        return storage.read_json(path, list[Figure], "delete it to have it drawn again") if path.exists() else None

    def write_figures(self, figures: Sequence[Figure]) -> None:
        storage.write_json(self.path / "figures.json", figures)


def _arrays(lists: dict[str, Any]) -> dict[str, Any]:
    """JSON's null, which makes an array of objects, was NaN."""
    arrays = {name: np.array(values) for name, values in lists.items()}
    return {name: array.astype(float) if array.dtype == object else array for name, array in arrays.items()}
