"""Video files, through PyAV."""

import zlib
from collections.abc import Iterable, Iterator
from fractions import Fraction
from pathlib import Path

import numpy as np

from tutee.arrays import Array
from tutee.data.dataset import reading
from tutee.data.frames import StoredFrames
from tutee.errors import InputError, import_extra


class Video:
    """The file ``path`` of the dataset in ``folder``. Opening it reads every packet, and decodes none."""

    def __init__(self, folder: Path, path: str):
        self._av, self._folder, self._path = import_extra("av", "lerobot"), folder, path
        with reading(str(folder), path, self._av.FFmpegError), self._av.open(folder / path) as file:
            stream = file.streams.video[0]
            whole = (one for one in file.demux(stream) if one.size and not one.is_corrupt)
            self._stamps, self._checksums = np.array(sorted((one.pts, zlib.crc32(one)) for one in whole)).T
            codec = stream.codec_context
            self._tick, self._frame = float(stream.time_base), (codec.height, codec.width, 3)

    def at(self, times: Array, period: float, episode: int) -> StoredFrames:
        """The frame that belongs to each of some ``times``, in seconds."""
        nearest = np.searchsorted(self._stamps, (times - period / 2) / self._tick).clip(max=len(self._stamps) - 1)
        for time in times[np.abs(self._stamps[nearest] * self._tick - times) > period / 2][:1]:
            raise InputError(
                f"In {self._folder}, {self._path} is cut short or has lost frames: it has none at {time:.3f} s, "
                f"which episode {episode} needs. Copy or record the dataset again."
            )
        return StoredFrames(self._read, self._stamps[nearest], self._checksums[nearest].astype(np.uint32), self._frame)

    def _read(self, stamps: Array) -> Iterator[Array]:
        av, folder = self._av, self._folder
        with reading(str(folder), self._path, av.FFmpegError), av.open(folder / self._path) as file:
            stream, frame = file.streams.video[0], None
            # Episodes are decoded side by side, which uses the cores better.
            stream.codec_context.thread_count, converter = 1, av.video.reformatter.VideoReformatter()
            for stamp in stamps.tolist():
                if frame is None or frame.pts > stamp:
                    file.seek(stamp, stream=stream)
                    decoded, frame = file.decode(stream), None
                if frame is None or frame.pts < stamp:
                    frame = next((one for one in decoded if one.pts >= stamp), None)
                if frame is None or frame.pts != stamp:
                    raise ValueError(f"its frame at {stamp * self._tick:.3f} s cannot be decoded")
                yield converter.reformat(frame, format="rgb24").to_ndarray()


def write_video(path: Path, frames: Iterable[Array], fps: Fraction) -> dict[str, object]:
    """Encode RGB frames, each (height, width, 3), and give the description that LeRobot keeps of a video."""
    av = import_extra("av", "lerobot")
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w") as file:
        # Small images of small objects need their colour at full resolution. Learners seek often, hence many keyframes.
        stream = file.add_stream("libx264", rate=fps, pix_fmt="yuv444p", options={"crf": "10", "g": "2"})
        codec = stream.codec_context
        for index, pixels in enumerate(frames):
            if not index:
                codec.height, codec.width, _ = pixels.shape
            file.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        file.mux(stream.encode())
        about = {"height": codec.height, "width": codec.width, "codec": "h264", "pix_fmt": codec.pix_fmt}
    return {f"video.{key}": value for key, value in (about | {"fps": float(fps), "channels": 3}).items()}
