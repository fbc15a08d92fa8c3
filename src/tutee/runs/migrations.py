"""Reading what format 1 stored. Each file has its own format number, and is rewritten only when its run goes on."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tutee.arrays import Array
from tutee.contracts import Model
from tutee.errors import InputError
from tutee.runs import storage
from tutee.runs.record import Record
from tutee.spaces import Observations, Part

Arrays = Mapping[str, Array]
_OPTIMISED = r"(weights|moments/mu|moments/nu)"
_COUNTS = [(r"position/(steps|episodes|diverged)", r"collector/counts/\1"), (r"position/.*", None)]
_CHECKPOINTS: dict[str, list[tuple[str, str | None]]] = {
    "ppo": [*_COUNTS, ("discounted", None), (r"observations/(.*)", r"observations/0/\1")],
    "ppo-camera": [
        *_COUNTS,
        ("discounted", None),
        (r"observations/(.*)", r"observations/1/\1"),
        (r"senses/(.*)", r"observations/0/\1"),
        (rf"actor/{_OPTIMISED}/network/levels/(.*)", r"actor/\1/layers/eyes/0/\2"),
        (rf"actor/{_OPTIMISED}/network/head/(.*)", r"actor/\1/layers/then/\2"),
    ],
    "bc": [],
    "sac": [*_COUNTS, ("replay/latest", None), (r"observations/(.*)", r"observations/0/\1")],
    "distill": [
        (r"(observation|environment/.*)", None),
        (r"lessons/(.*)", r"labels/\1"),
        (rf"learner/{_OPTIMISED}/0/levels/(.*)", r"learner/\1/eyes/0/\2"),
        (rf"learner/{_OPTIMISED}/0/head/(.*)", r"learner/\1/then/\2"),
    ],
}
"""By method, each changed name of an array with its new one. Running episodes are dropped, and begin again."""


def _renamed(arrays: Arrays, changes: list[tuple[str, str | None]]) -> dict[str, Array]:
    renamed = {}
    for name, values in arrays.items():
        match, new = next(((found, new) for old, new in changes if (found := re.fullmatch(old, name))), (None, name))
        if new is not None:
            renamed[match.expand(new) if match else name] = values
    return renamed


def settings(record: Record, model_file: Path) -> None:
    """Give a record the newer settings that keep its run as it was, where their defaults would change it."""
    if record.format > 1:
        return
    record.format = storage.FORMAT
    if (record.task.origin, record.task.name) == ("built-in", "logs"):
        record.task.settings.setdefault("discrete", False)
    if (record.method.origin, record.method.name) == ("built-in", "recurrent"):
        record.method.settings.setdefault("fallible", 0.0)
    if record.method.origin != "built-in" or record.method.name not in ("ppo", "sac", "bc"):
        return
    if record.method.name == "ppo":
        record.method.settings.setdefault("activation", "tanh")
    try:
        listed = storage.read_header(model_file)[1]["description"]["spaces"]["observations"]["parts"]
    except InputError:
        listed = []  # Whoever needs the model says what is wrong with it.
    parts = [Part.holding(tuple(one["path"]), one["shape"], np.uint8) for one in listed]
    # SAC's buffer holds no observations without their noise.
    is_noisy = record.method.name == "sac" and record.task.settings.get("randomize")
    if is_noisy or any(part.is_privileged for part in parts):
        record.method.settings["privileged"] = True
    if record.method.name == "sac" and any(part.path == ("desired_goal",) for part in parts):
        record.method.settings["hindsight"] = 0.0
    if any(part.image for part in parts):
        record.method.settings["channels"] = []


def model(path: Path, stored: Model) -> Model:
    """A model in today's form."""
    if storage.read_header(path)[0] > 1:
        return stored
    if stored.kind != "gate":
        return _policy(stored) if stored.kind in ("policy", "camera-policy", "rcan") else stored
    policies, arrays = {}, {name: values for name, values in stored.arrays.items() if "/" not in name}
    for name, description in stored.description["policies"].items():
        own = _policy(Model("policy", description, _renamed(stored.arrays, [(rf"{name}/(.*)", r"\1"), (".*", None)])))
        policies[name] = own.description
        arrays |= {f"{name}/{key}": values for key, values in own.arrays.items()}
    return Model("gate", {**stored.description, "policies": policies}, arrays)


