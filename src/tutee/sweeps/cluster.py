"""Training a sweep's cells on Dask Distributed, with no shared disk."""

import contextlib
import hashlib
import logging
import os
import sys
import tempfile
import threading
from collections.abc import Iterable, Mapping
from concurrent.futures import CancelledError
from pathlib import Path, PurePath
from typing import Any, NamedTuple

import msgspec

from tutee import __version__
from tutee.api.planning import RunPlan
from tutee.api.resolving import Found
from tutee.errors import InputError, TuteeError, import_extra
from tutee.runs import storage
from tutee.runs.folder import LOCK, Folder
from tutee.sweeps.workers import Disconnected, Order, Workers, thread_limits, train_cell

CONNECTION_SECONDS = 4
LARGEST_PARCEL = 2**30
_WINDOW = 256
Files = Mapping[str, bytes]


class Parcel(NamedTuple):
    """The user's files, named by their paths here without the drive, so that they keep their places."""

    files: Files
    digest: str


class ClusterWorkers(Workers):
    """Sends each cell with the files that it reads, and brings its run back. Dask retries a dead worker's cell."""

    def __init__(self, scheduler: Any):
        self._distributed = distributed = import_extra("distributed", "cluster")
        self._owns_client = isinstance(scheduler, str)
        try:
            # TLS and the rest come from Dask's own configuration.
            self._client = (
                distributed.Client(scheduler, timeout=CONNECTION_SECONDS, set_as_default=False)
                if self._owns_client
                else scheduler
            )
        except (OSError, ValueError) as error:
            raise InputError(f"No Dask scheduler answers at {scheduler} ({error}). Check its address.") from None
        super().__init__(_WINDOW)
        # A client logs a traceback at each try to reach a lost scheduler, which the sweep reports in one line.
        self._log = logging.getLogger("distributed.client")
        self._log_level = self._log.level
        if self._owns_client:
            self._log.setLevel(logging.CRITICAL + 1)
        self._parcels: dict[int, Any] = {}
        self._sent: dict[str, Any] = {}
        self._running: set[Any] = set()
        self._lock, self._stopping = threading.Lock(), False

    def train(self, order: Order, plan: RunPlan, path: Path) -> str:
        try:
            return self._train(order, plan, path)
        except (CancelledError, OSError, RuntimeError, self._distributed.client.ClosedClientError) as error:
            if self._stopping:
                return "It was interrupted."
            if isinstance(error, TuteeError):
                raise
            raise Disconnected(
                "The Dask scheduler was lost, or dropped the work. Once it is back, the same command goes on from here."
            ) from None

    def _train(self, order: Order, plan: RunPlan, path: Path) -> str:
        with self._lock:
            if self._stopping:
                return "It was interrupted."
            if id(plan) not in self._parcels:
                # What is sent must be what the sweep began with.
                order.plan()
                parcel = _pack(plan)
                if parcel.digest not in self._sent:
                    # A task's result, unlike scattered data, is made again if its worker dies.
                    self._sent[parcel.digest] = self._client.submit(Parcel, *parcel, pure=False)
                self._parcels[id(plan)] = self._sent[parcel.digest]
            arguments = _portable(order, plan), self._parcels[id(plan)], _read(path), __version__
            future = self._client.submit(_train_remotely, *arguments, pure=False)
            self._running.add(future)
        try:
            error, files = future.result()
        except self._distributed.KilledWorker:
            return "Its workers kept dying; it may have run out of memory."
        except (CancelledError, self._distributed.comm.CommClosedError):
            raise
        except Exception as failure:
            return f"A worker could not run it; each needs tutee and the task's libraries. {failure!r}"
        finally:
            self._running.discard(future)
        _unpack_run(files, plan, path, order.settings["seed"])
        return str(error)

    def stop(self) -> None:
        with self._lock:
            self._stopping = True
        if self._client.status == "running":
            with contextlib.suppress(OSError):
                self._client.cancel([*self._running, *self._sent.values()])
        if self._owns_client:
            self._client.close()
            self._log.setLevel(self._log_level)


class _Sent(NamedTuple):
    """A path inside the parcel, and what followed it in the user's text."""

    name: str
    suffix: str = ""


def _inside(path: str | Path) -> str:
    return PurePath(*Path(os.path.abspath(path)).parts[1:]).as_posix()  # noqa: PTH100


def _is_file_setting(value: Any) -> bool:
    return isinstance(value, str) and Path(value).is_absolute() and Path(value).exists()


