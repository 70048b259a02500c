"""`besom report --serve`: the live page, for this machine alone.

Anyone on the machine may read the page. Actions and whole logs need the token of the printed link. The page sends it
in a header, which a browser lets no other site set, and never in a cookie, which a browser would add by itself.
"""

from __future__ import annotations

import secrets
import sys
import threading
import time
from collections.abc import Callable, Sequence
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Annotated, Any
from urllib.parse import parse_qsl

import msgspec
from msgspec import Meta, Struct

from besom.common.errors import BesomError, InputError
from besom.dashboard import logs
from besom.dashboard.actions import Action, Actor
from besom.dashboard.curves import CurveRequest, requested_curves
from besom.dashboard.live import LiveSweep
from besom.dashboard.page import page, plain_summary, to_json

_Count = Annotated[int, Meta(ge=0, le=2**53)]

_LOCAL_HOSTS = ("localhost", "127.0.0.1")
_MAX_BODY_BYTES = 1_000_000
_NEEDS_TOKEN = "this needs the link that `besom report --serve` printed, with its token"


class _CurvesQuery(Struct):
    sweep: _Count
    metric: str
    points: Annotated[int, Meta(ge=2, le=50_000)]
    trials: Annotated[list[CurveRequest], Meta(max_length=2000)]


class _LogQuery(Struct):
    sweep: _Count
    trial: str
    attempt: _Count | None = None  # without one, it asks for the latest log's last lines
    rank: _Count = 0
    start: _Count | None = None


class _Refusal(Exception):
    """A request that is answered with an error."""

    def __init__(self, status: HTTPStatus, message: str) -> None:
        super().__init__(message)
        self.status = status


