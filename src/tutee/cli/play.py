"""``tutee play``."""

import sys
from collections.abc import Sequence

from tutee.cli.opening import open_run, show_page
from tutee.cli.parsing import Parser, take
from tutee.figures import Page
from tutee.runs.record import Options
from tutee.views.live import Viewer
from tutee.views.video import Video, moving_picture


def run(arguments: Sequence[str]) -> None:
    parser = Parser("play", "RUN [--video FILE] [task settings]")
    parser.add_argument("--video", metavar="FILE", help="write a new .gif, .webp or .mp4 file instead")
    parser.add_argument("--seed", metavar="N", help="which episodes (default: the run's seed)")
    parser.add_settings("video", Video())
    parser.add_settings("browser", Viewer())
    opened, given = open_run(parser, arguments)
    viewer, video = Viewer(**take(given, Viewer)), Video(**take(given, Video))
    seed = Options(seed=given.pop("seed", opened.record.seed)).seed
    if "video" in given:
        print(f"Video: {opened.video(given.pop('video'), video.episodes, seed, video.width, **given)}")
        return
    task = opened.task(**given)
    learned = opened.learned(task)
    if live := task.live(learned, seed):
        print("Playing until you press Ctrl-C.", file=sys.stderr)
        viewer.show(live)
        return
    from tutee.views.page import write_page

    picture = moving_picture("Replay", task.replay(learned, video.episodes, seed, video.width), whole=True)
    page = Page(opened.record.task.name, f"Episodes of seed {seed}.", {"What it does": [picture]})
    show_page(write_page(page, opened.path / "replay.html"), viewer.browser)
