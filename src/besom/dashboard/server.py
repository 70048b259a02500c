"""`besom report --serve`: the page, live and read-only, for this machine alone."""

from __future__ import annotations

import threading
import time
from hashlib import blake2b
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from besom.analysis.findings import SweepAnalysis
from besom.common.errors import BesomError, InputError
from besom.dashboard.page import content, page
from besom.store.folder import SweepFolder
from besom.store.lease import live_holder
from besom.store.reading import read_state

_LEAST_PAUSE_SECONDS = 1.0
_MOST_SHARE_OF_TIME = 0.2
_OWN_NAMES = ("localhost", "127.0.0.1")


class _Latest:
    def __init__(self, folder: SweepFolder) -> None:
        self._folder, self._lock = folder, threading.Lock()
        self._content, self._due, self.name = b"", 0.0, ""

    def content(self) -> bytes:
        with self._lock:
            if (began := time.monotonic()) >= self._due:
                study = SweepAnalysis(read_state(self._folder))
                self._content = content(study, self._folder.root, live_holder(self._folder.journal) is not None)
                now, self.name = time.monotonic(), study.definition.name
                self._due = now + max(_LEAST_PAUSE_SECONDS, (now - began) / _MOST_SHARE_OF_TIME)
            return self._content


def open_server(folder: SweepFolder, port: int) -> ThreadingHTTPServer:
    latest = _Latest(folder)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            # Another site can point its own name at this address. The port is free to differ, as through a tunnel.
            if self.headers.get("Host", "").partition(":")[0].lower() not in _OWN_NAMES:
                return self.send_error(HTTPStatus.FORBIDDEN)
            if self.path != "/":
                return self.send_error(HTTPStatus.NOT_FOUND)
            try:
                body = latest.content()
            except (BesomError, OSError) as error:
                return self.send_error(HTTPStatus.SERVICE_UNAVAILABLE, explain=str(error))
            version, shown = blake2b(body, digest_size=8).hexdigest(), self.headers.get("Besom-Version")
            if shown is None:
                body = page(latest.name, body, version)
            elif shown == version:
                body = b""
            self.send_response(HTTPStatus.OK)
            headers = {
                "Content-Type": "text/html; charset=utf-8",
                "Cache-Control": "no-store",
                "Besom-Version": version,
                "Content-Length": str(len(body)),
                "X-Frame-Options": "DENY",
            }
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)
            return None

        def log_message(self, format: str, *args: Any) -> None:
            pass

    try:
        return ThreadingHTTPServer(("127.0.0.1", port), Handler)
    except OSError as error:
        raise InputError(f"cannot listen on port {port} ({error.strerror}); choose another", "--port") from None