def _is_named_file(found: Found[Any]) -> bool:
    return found.name.rpartition(":")[0].endswith(".py")


def _portable(order: Order, plan: RunPlan) -> Order:
    def sent(value: Any) -> Any:
        if isinstance(value, tuple):
            return [sent(item) for item in value]
        return _Sent(_inside(value)) if _is_file_setting(value) else value

    def code(given: Any, found: Found[Any]) -> Any:
        suffix = ":" + found.name.rpartition(":")[2]
        return _Sent(_inside(found.code.files[0]), suffix) if _is_named_file(found) else given

    paths = {name: sent(value) for name, value in plan.paths().items() if value is not None}
    paths |= {name: code(order.settings.get(name), x) for name, x in plan.code().items() if name in order.settings}
    task, method = code(order.task, plan.task), code(order.method, plan.method)
    return Order(task, method, {**order.settings, **paths}, until=order.until)


def _pack(plan: RunPlan) -> Parcel:
    package = Path(__file__).resolve().parents[1]
    paths = [asset for asset in plan.task.value.assets() if not asset.resolve().is_relative_to(package)]
    for found in plan.code().values():
        paths += found.code.files if _is_named_file(found) else ()
    for value in plan.paths().values():
        paths += [Path(one) for one in (value if isinstance(value, tuple) else [value]) if _is_file_setting(one)]
    listed = {_inside(file): file for path in paths for file in ([path] if path.is_file() else _files(path))}
    if sum(file.stat().st_size for file in listed.values()) > LARGEST_PARCEL:
        raise InputError("The task's files come to more than 1 GiB, which is too much to send to workers.")
    files = {name: listed[name].read_bytes() for name in sorted(listed)}
    digest = hashlib.sha256()
    for name, content in files.items():
        digest.update(f"{name}:{len(content)}:".encode() + content)
    return Parcel(files, digest.hexdigest())


def _files(folder: Path) -> Iterable[Path]:
    return (path for path in folder.rglob("*") if path.is_file() and path.name != LOCK)


def _read(folder: Path) -> Files:
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in _files(folder)}


def _write(files: Files, folder: Path) -> None:
    for name, content in files.items():
        if not (folder / name).resolve().is_relative_to(folder.resolve()):
            raise InputError(f"The file {name!r} would land outside {folder}.")
        storage.write(folder / name, content)


def _unpack_run(files: Files, plan: RunPlan, path: Path, seed: int) -> None:
    """The record says that the run is done, so it comes last, and names the user's paths rather than the worker's."""
    if "run.json" not in files:
        return
    with tempfile.TemporaryDirectory() as scratch:
        _write({"run.json": files["run.json"]}, Path(scratch))
        record, planned = Folder(Path(scratch)).record(), plan.record()
    record.task, record.method, record.options = planned.task, planned.method, planned.options | {"seed": seed}
    Folder(path).write_record(msgspec.structs.replace(record, status="running"))
    _write({name: content for name, content in files.items() if name != "run.json"}, path)
    Folder(path).write_record(record)


_unpacked: dict[str, tempfile.TemporaryDirectory[str]] = {}
_one_at_a_time = threading.Lock()


def _train_remotely(order: Order, parcel: Parcel, begun: Files, version: str) -> tuple[str, Files]:
    """On a worker. A parcel is unpacked once, so that its task is imported and compiled once."""
    if version != __version__:
        return f"The worker has tutee {__version__}, not {version}. Install the same version everywhere.", {}
    with _one_at_a_time:
        if "jax" not in sys.modules:
            os.environ.update(thread_limits(int(order.settings["threads"])))
        if parcel.digest not in _unpacked:
            _unpacked[parcel.digest] = tempfile.TemporaryDirectory(prefix="tutee-")
            _write(parcel.files, Path(_unpacked[parcel.digest].name))
        root = Path(_unpacked[parcel.digest].name)

        def arrived(value: Any) -> Any:
            if isinstance(value, _Sent):
                return f"{root / value.name}{value.suffix}"
            return [arrived(item) for item in value] if isinstance(value, list) else value

        settings = {name: arrived(value) for name, value in order.settings.items()}
        order = order._replace(task=arrived(order.task), method=arrived(order.method), settings=settings)
    with tempfile.TemporaryDirectory(prefix="tutee-") as scratch:
        _write(begun, Path(scratch))
        return train_cell(order, Path(scratch)), _read(Path(scratch))
