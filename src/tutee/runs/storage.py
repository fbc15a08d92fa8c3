"""Files that are whole or absent: atomic writes, and reads that check what they get."""

import contextlib
import glob
import os
import shutil
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np
import safetensors
import safetensors.numpy

from tutee.arrays import Array
from tutee.errors import InputError, RunError

T = TypeVar("T")

FORMAT = 2
"""The version of everything in a run folder. ``migrations`` reads the earlier ones."""


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a temporary path to write, which then takes the place of ``path`` in one step."""
    temporary = path.with_name(f".{path.stem}.{os.getpid()}.partial{path.suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        temporary.replace(path)
    except OSError as error:
        raise RunError(f"Cannot write {path}: {error.strerror or error}. What was saved before is intact.") from error
    finally:
        with contextlib.suppress(OSError):
            temporary.unlink()


def require_vacant(path: Path) -> None:
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"{path} already exists, and is never overwritten. Choose a new or empty folder.")


@contextlib.contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Give a folder to fill, which then takes the place of ``path`` in one step."""
    require_vacant(path)
    partial = path.resolve().with_name(f".{path.resolve().name}.{os.getpid()}.partial")
    try:
        _clear_abandoned(path.resolve())
        partial.mkdir(parents=True)
        yield partial
        # An empty folder may be somebody's working directory, so it is kept.
        for made, place in (
            [(one, path / one.name) for one in partial.iterdir()] if path.exists() else [(partial, path)]
        ):
            made.rename(place)
    except OSError as error:
        raise RunError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _clear_abandoned(path: Path) -> None:
    """Remove the partial folders of ``path`` that killed processes left."""
    import psutil  # A robot that only runs a policy need not have it.

    for partial in path.parent.glob(f".{glob.escape(path.name)}.*.partial"):
        owner = partial.name.split(".")[-2]
        if owner.isdigit() and (int(owner) == os.getpid() or not psutil.pid_exists(int(owner))):
            shutil.rmtree(partial, ignore_errors=True)


def write(path: Path, content: bytes) -> None:
    with replacing(path) as temporary:
        temporary.write_bytes(content)


def write_new(path: Path, content: bytes) -> None:
    """Write a file that is the user's from then on. One that is there already must have this very content."""
    with reading(path):
        if path.exists() and (not path.is_file() or path.read_bytes() != content):
            raise InputError(f"{path} already exists, and is never overwritten. Choose another name, or delete it.")
    write(path, content)


def encode(value: Any) -> bytes:
    """JSON, with arrays as lists and non-finite numbers as null."""
    return msgspec.json.encode(value, enc_hook=lambda array: array.tolist())


def write_json(path: Path, value: Any, indent: int = -1) -> None:
    write(path, msgspec.json.format(encode(value), indent=indent) + b"\n")


@contextlib.contextmanager
def reading(path: Path, remedy: str = "train again") -> Iterator[None]:
    """Turn a failure to read or understand ``path`` into one clear line."""
    try:
        yield
    except InputError:
        raise
    except FileNotFoundError:
        raise InputError(f"{path} does not exist.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None
    except (msgspec.DecodeError, safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged ({error}). Restore it from a copy, or {remedy}.") from None


def read_json(path: Path, kind: type[T], remedy: str = "train again") -> T:
    with reading(path, remedy):
        return msgspec.json.decode(path.read_bytes(), type=kind)


def require_format(path: Path, found: Any) -> None:
    if not isinstance(found, int) or found < 1:
        raise InputError(f"{path} is damaged (it has no format number). Restore it from a copy, or train again.")
    if found > FORMAT:
        raise InputError(f"{path} has format {found}, but this tutee reads formats up to {FORMAT}. Upgrade tutee.")


def write_arrays(path: Path, arrays: Mapping[str, Any], description: Any) -> None:
    """Store named arrays with a JSON description, and a checksum over both."""
    # safetensors scrambles arrays that are not in C order.
    ordered = {name: np.asarray(values, order="C") for name, values in arrays.items()}
    text = encode(description).decode()
    # One entry, because safetensors writes several in an order that changes from run to run.
    header = encode({"format": FORMAT, "checksum": _checksum(ordered, text), "description": text}).decode()
    with replacing(path) as temporary:
        # safetensors makes a file that only its owner can read, so the usual permissions are noted first.
        temporary.touch()
        mode = temporary.stat().st_mode
        try:
            safetensors.numpy.save_file(ordered, temporary, {"tutee": header})
        except safetensors.SafetensorError as error:
            raise OSError(str(error).rpartition("error: ")[2]) from error
        temporary.chmod(mode)


def read_header(path: Path, remedy: str = "train again") -> tuple[int, Any]:
    """The format and the description of a file of arrays, unchecked."""
    with reading(path, remedy), safetensors.safe_open(path, "numpy") as stored:
        header = msgspec.json.decode(stored.metadata()["tutee"])
        return header["format"], msgspec.json.decode(header["description"])


def read_arrays(path: Path, remedy: str = "train again") -> tuple[dict[str, Array], Any]:
    """What :func:`write_arrays` stored. A damaged file is an error, never a partial result."""
    with reading(path, remedy), safetensors.safe_open(path, "numpy") as stored:
        header = msgspec.json.decode(stored.metadata()["tutee"])
        require_format(path, header["format"])
        arrays = {name: stored.get_tensor(name) for name in stored.keys()}  # noqa: SIM118
        if _checksum(arrays, header["description"]) != header["checksum"]:
            raise ValueError("its checksum is wrong")
        return arrays, msgspec.json.decode(header["description"])


def _checksum(arrays: Mapping[str, Array], text: str) -> int:
    total = zlib.crc32(text.encode())
    for name in sorted(arrays):
        values = arrays[name]
        total = zlib.crc32(f"{name} {values.dtype.name} {list(values.shape)}".encode(), total)
        total = zlib.crc32(values.reshape(-1).view(np.uint8).data, total)
    return total
