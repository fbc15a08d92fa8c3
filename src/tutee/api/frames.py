"""Camera frames as files: datasets of paired views, and a translator applied to a user's own pictures."""

import contextlib
import io
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from tutee.api.recording import find_source
from tutee.api.run import Run
from tutee.arrays import Array
from tutee.contracts import seed_stream
from tutee.data.performing import scripted
from tutee.errors import InputError
from tutee.policy.settings import require_resolution
from tutee.render.eye import Lens
from tutee.render.renderer import CHUNK
from tutee.runs import storage
from tutee.settings import Settings, setting
from tutee.sim.agents import as_agent
from tutee.sim.mujoco.cameras import Cameras, in_scenes, require_mujoco, wander

FARTHEST = 65_535
"""Millimetres; depth beyond this, as of the sky, is written as 0."""
ENVIRONMENTS, STRIDE, NOISE = 64, 4, 0.3
"""A dataset keeps one pose in every ``STRIDE`` steps of episodes with this much noise on their unit actions."""
SUFFIXES = (".png", ".jpg", ".jpeg")


class Pairing(Settings):
    """What pairs to draw."""

    frames: int = setting(1000, "how many pairs", low=1, high=10**6)
    resolution: int = setting(64, "pixels along each side; a multiple of 16", low=16, high=256)
    seed: int = setting(0, "which poses and scenes", low=0, high=2**32 - 1)

    def check(self) -> None:
        require_resolution(self.resolution)