def _policy(stored: Model) -> Model:
    old, arrays = stored.description, dict(stored.arrays)
    spaces = old["spaces"] | {"actions": _actions(old["spaces"]["actions"])}
    description = {"actor": {}, **old, "spaces": spaces, "history": 1, "resolution": 0}
    arrays |= _renamed(arrays, [(r"extra\.observations\.(.*)", r"extra.critic_observations.\1"), (".*", None)])

    def widths(prefix: str) -> list[int]:
        count = sum(name.startswith(f"{prefix}.") for name in arrays) // 2
        return [len(arrays[f"{prefix}.{index}.bias"]) for index in range(count)]

    if stored.kind == "policy":
        network = {"kind": "Dense", "hidden": widths("actor")[:-1], "activation": old["actor"]["activation"]}
        arrays = _renamed(arrays, [(r"extra\.critic(\d)\.(.*)", r"extra.critics.0.\1.\2")])
        return Model(stored.kind, description | {"network": network}, arrays)

    image, joints = spaces["observations"]["parts"]
    spaces["observations"], side = {"parts": [image | {"image": True}, joints]}, image["shape"][0]
    network = {"kind": "Keypoints", "images": [[1, side, side, 3]], "channels": widths("convolution")}
    network["keypoints"] = arrays["heat.0"].shape[1]
    network["then"] = {"kind": "Dense", "hidden": widths("head")[:-1], "activation": "relu"}
    root = "actor.then" if stored.kind == "rcan" else "actor"
    changes: list[tuple[str, str | None]] = [
        (r"convolution\.(\d+)\.(.*)", rf"{root}.eyes.0.\1.convolution.\2"),
        (r"heat\.(\d+)", rf"{root}.eyes.0.\1.heat"),
        (r"head\.(.*)", rf"{root}.then.\1"),
        (r"unet\..*", r"actor.\g<0>"),
        # They were the critic's.
        (r"extra\.observations\..*", None),
    ]
    network = {"kind": "Translated", "then": network} if stored.kind == "rcan" else network
    return Model(stored.kind, description | {"network": network, "resolution": side}, _renamed(arrays, changes))


def _actions(old: Mapping[str, Any]) -> dict[str, Any]:
    count, first = old["choices"], old["first"]
    limits = {"low": [first], "high": [first + count - 1]} if count else {"low": old["low"], "high": old["high"]}
    labels = {"names": old["names"], "units": old["units"]}
    return limits | labels | {"choices": [count] * len(limits["low"]), "parts": [{"path": [], "shape": old["shape"]}]}


def checkpoint(path: Path, arrays: Arrays, record: Record) -> dict[str, Array] | None:
    """A checkpoint's arrays under today's names, if those have changed. What they lack then starts afresh."""
    method = record.method.name
    if storage.read_header(path)[0] > 1 or record.method.origin != "built-in" or method not in _CHECKPOINTS:
        return None
    renamed = _renamed(arrays, _CHECKPOINTS[method])
    if method == "ppo":
        # The critic may have moments of its own now.
        renamed |= _renamed(renamed, [(r"observations/0/(.*)", r"observations/1/\1"), (".*", None)])
    if method == "distill":
        pose = renamed["labels/pose"]
        renamed["labels/pose"] = np.column_stack([pose[:, 1:], pose[:, 0], renamed["labels/scene"]])
        # The layer that guesses the state has become more outputs of the last.
        last = max(int(name.split("/")[3]) for name in renamed if name.startswith("learner/weights/then/"))
        for name, values in arrays.items():
            if found := re.fullmatch(rf"learner/{_OPTIMISED}/1/(weight|bias)", name):
                joined = found.expand(rf"learner/\1/then/{last}/\2")
                renamed[joined] = np.concatenate([renamed[joined], values], axis=-1)
    return renamed


def episodes(path: Path, arrays: Arrays, layout: Observations) -> dict[str, Array]:
    """A run's copy of its demonstrations, whose images were once among the vectors."""
    migrated = dict(arrays)
    for name, values in arrays.items() if storage.read_header(path)[0] == 1 else ():
        if name.endswith("/observations"):
            migrated[name], images, *_ = layout.split(values)
            index = name.partition("/")[0]
            migrated |= {f"{index}/image {place}": frames.astype(np.uint8) for place, frames in enumerate(images)}
    return migrated
