"""The entry point of besom's own processes: `warm` and `cold` templates, and a spawned `worker`."""

from __future__ import annotations

import faulthandler
import os
import signal
import socket
import sys
from functools import cache

from besom.runner import fork_server, worker
from besom.runner.channel import Channel, RunJob, Target
from besom.runner.descendants import die_with
from besom.runner.forking import Baseline
from besom.runner.loading import load_function
from besom.runner.signals import wrap_handlers
from besom.store import codec


def _inherited(descriptor: str) -> socket.socket:
    os.set_inheritable(int(descriptor), False)
    return socket.socket(fileno=int(descriptor))


def main(role: str, encoded_target: str, descriptor: str, parent: str, questions: str = "") -> None:
    die_with(int(parent))
    target = codec.Decoder(Target).decode(os.fsencode(encoded_target))
    sys.argv = [target.reference.rpartition(":")[0] or "besom"]  # a module that parses arguments finds none
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if role != "cold":
        wrap_handlers()
    for number in target.deaf_to:
        signal.signal(number, signal.SIG_IGN)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(line_buffering=True, errors="backslashreplace")  # type: ignore[union-attr]
    faulthandler.enable(2)  # so that a crash in native code leaves its Python stack in the log
    connection = _inherited(descriptor)
    if role == "worker":
        channel = Channel(connection)
        if not isinstance(first := channel.receive(), RunJob):
            return
        worker.serve(first.job, channel if target.reuse else None, cache(lambda: load_function(target)), Baseline())
    if role == "cold":
        fork_server.serve_cold(target, connection)
    fork_server.serve_warm(
        target, Channel(_inherited(questions)), connection, ["cold", encoded_target, descriptor, parent]
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
