"""Replays as GIF, WebP or MP4, encoded a frame at a time."""

import contextlib
import io
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

from PIL import GifImagePlugin, Image
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from tutee.arrays import Array
from tutee.errors import InputError, import_extra
from tutee.figures import Picture, Replay
from tutee.runs import storage
from tutee.settings import Settings, setting

LONGEST_IN_A_PAGE = 150
"""Frames."""


class Video(Settings):
    episodes: int = setting(3, "episodes in the video", low=1, high=1000)
    width: int = setting(640, "width of the video, in pixels", low=32, high=3840)

    def writer(self, path: Path) -> Callable[[Replay], None]:
        """Check the file's name now, and give the function that writes a replay to it."""
        encode = {".gif": _gif, ".webp": _webp, ".mp4": _mp4}.get(path.suffix.lower())
        if encode is None:
            raise InputError(f"A video's name must end in .gif, .webp or .mp4, unlike {path}.")
        if path.exists():
            raise InputError(f"{path} already exists, and is never overwritten. Choose another name.")
        if encode is _mp4:
            import_extra("imageio_ffmpeg", "mp4")

        def write(replay: Replay) -> None:
            with storage.replacing(path) as temporary, _drawing(replay, replay.frames) as watched:
                encode(watched, temporary)

        return write


def moving_picture(title: str, replay: Replay, caption: str = "", whole: bool = False) -> Picture:
    """A replay for a page: its start, or the whole."""
    frames = replay.frames if whole else min(replay.frames, LONGEST_IN_A_PAGE)
    if frames < replay.frames:
        caption += f" Cut after {LONGEST_IN_A_PAGE * replay.period:.0f} s; `tutee play --video` gives it all."
    encoded = io.BytesIO()
    with _drawing(replay, frames) as watched:
        _webp(watched, encoded)
    return Picture(title, encoded.getvalue(), "webp", caption.strip())


@contextlib.contextmanager
def _drawing(replay: Replay, frames: int) -> Iterator[Replay]:
    """Its first frames. On a terminal, a bar appears once they have taken two seconds."""
    with threadpool_limits(1, "blas"), tqdm(total=frames, desc="Drawing", delay=2, leave=False, disable=None) as bar:

        def draw(frame: int) -> Array:
            bar.update()
            return replay.draw(frame)

        yield Replay(frames, replay.period, draw)


class _LaterFrames:
    """A replay after its first frame, as an animation that draws each frame when Pillow seeks it.

    A list of frames would all be held at once.
    """

    def __init__(self, replay: Replay):
        self._draw, self.n_frames = replay.draw, replay.frames - 1

    def seek(self, frame: int) -> None:
        self._frame = Image.fromarray(self._draw(frame + 1))

    def __getattr__(self, name: str) -> object:
        return getattr(vars(self).get("_frame"), name)


def _webp(replay: Replay, target: Path | IO[bytes]) -> None:
    options = {"duration": round(1000 * replay.period), "quality": 88, "method": 0}
    Image.fromarray(replay.draw(0)).save(target, "webp", save_all=True, append_images=[_LaterFrames(replay)], **options)


def _gif(replay: Replay, path: Path) -> None:
    with path.open("wb") as file:
        for index in range(replay.frames):
            frame = Image.fromarray(replay.draw(index)).quantize(256, Image.Quantize.MAXCOVERAGE)
            if index == 0:
                file.writelines(GifImagePlugin.getheader(frame, info={"loop": 0})[0])
            # GIF counts hundredths of a second; rounding the running total keeps the speed true.
            duration = 10 * (round(100 * replay.period * (index + 1)) - round(100 * replay.period * index))
            file.writelines(GifImagePlugin.getdata(frame, duration=duration, include_color_table=True))
        file.write(b";")


def _mp4(replay: Replay, path: Path) -> None:
    # imageio-ffmpeg's own writer ignores ffmpeg's exit status, and forks, which is unsafe beside JAX's threads.
    first = replay.draw(0)
    given = f"-f rawvideo -pix_fmt rgb24 -s {first.shape[1]}x{first.shape[0]} -r {1 / replay.period} -i -"
    wanted = "-vf crop=trunc(iw/2)*2:trunc(ih/2)*2 -vcodec libx264 -pix_fmt yuv420p -loglevel error -y"
    program = import_extra("imageio_ffmpeg", "mp4").get_ffmpeg_exe()
    words = [program, *given.split(), *wanted.split(), str(path.absolute())]
    with subprocess.Popen(words, stdin=subprocess.PIPE) as ffmpeg:
        assert ffmpeg.stdin
        for index in range(replay.frames):
            ffmpeg.stdin.write((replay.draw(index) if index else first).tobytes())
    if ffmpeg.returncode:
        raise OSError("ffmpeg did not finish it")
