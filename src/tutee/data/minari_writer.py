"""Episodes as the files of a Minari dataset."""

import io
import json
import re
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec

from tutee.data.datasets import METADATA, minari_root
from tutee.data.episodes import Demonstrations


def place(path: Path) -> tuple[Path, str]:
    """Where a dataset goes, and its id. In Minari's own folder the two must agree, or it can list no dataset at all."""
    whole, root = path.resolve(), minari_root().resolve()
    is_stored = whole.is_relative_to(root) and whole != root
    parts = [re.sub(r"[^\w-]", "_", part) for part in (whole.relative_to(root).parts if is_stored else [whole.name])]
    name = "/".join(parts) + ("" if re.fullmatch(r".+-v\d+", parts[-1]) else "-v0")
    return (root / name if is_stored and root / name != whole else path), name


def files(demos: Demonstrations, name: str, spec: EnvSpec | None, about: str) -> dict[str, bytes]:
    """The dataset's ``data`` folder. It is built in memory, since HDF5 crashes when a write to a disk fails."""
    import h5py
    import minari
    from minari.serialization import serialize_space

    seen, acted = demos.gymnasium_spaces or (demos.spaces.observations.space, demos.spaces.actions.space)

    def store(group: Any, key: str, values: Any, space: Any = None) -> None:
        if isinstance(values, Mapping):
            inner = group.create_group(key)
            for part in values:
                store(inner, part, values[part], None if space is None else space[part])
            return
        values = np.asarray(values, getattr(space, "dtype", None))
        # Rounding to float32 may have taken a value just past a limit that is finer.
        if isinstance(space, gymnasium.spaces.Box) and space.dtype == np.float64:
            inside = np.clip(values, space.low, space.high)
            values = np.where(np.isclose(values, inside, rtol=2e-7, atol=0), inside, values)
        group.create_dataset(key, data=values)

    content = io.BytesIO()
    with h5py.File(content, "w", track_order=True) as file:
        for index, (fields, episode) in enumerate(zip(demos.raw(), demos.episodes, strict=True)):
            group, steps = file.create_group(f"episode_{index}"), len(episode.actions)
            group.attrs.update({"id": index, "total_steps": steps})
            # Minari wants an info for each observation, and the same keys at every step.
            if episode.success is not None:
                fields["infos"] = {"is_success": (np.arange(steps + 1) == steps) & episode.success}
            for key, values in fields.items():
                store(group, key, values, {"observations": seen, "actions": acted}.get(key))
    metadata = {
        "dataset_id": name,
        "total_episodes": len(demos.episodes),
        "total_steps": demos.steps,
        "dataset_size": round(content.getbuffer().nbytes / 1e6, 1),
        "data_format": "hdf5",
        "jpeg_encoding": False,
        "observation_space": serialize_space(seen),
        "action_space": serialize_space(acted),
        "minari_version": minari.__version__,
        "algorithm_name": about,
        "control_period": demos.spaces.period,
    }
    try:
        metadata |= {"env_spec": spec.to_json()} if spec else {}
    except (TypeError, ValueError) as error:
        warnings.warn(f"The dataset will not say how to rebuild its environment: {error}", stacklevel=1)
    return {"main_data.hdf5": content.getvalue(), METADATA: json.dumps(metadata).encode()}
