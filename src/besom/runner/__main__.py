"""The entry point of besom's own processes: `warm` and `cold` fork servers, and a spawned `worker`.

Running trials start this module by name, so its name and its arguments must stay.
"""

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


def _inherited_socket(descriptor: str) -> socket.socket:
    os.set_inheritable(int(descriptor), False)
    return socket.socket(fileno=int(descriptor))


def main(role: str, encoded_target: str, descriptor: str, parent: str, questions: str = "") -> None:
    """Run this process in one of its three roles.

    Args:
        role: `warm` for a fork server that imports the function, `cold` for one that does not, or `worker`.
        encoded_target: The `Target`, as JSON.
        descriptor: The socket on which a fork server gets requests for supervisors, or a worker gets its jobs.
        parent: The pid of the process that this one must not outlive.
        questions: For a warm fork server, the socket on which it describes the function and checks configurations.
    """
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
    connection = _inherited_socket(descriptor)
    if role == "worker":
        channel = Channel(connection)
        first = channel.receive()
        if not isinstance(first, RunJob):
            return
        worker.serve(
            job=first.job,
            channel=channel if target.reuse else None,
            load=cache(lambda: load_function(target)),
            baseline=Baseline(),
        )
    if role == "cold":
        fork_server.serve_cold(target, connection)
    fork_server.serve_warm(
        target=target,
        channel=Channel(_inherited_socket(questions)),
        requests=connection,
        cold_arguments=["cold", encoded_target, descriptor, parent],
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