def pairs(
    source: Any,
    *,
    out: str | os.PathLike[str],
    frames: int = Pairing.frames,
    resolution: int = Pairing.resolution,
    seed: int = Pairing.seed,
    task: Any = None,
    **settings: Any,
) -> Path:
    """Write paired views as PNG files in ``out/random``, ``out/canonical`` and ``out/depth`` (16-bit millimetres).

    Args:
        source: a run, whose policy moves the robot; or a task, which its demonstrator moves, or else noise.
        out: a new folder. It appears complete or not at all.
        task: the run's task again, if it was your own.
        settings: changes to the task's settings. ``scenery="unseen"`` gives a test set.
    """
    wanted = Pairing(frames=frames, resolution=resolution, seed=seed)
    found, run = find_source(source, task)
    chosen = require_mujoco(found.value.replace(settings))
    if chosen.scenery == "blank":
        raise InputError("Blank images make no pairs. Choose --scenery random or unseen.")
    scenery: Literal["random", "unseen"] = "unseen" if chosen.scenery == "unseen" else "random"
    # A camera policy moves the robot as it would in its own scenes.
    chosen = chosen.replace({"scenery": None})
    learned = run.learned(chosen) if run else None
    # Whatever else moves it needs no images.
    moving: Any = chosen.seen_through(getattr(learned, "lens", Lens(16, "blank")), ENVIRONMENTS)
    cameras = Cameras(moving.unwrapped, Lens(wanted.resolution))
    with storage.new_folder(Path(out)) as folder, contextlib.closing(moving):
        agent = as_agent(learned, moving.spaces, teacher=True) if run else scripted(chosen, moving)
        steps = max(-(-wanted.frames * STRIDE // ENVIRONMENTS), min(chosen.horizon, 100))
        poses = wander(moving, agent, steps, NOISE, seed_stream(wanted.seed, "pair poses")).pose
        rng = np.random.default_rng(seed_stream(wanted.seed, "pair scenes"))
        poses, scenes = rng.permutation(poses)[: wanted.frames], rng.choice(2**32, wanted.frames, replace=False)
        for name in ("random", "canonical", "depth"):
            (folder / name).mkdir()
        for start in range(0, wanted.frames, CHUNK):
            views = in_scenes(poses[start : start + CHUNK], scenes[start : start + CHUNK]), scenery
            seen, truth = cameras.frames(*views), cameras.frames(*views, canonical=True)
            for name, images in (
                ("random", seen.image),
                ("canonical", truth.image),
                ("depth", _millimetres(truth.depth)),
            ):
                for index, pixels in enumerate(images, start):
                    _save(pixels, folder / name / f"{index:06}.png")
        about = {"task": found.name, "settings": chosen.values() | {"scenery": scenery}} | wanted.values()
        storage.write_json(folder / "pairs.json", about | {"depth": "millimetres along each ray; 0 for none"}, indent=2)
    return Path(out)


def translate(
    run: str | os.PathLike[str],
    frames: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
    *,
    out: str | os.PathLike[str],
    fit: bool = False,
) -> list[Path]:
    """Write each frame's canonical image to ``out/canonical``, and its depth to ``out/depth``. Gives the images.

    Args:
        run: a run of the method ``rcan``.
        frames: PNG or JPEG files, or folders of them.
        out: a new folder. It appears complete or not at all.
        fit: whether a frame of another size is cropped to its central square and scaled, rather than refused.
    """
    if Run(run).folder.model().kind != "rcan":
        raise InputError(f"{os.fspath(run)} holds no translator. Train one with: tutee train TASK --method rcan")
    policy, named = Run(run).learned(), _by_name([frames] if isinstance(frames, str | os.PathLike) else frames)
    with storage.new_folder(Path(out)) as folder:
        (folder / "canonical").mkdir()
        (folder / "depth").mkdir()
        names = list(named)
        for start in range(0, len(names), CHUNK):
            some = names[start : start + CHUNK]
            images, depths = policy.translate([read_frame(named[name], policy.resolution, fit) for name in some])
            for name, image, depth in zip(some, images, _millimetres(depths), strict=True):
                _save(image, folder / "canonical" / name)
                _save(depth, folder / "depth" / name)
    return [Path(out, "canonical", name) for name in named]


def _by_name(sources: Sequence[str | os.PathLike[str]]) -> dict[str, Path]:
    """The frames' files, by the names that their results will have."""
    named: dict[str, Path] = {}
    taken: dict[str, Path] = {}
    for source in map(Path, sources):
        with storage.reading(source):
            inside = sorted(source.iterdir()) if source.is_dir() else None
        shown = [one for one in inside or () if one.suffix.lower() in SUFFIXES and not one.name.startswith(".")]
        if inside is not None and not shown:
            raise InputError(f"{source} holds no PNG or JPEG files.")
        for path in shown or [source]:
            # Some file systems ignore case.
            if (other := taken.setdefault(path.stem.casefold(), path)) != path:
                raise InputError(f"{other} and {path} would both be written as {path.stem}.png. Rename one.")
            named[f"{path.stem}.png"] = path
    if not named:
        raise InputError("Name at least one frame to translate.")
    return named


def read_frame(path: Path, resolution: int, fit: bool = False) -> Array:
    """A PNG or JPEG file as upright uint8 RGB, ``resolution`` pixels a side."""
    with storage.reading(path):
        content = path.read_bytes()
    try:
        image = ImageOps.exif_transpose(Image.open(io.BytesIO(content), formats=["PNG", "JPEG"]))
    except UnidentifiedImageError:
        raise InputError(f"{path} is not a PNG or JPEG image. Convert it to one.") from None
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"{path} cannot be decoded ({error}). Save it again.") from None
    if Image.getmodebase(image.mode) == "L":
        raise InputError(f"{path} is a grey or depth image. The translator needs colour.")
    if image.size != (resolution, resolution) and not fit:
        raise InputError(
            f"{path} is {image.width} × {image.height} pixels, but the translator takes {resolution} × {resolution}. "
            "Give --fit (in Python, fit=True) to crop it to its central square and scale it."
        )
    return np.asarray(ImageOps.fit(image.convert("RGB"), (resolution, resolution), Image.Resampling.BOX))


def _millimetres(depth: Array) -> Array:
    return np.where(1000 * depth > FARTHEST, 0, 1000 * depth).round().astype(np.uint16)


def _save(pixels: Array, path: Path) -> None:
    Image.fromarray(pixels).save(path, compress_level=1)
