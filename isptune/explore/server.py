"""The page's server. It listens on loopback, and answers only its own page, which holds the token."""

import json
import secrets
import socket
from contextlib import nullcontext
from pathlib import Path
from threading import Lock

import cv2
import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from isptune.config.base import parse
from isptune.errors import IsptuneError
from isptune.explore.explorer import Explorer, edition
from isptune.explore.page import Asked, Question, page
from isptune.preview.looks import Steered

HOST = "127.0.0.1"
HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
ACTIONS = "open", "picture", "prepare", "state", "move", "steer", "measure", "isp", "render", "save"
UNHURRIED = "prepare", "measure", "render"
"""These can take seconds, and do not hold up the sliders."""


class Server(uvicorn.Server):
    """`run([server.socket])` serves the page at its `address`."""

    def __init__(self, folder: Path, job: Path | None = None, port: int = 0) -> None:
        self.explorer, self._token = Explorer(folder, job), secrets.token_urlsafe(24)
        self._steered: dict[str, Steered] = {}
        self._turn = Lock()
        try:
            self.socket = socket.create_server((HOST, port))
        except (OSError, OverflowError) as error:
            raise IsptuneError(f"--port {port}: {getattr(error, 'strerror', error)}") from None
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.address = f"http://{HOST}:{self.socket.getsockname()[1]}/?token={self._token}"
        routes = [Route(f"/{name}", self._admit, methods=["POST"]) for name in ACTIONS]
        application = Starlette(routes=[Route("/", self._admit), *routes])
        # Requests are not logged, since they hold the token.
        super().__init__(uvicorn.Config(application, headers=[*HEADERS.items()], log_level="warning"))

    async def _admit(self, request: Request) -> Response:
        """Checking the host's name stops a site whose own name is made to resolve to this machine."""
        host, origin = request.headers.get("Host", ""), request.headers.get("Origin")
        if host.split(":")[0] not in (HOST, "localhost") or origin not in (None, f"http://{host}"):
            return PlainTextResponse("Only the page itself may ask.", 403)
        if not secrets.compare_digest(request.query_params.get("token", "").encode(), self._token.encode()):
            return PlainTextResponse("Open the whole address that isptune explore printed.", 403)
        try:
            question = parse(Question, json.loads(await request.body() or "{}"), "the request")
        except (IsptuneError, ValueError, RecursionError) as error:
            return PlainTextResponse(str(error), 400)
        try:
            return await run_in_threadpool(self._answer, request, question)
        except (IsptuneError, OSError) as error:  # Such as an absent ISP, which the page explains.
            return JSONResponse({"refusal": str(error)})

    def _answer(self, request: Request, question: Question) -> Response:
        action = request.url.path[1:]
        with self._turn:
            if edition(self.explorer.folder) != self.explorer.edition:
                self.explorer, self._steered = Explorer(self.explorer.folder, self.explorer.job), {}
            if not action:
                return HTMLResponse(page(self.explorer))
            if request.headers.get("Edition", self.explorer.edition) != self.explorer.edition:
                return JSONResponse({"outdated": True})
            asked = Asked(self.explorer, question, self._steered)
        with nullcontext() if action in UNHURRIED else self._turn:
            answer = getattr(asked, action)()
        if action != "picture":
            return JSONResponse(answer)
        about, image = answer  # A PNG file would take longer than the picture itself.
        codes = cv2.addWeighted(image, 255, image, 0, 0, dtype=cv2.CV_8U)  # It rounds and clips in one pass.
        rgba = cv2.cvtColor(codes, cv2.COLOR_RGB2RGBA if codes.ndim == 3 else cv2.COLOR_GRAY2RGBA)
        return Response(
            rgba.reshape(-1).data, headers={"About": json.dumps(about | {"size": image.shape[:2]})}
        )
