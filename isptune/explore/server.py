"""The page's server. It listens on loopback, and answers only its own page, which holds the token."""

import json
import secrets
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Annotated, Any
from urllib.parse import parse_qs, urlsplit

from pydantic import Field

from isptune.config.base import Section, parse
from isptune.errors import IsptuneError, unknown
from isptune.explore import sliders
from isptune.explore.explorer import Explorer
from isptune.explore.page import page
from isptune.io.images import encode_values
from isptune.preview.looks import LOOKS

HOST = "127.0.0.1"
MOST_BYTES = 8_000_000
HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
Answer = tuple[str, bytes]
"""A content type and the content."""


class Question(Section):
    """All that the page can send."""

    values: dict[str, Any] = {}
    """Of parameters. The others are at their best."""
    start: dict[str, Any] = {}
    """The values from which the `looks` were asked for."""
    sheet: int = Field(0, ge=0)
    axis: int = Field(0, ge=0)
    position: float = Field(0, ge=0, le=1)
    looks: dict[str, Annotated[float, Field(ge=-3, le=3)]] = {}


def _json(value: Any) -> Answer:
    return "application/json", json.dumps(value).encode()


def _picture(explorer: Explorer, question: Question) -> Answer:
    """A line of JSON on how far to trust the picture, then its RGB bytes: a PNG file would take longer."""
    params, frame = explorer.setting(question.values), question.sheet - len(explorer.sheets)
    if frame < 0:
        prediction, codes = explorer.picture(params, question.sheet)
        about = {"rendered": prediction.rendered, "sure": prediction.sure, "error": min(prediction.error, 1)}
        content = codes.tobytes()
    else:
        real = explorer.frames[frame].picture(params)
        about = {"rendered": real is not None, "sure": True, "error": 1}
        content = b"" if real is None else real.tobytes()
    return "application/octet-stream", b"%s\n%s" % (json.dumps(about).encode(), content)


def _move(explorer: Explorer, question: Question) -> Answer:
    params = sliders.moved(
        explorer.space, explorer.setting(question.values), question.axis, question.position
    )
    return _json(explorer.state(params))


ACTIONS: dict[str, Callable[[Explorer, Question], Answer]] = {
    "/picture": _picture,
    "/move": _move,
    "/state": lambda e, q: _json(e.state(e.setting(q.values))),
    "/steer": lambda e, q: _json(e.steer(e.setting(q.values), q.looks)),
    "/measure": lambda e, q: _json(e.measure(e.setting(q.values))),
    "/isp": lambda e, _: _json(e.check_isp()),
    "/render": lambda e, q: _json(e.render(e.setting(q.values), e.setting(q.start), q.looks, q.sheet)),
    "/save": lambda e, q: _json(e.save(e.setting(q.values))),
}


class Server(ThreadingHTTPServer):
    def __init__(self, explorer: Explorer, port: int = 0) -> None:
        try:
            super().__init__((HOST, port), _Handler)
        except (OSError, OverflowError) as error:
            raise IsptuneError(f"--port {port}: {getattr(error, 'strerror', error)}") from None
        self.explorer, self.token = explorer, secrets.token_urlsafe(24)
        self.address = f"http://{HOST}:{self.server_port}/?token={self.token}"


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Server

    def handle(self) -> None:
        with suppress(ConnectionError):  # The page was closed.
            super().handle()

    def log_message(self, format: str, *args: Any) -> None:
        """Requests are not logged: they hold the token."""

    def _send(self, status: HTTPStatus, answer: Answer) -> None:
        self.close_connection |= status != HTTPStatus.OK
        self.send_response(status)
        own = {"Content-Type": answer[0], "Content-Length": str(len(answer[1]))}
        for name, text in (
            HEADERS | own | ({"Connection": "close"} if self.close_connection else {})
        ).items():
            self.send_header(name, text)
        self.end_headers()
        self.wfile.write(answer[1])

    def _refuse(self, status: HTTPStatus, cause: str) -> None:
        self._send(status, ("text/plain; charset=utf-8", cause.encode()))

    def _admitted(self) -> bool:
        """Checking the host's name stops a site whose own name is made to resolve to this machine."""
        host = self.headers.get("Host", "")
        token = parse_qs(urlsplit(self.path).query).get("token", [""])[0]
        if host.split(":")[0] not in (HOST, "localhost") or self.headers["Origin"] not in (
            None,
            f"http://{host}",
        ):
            self._refuse(HTTPStatus.FORBIDDEN, "Only the page itself may ask.")
        elif not secrets.compare_digest(token.encode(), self.server.token.encode()):
            self._refuse(HTTPStatus.FORBIDDEN, "Open the whole address that isptune explore printed.")
        else:
            return True
        return False

    def do_GET(self) -> None:
        if not self._admitted():
            return
        explorer, path = self.server.explorer, urlsplit(self.path).path
        pictures = {
            f"/{number}/{layer}.png": (sheet, images)
            for number, sheet in enumerate(explorer.sheets)
            for layer, images in explorer.layers.items()
        }
        files = {
            f"/{number}/{layer}.png": file
            for number, frame in enumerate(explorer.frames, len(explorer.sheets))
            for layer, file in frame.files.items()
        }
        if path == "/":
            self._send(
                HTTPStatus.OK, ("text/html; charset=utf-8", page(explorer, self.server.token).encode())
            )
        elif path in pictures:
            sheet, images = pictures[path]
            self._send(HTTPStatus.OK, ("image/png", encode_values(sheet.drawn(sheet.cut(images)), ".png")))
        elif path in files:
            self._send(HTTPStatus.OK, ("image/png", files[path].read_bytes()))
        else:
            self._refuse(HTTPStatus.NOT_FOUND, "No such page.")

    def _question(self) -> Question:
        explorer, length = self.server.explorer, self.headers.get("Content-Length", "")
        if not length.isdecimal() or int(length) > MOST_BYTES:
            raise IsptuneError(f"a request must state its length, of at most {MOST_BYTES} bytes")
        try:
            content = json.loads(self.rfile.read(int(length)))
        except (ValueError, RecursionError):
            raise IsptuneError("the request is not JSON") from None
        question = parse(Question, content, "the request")
        shots = len(explorer.sheets) + len(explorer.frames)
        if question.sheet >= shots or question.axis >= len(explorer.space.free):
            raise IsptuneError("the run has no such sheet or slider")
        if names := question.looks.keys() - LOOKS.keys():
            raise IsptuneError(unknown("look", min(names), LOOKS))
        return question

    def do_POST(self) -> None:
        if not self._admitted():
            return
        if (action := ACTIONS.get(urlsplit(self.path).path)) is None:
            return self._refuse(HTTPStatus.NOT_FOUND, "No such action.")
        try:
            question = self._question()
        except IsptuneError as error:
            return self._refuse(HTTPStatus.BAD_REQUEST, str(error))
        try:
            answer = action(self.server.explorer, question)
        except (IsptuneError, OSError) as error:  # Such as an absent ISP, which the page explains.
            answer = _json({"refusal": str(error)})
        self._send(HTTPStatus.OK, answer)