class DashboardServer(ThreadingHTTPServer):
    """Serves the page of some sweeps on the loopback address.

    Args:
        sweeps: The sweeps.
        port: The port. 0 means any free one.
        act: Carries out the page's actions.

    Raises:
        InputError: If the port cannot be used.
    """

    request_queue_size = 64

    def __init__(self, sweeps: Sequence[LiveSweep], port: int, act: Actor) -> None:
        self.sweeps = sweeps
        self.act = act
        self.token = secrets.token_urlsafe(24)
        self.lock = threading.Lock()  # held while a sweep's state is read or changed
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except OSError as error:
            raise InputError(f"cannot listen on port {port} ({error.strerror}); choose another", "--port") from None

    @property
    def link(self) -> str:
        """The page's address, with the token."""
        return f"http://localhost:{self.server_port}/?token={self.token}"

    def changes(self, cursors: Sequence[str]) -> dict[str, Any]:
        """Return what is new in each sweep since its cursor; without cursors, everything."""
        if len(cursors) != len(self.sweeps):
            cursors = [""] * len(self.sweeps)
        for sweep in self.sweeps:
            sweep.refresh()
        updates = [sweep.changes(cursor) for sweep, cursor in zip(self.sweeps, cursors, strict=True)]
        return {"live": True, "now": time.time(), "sweeps": updates}

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Keep quiet about a page that was closed while it was being answered."""
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    """Answers one request."""

    server: DashboardServer
    timeout = 60

    def do_GET(self) -> None:
        """Send the page, its changes, or a log."""
        self._answer({"/": self._page, "/changes": self._changes, "/log": self._log}, HTTPStatus.NOT_FOUND)

    def do_POST(self) -> None:
        """Send curves, or carry out an action."""
        self._answer({"/curves": self._curves, "/action": self._action}, HTTPStatus.NOT_IMPLEMENTED)

    def log_message(self, format: str, *args: Any) -> None:
        """Keep requests out of the terminal."""

    def _answer(self, routes: dict[str, Callable[[dict[str, str]], Any]], otherwise: HTTPStatus) -> None:
        path, _, query = self.path.partition("?")
        status = HTTPStatus.OK
        try:
            self._check_sender()
            if path not in routes:
                raise _Refusal(otherwise, "there is nothing at this address")
            answer = routes[path](dict(parse_qsl(query)))
        except _Refusal as refusal:
            status = refusal.status
            answer = {"error": str(refusal)}
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            status = HTTPStatus.BAD_REQUEST
            answer = {"error": f"the request cannot be read ({error})"}
        except (BesomError, OSError) as error:
            status = HTTPStatus.SERVICE_UNAVAILABLE
            answer = {"error": str(error)}
        is_page = isinstance(answer, bytes)
        body = answer if is_page else to_json(answer)
        self.send_response(status)
        self.send_header("Content-Type", "text/html; charset=utf-8" if is_page else "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "no-store")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.send_header("X-Frame-Options", "DENY")
        self.end_headers()
        self.wfile.write(body)

    def _check_sender(self) -> None:
        # Another site can point its own name at this address. The port is free to differ, as through a tunnel.
        host = self.headers.get("Host", "").lower()
        if host.partition(":")[0] not in _LOCAL_HOSTS:
            raise _Refusal(HTTPStatus.FORBIDDEN, "this server answers only to the names localhost and 127.0.0.1")
        if self.headers.get("Origin", f"http://{host}").lower() != f"http://{host}":
            raise _Refusal(HTTPStatus.FORBIDDEN, "this server takes no requests from other sites")

    def _has_token(self) -> bool:
        given = self.headers.get("Authorization", "").encode(errors="replace")
        return secrets.compare_digest(given, f"Bearer {self.server.token}".encode())

    def _require_token(self) -> None:
        if not self._has_token():
            raise _Refusal(HTTPStatus.FORBIDDEN, _NEEDS_TOKEN)

    def _body(self) -> bytes:
        length = self.headers.get("Content-Length", "")
        if not (length.isdecimal() and len(length) < 10 and int(length) <= _MAX_BODY_BYTES):
            raise _Refusal(HTTPStatus.BAD_REQUEST, "the request has no length, or is too long")
        return self.rfile.read(int(length))

    def _sweep(self, index: int) -> LiveSweep:
        if index >= len(self.server.sweeps):
            raise _Refusal(HTTPStatus.NOT_FOUND, "there is no such sweep")
        return self.server.sweeps[index]

    def _page(self, query: dict[str, str]) -> bytes:
        sweeps = self.server.sweeps
        with self.server.lock:
            data = self.server.changes([])
            plain = plain_summary(sweeps[0].analysis)
        return page(", ".join(sweep.label for sweep in sweeps), data, plain=plain)

    def _changes(self, query: dict[str, str]) -> dict[str, Any]:
        with self.server.lock:
            return self.server.changes(query.get("since", "").split(",")) | {"trusted": self._has_token()}

    def _curves(self, query: dict[str, str]) -> dict[str, Any]:
        asked = msgspec.json.decode(self._body(), type=_CurvesQuery)
        with self.server.lock:
            trials = self._sweep(asked.sweep).analysis.state.trials
            return requested_curves(trials, asked.metric, asked.trials, asked.points)

    def _log(self, query: dict[str, str]) -> dict[str, Any]:
        asked = msgspec.convert(query, _LogQuery, strict=False)
        sweep = self._sweep(asked.sweep)
        root = sweep.folder.root
        trial = sweep.analysis.state.trials.get(asked.trial)
        if trial is None:
            raise _Refusal(HTTPStatus.NOT_FOUND, "there is no such trial")
        if asked.attempt is None:
            return {"part": logs.log_tail(root, trial), "ranks": 1}
        self._require_token()
        part = logs.log_part(root, trial, asked.attempt, asked.rank, asked.start)
        return {"part": part, "ranks": logs.count_ranks(root, trial, asked.attempt)}

    def _action(self, query: dict[str, str]) -> dict[str, Any]:
        body = self._body()
        self._require_token()
        action: Action = msgspec.json.decode(body, type=Action)
        sweep = self._sweep(action.sweep)
        try:
            reply = self.server.act(sweep.folder, action)
        except BesomError as error:  # a refusal is an answer, and no fault of the request
            return {"refusal": str(error)}
        sweep.expire()
        return {"lines": reply.lines}
