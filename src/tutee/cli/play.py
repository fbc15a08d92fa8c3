"""``tutee play``."""

import sys
from collections.abc import Sequence
from pathlib import Path

from tutee.api.trying import prepared
from tutee.cli.opening import OWN_POLICY, add_policy_flag, open_run, show_page
from tutee.cli.parsing import Parser, take
from tutee.figures import Page
from tutee.runs.record import Options
from tutee.views.live import Viewer
from tutee.views.video import Video, moving_picture


def run(arguments: Sequence[str]) -> None:
    parser = Parser("play", "RUN [--video FILE] [task settings]")
    parser.add_argument("--video", metavar="FILE", help="write a new .gif, .webp or .mp4 file instead")
    parser.add_argument("--seed", metavar="N", help="which episodes (default: the run's seed)")
    add_policy_flag(parser)
    parser.add_settings("video", Video())
    parser.add_settings("browser", Viewer())
    opened, given = open_run(parser, arguments)
    viewer, video = Viewer(**take(given, Viewer)), Video(**take(given, Video))
    seed = Options(seed=given.pop("seed", opened.record.seed)).seed
    policy, file = given.pop(OWN_POLICY, None), given.pop("video", None)
    write, task = video.writer(Path(file)) if file else None, opened.task(**given)
    learned = prepared(task, policy, None, {})[1] if policy else opened.actor(task)
    if write:
        write(task.replay(learned, video.episodes, seed, video.width))
        print(f"Video: {Path(file)}")
        return
    if live := task.live(learned, seed):
        print("Playing until you press Finish on the page, or Ctrl-C here.", file=sys.stderr)
        viewer.show(live, f"Play {opened.record.task.name}")
        return
    from tutee.views.page import write_page

    picture = moving_picture("Replay", task.replay(learned, video.episodes, seed, video.width), whole=True)
    page = Page(opened.record.task.name, f"Episodes of seed {seed}.", {"What it does": [picture]})
    show_page(write_page(page, opened.path / "replay.html"), viewer.browser)
