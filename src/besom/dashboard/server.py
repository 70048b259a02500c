"""`besom report --serve`: the page, live and read-only, for this machine alone."""

from __future__ import annotations

import threading
import time
from functools import partial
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

_MIN_PAUSE_SECONDS = 1.0
_MAX_TIME_SHARE = 0.2
_LOCAL_HOSTS = ("localhost", "127.0.0.1")


class _ContentCache:
    """The page's content, which is made again only so often that this takes a small share of the time."""

    def __init__(self, folder: SweepFolder) -> None:
        self.sweep_name = ""
        self._folder = folder
        self._lock = threading.Lock()
        self._content = b""
        self._expires = 0.0

    def content(self) -> bytes:
        """Return the content, reading the sweep's folder again if that is due."""
        with self._lock:
            start = time.monotonic()
            if start >= self._expires:
                analysis = SweepAnalysis(read_state(self._folder))
                running = live_holder(self._folder.journal) is not None
                self._content = content(analysis, self._folder.root, running)
                self.sweep_name = analysis.definition.name
                now = time.monotonic()
                self._expires = now + max(_MIN_PAUSE_SECONDS, (now - start) / _MAX_TIME_SHARE)
            return self._content


class _PageHandler(BaseHTTPRequestHandler):
    """Answers one request for the page."""

    def __init__(self, cache: _ContentCache, *args: Any) -> None:
        self._cache = cache  # first, since the base class handles the request as it is made
        super().__init__(*args)

    def do_GET(self) -> None:
        """Send the whole page; or to a page that names its version, the content if that has changed."""
        # Another site can point its own name at this address. The port is free to differ, as through a tunnel.
        host = self.headers.get("Host", "").partition(":")[0].lower()
        if host not in _LOCAL_HOSTS:
            self.send_error(HTTPStatus.FORBIDDEN)
            return
        if self.path != "/":
            self.send_error(HTTPStatus.NOT_FOUND)
            return
        try:
            body = self._cache.content()
        except (BesomError, OSError) as error:
            self.send_error(HTTPStatus.SERVICE_UNAVAILABLE, explain=str(error))
            return
        version = blake2b(body, digest_size=8).hexdigest()
        shown_version = self.headers.get("Besom-Version")
        if shown_version is None:
            body = page(self._cache.sweep_name, body, version)
        elif shown_version == version:
            body = b""
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", "text/html; charset=utf-8")
        self.send_header("Cache-Control", "no-store")
        self.send_header("Besom-Version", version)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("X-Frame-Options", "DENY")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """Keep requests out of the terminal."""


def open_server(folder: SweepFolder, port: int) -> ThreadingHTTPServer:
    """Return a server of a sweep's page that listens on the loopback address. Port 0 means any free one.

    Raises:
        InputError: If the port cannot be used.
    """
    handler = partial(_PageHandler, _ContentCache(folder))
    try:
        return ThreadingHTTPServer(("127.0.0.1", port), handler)
    except OSError as error:
        raise InputError(f"cannot listen on port {port} ({error.strerror}); choose another", "--port") from None
