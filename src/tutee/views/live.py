"""The live 3-D view: MuJoCo Studio, drawn by a browser on this machine."""

import contextlib
import os
import socket
import sys
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from tutee.contracts import Live
from tutee.errors import InputError
from tutee.settings import Settings, setting

if TYPE_CHECKING:
    from tutee.views.tab import Tab


class Viewer(Settings):
    port: int = setting(0, "the viewer's port on 127.0.0.1 (default: the first free one from 8080)", low=0, high=65535)
    browser: bool = setting(True, "open a browser tab, when run from a terminal")

    @contextlib.contextmanager
    def launch(self, tab: "Tab", *plugins: object) -> Iterator[Any]:
        """Serve the viewer, and give its handle. Studio's own panels start closed; its View menu opens them."""
        from mujoco.studio import app, launch_web, viewer_protocol

        try:
            socket.create_server(("127.0.0.1", self.port)).close()
        except OSError as error:
            # Studio would find this out on its own thread, and end in a traceback.
            raise InputError(
                f"Port {self.port} cannot be used ({os.strerror(error.errno or 0)}). Leave out --port."
            ) from None
        # Without private=True, Studio listens on every interface and accepts uploads from anyone.
        config = viewer_protocol.ViewerConfig(
            title="tutee",
            gfx="web",
            private=True,
            http_port=self.port,
            open_browser=self.browser and sys.stderr.isatty(),
        )
        bare = app.Config(show_options=False, show_inspector=False, show_status_bar=False, show_view_gizmo=False)
        with tab.served(), launch_web.launch(config, plugins=[app.App(bare), *plugins]) as handle:
            try:
                yield handle
            finally:
                tab.flush()

    def show(self, live: Live, title: str = "Play") -> None:
        """Play until the viewer is closed, obeying its pause button and its speed."""
        from mujoco.studio import messages, plugin, sim

        class Controls(plugin.SimPlugin):  # type: ignore[misc]
            paused, speed = False, 1.0

            @messages.handler()  # type: ignore[untyped-decorator]
            def on_change(self, event: messages.StepControlSnapshot) -> None:
                self.paused, self.speed = event.pause_state != sim.PauseState.UNPAUSED, event.speed / 100

        from tutee.views.driving import Driver
        from tutee.views.tab import Tab

        controls, driver = Controls(), Driver(live)
        tab = Tab(driver.panel(title, controls.paused, controls.speed))
        with self.launch(tab, controls, driver) as handle:
            ahead, before = 0.0, time.monotonic()
            while handle.is_running() and tab.pressed.empty():
                tab.panel = driver.panel(title, controls.paused, controls.speed)
                now = time.monotonic()
                ahead -= 0.0 if controls.paused else min(now - before, 0.1) * controls.speed
                while ahead < 0:
                    ahead += next(live.motion)
                handle.sync(live.model, live.data)
                before = now
                time.sleep(0.01)
