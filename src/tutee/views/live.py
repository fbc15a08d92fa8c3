"""The live 3-D view: MuJoCo Studio, drawn by a browser on this machine."""

import contextlib
import sys
import time
from collections.abc import Iterator, Sequence
from typing import Any

from tutee.contracts import Live
from tutee.settings import Settings, setting


class Viewer(Settings):
    port: int = setting(0, "the viewer's port on 127.0.0.1 (default: the first free one from 8080)", low=0, high=65535)
    browser: bool = setting(True, "open a browser tab, when run from a terminal")

    @contextlib.contextmanager
    def launch(self, plugins: Sequence[Any] = ()) -> Iterator[Any]:
        """Serve the viewer, and give its handle."""
        from mujoco.studio import launch_web, viewer_protocol
        from mujoco.studio.app import App

        # Without private=True, Studio listens on every interface and accepts uploads from anyone.
        config = viewer_protocol.ViewerConfig(
            title="tutee",
            gfx="web",
            private=True,
            http_port=self.port,
            open_browser=self.browser and sys.stderr.isatty(),
        )
        with launch_web.launch(config, plugins=[App(), *plugins]) as handle:
            yield handle

    def show(self, live: Live) -> None:
        """Play in real time until the viewer is closed."""
        with self.launch() as handle:
            due = time.monotonic()
            for seconds in live.motion:
                handle.sync(live.model, live.data)
                if not handle.is_running():
                    return
                due = max(due + seconds, time.monotonic())
                time.sleep(max(due - time.monotonic(), 0.0))
