"""The browser tab of a live view: tutee's panel on MuJoCo Studio's page, and who may reach that page's server."""

import asyncio
import contextlib
import queue
import re
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from http import HTTPStatus
from pathlib import Path
from typing import Any
from unittest import mock

import msgspec
from mujoco.studio.web import web_server
from websockets.asyncio.server import Server, ServerConnection, serve
from websockets.exceptions import ConnectionClosed
from websockets.http11 import Request, Response

PATH = "/tutee"
"""Of the panel's WebSocket."""
REPLACED = 4100
"""The code with which a tab's sockets are closed when a newer tab opens."""
LOOPBACK = re.compile(r"(localhost|127\.0\.0\.1|\[::1\])(:\d+)?", re.IGNORECASE)
POLL = 0.05
"""Seconds between looks at the panel."""
Handler = Callable[[ServerConnection], Awaitable[None]]
Responder = Callable[[ServerConnection, Request], Response | None]


class Panel(msgspec.Struct, frozen=True):
    """What a tab shows beside the scene.

    Attributes:
        lead, notes: the paragraphs above and below the bars.
        bars: each has a name, a length from -1 to 1, and a value.
        buttons: their labels, by the word that each one sends.
        farewell: the paragraphs that replace the page when the server goes, however that happens.
    """

    title: str
    lead: Sequence[str] = ()
    bars: Sequence[tuple[str, float, str]] = ()
    notes: Sequence[str] = ()
    buttons: Mapping[str, str] = {}
    farewell: Sequence[str] = ()


class Tab:
    """Assign to ``panel`` from any thread, and read the buttons' words from ``pressed``. The newest tab is the one."""

    def __init__(self, panel: Panel):
        self.panel, self.pressed = panel, queue.SimpleQueue[str]()
        self._sockets: set[ServerConnection] = set()
        self._sent: Panel | None = None

    @contextlib.contextmanager
    def served(self) -> Iterator[None]:
        """While this lasts, a server that Studio starts is this tab's. Studio has no hook for its requests."""
        with mock.patch.object(web_server, "serve", self._serve):
            yield

    def flush(self) -> None:
        """Give the latest panel a moment to reach the browser."""
        latest = time.monotonic() + 2
        while self._sockets and self._sent != self.panel and time.monotonic() < latest:
            time.sleep(POLL)

    async def _serve(self, studio: Handler, *, process_request: Responder, **options: Any) -> Server:
        def respond(socket: ServerConnection, request: Request) -> Response | None:
            if not _is_own(request):
                return socket.respond(HTTPStatus.FORBIDDEN, "Only tutee's own page, at localhost, may ask this.\n")
            path = request.path.partition("?")[0]
            response = None if path == PATH else process_request(socket, request)
            return _with_panel(response) if response and path in ("/", "/index.html") else response

        async def handle(socket: ServerConnection) -> None:
            is_panel = bool(socket.request and socket.request.path == PATH)
            # A page opens its panel's socket before Studio's, so all the others are an earlier page's.
            closing = asyncio.gather(*(one.close(REPLACED) for one in self._sockets if is_panel))
            self._sockets.add(socket)
            try:
                await (self._talk(socket) if is_panel else studio(socket))
            finally:
                self._sockets.discard(socket)
                closing.cancel()

        # Studio would wait for ever for a frozen tab to answer a close, and keep that tab in control.
        options["close_timeout"] = 1
        return await serve(handle, process_request=respond, **options)

    async def _talk(self, socket: ServerConnection) -> None:
        self._sent = None
        with contextlib.suppress(ConnectionClosed):
            while True:
                if (panel := self.panel) != self._sent:
                    await socket.send(msgspec.json.encode(panel).decode())
                    self._sent = panel
                with contextlib.suppress(TimeoutError):
                    if (word := await asyncio.wait_for(socket.recv(), POLL)) in panel.buttons:
                        self.pressed.put(str(word))


def _is_own(request: Request) -> bool:
    """A browser lets any site open a socket to this machine, but says which site asks, and which name it used."""
    hosts, origins = request.headers.get_all("Host"), request.headers.get_all("Origin")
    return len(hosts) == 1 and bool(LOOPBACK.fullmatch(hosts[0])) and origins in ([], [f"http://{hosts[0]}"])


def _with_panel(response: Response) -> Response:
    panel = Path(__file__).with_name("tab.html").read_bytes()
    response.body = bytes(response.body).replace(b"<body>", b"<body>" + panel, 1)
    del response.headers["Content-Length"]
    response.headers.update({"Content-Length": str(len(response.body)), "X-Frame-Options": "DENY"})
    return response
