"""The ways a supervisor starts the process of an attempt."""

from __future__ import annotations

import errno
import gc
import os
import socket
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from besom.runner import context, worker
from besom.runner.channel import Channel, RunJob, Target
from besom.runner.descendants import die_with
from besom.runner.forking import Baseline
from besom.runner.loading import Function
from besom.state.attempts import Job
from besom.store import codec

if TYPE_CHECKING:
    import subprocess

    from besom.runner.pipes import OutputPipes

# -P keeps the working directory off sys.path until the user's code is wanted: it may hold a random.py.
RUNNER = (sys.executable, "-P", "-m", "besom.runner")
CRLF_ERROR = "it has Windows line ends (CRLF), which spoil its first line; convert them, as with dos2unix"


@dataclass
class Child:
    """The process of an attempt, as its supervisor holds it."""

    pid: int
    channel: Channel | None = None  # to a worker
    pipes: OutputPipes | None = None  # from a command
    handle: subprocess.Popen[bytes] | None = None

    def close(self) -> None:
        """Close the supervisor's ends of the socket and the pipes."""
        if self.channel:
            self.channel.close()
        if self.pipes:
            self.pipes.close()
        if self.handle:
            self.handle.returncode = 0  # the supervisor has reaped it; its pid may be another's by now


#: Starts a child. Its second argument drops the supervisor's sockets and signal handlers, in a fork.
Starter = Callable[[Job, Callable[[], None]], Child]


def fork_worker(
    function: Function, baseline: Baseline, reuse: bool, job: Job, release_supervisor: Callable[[], None]
) -> Child:
    """Fork a worker that has the function already. This is a `Starter` once its first three arguments are bound."""
    ours: Channel | None = None
    theirs: Channel | None = None
    if reuse:  # a fork pays for each page that it touches, so one that serves a single job does without a socket
        ours, theirs = map(Channel, socket.socketpair())
    supervisor = os.getpid()
    pid = os.fork()
    if pid == 0:
        try:
            become_worker(supervisor, release_supervisor, baseline)
            if ours:
                ours.close()
            worker.serve(job, theirs, lambda: function, baseline)
        finally:
            os._exit(1)
    if theirs:
        theirs.close()
    return Child(pid, ours)


def become_worker(supervisor: int, release_supervisor: Callable[[], None], baseline: Baseline) -> None:
    """Part a new fork from its supervisor, so that it is like a process that has just imported the function."""
    gc.freeze()  # so that looking for the trial's open files passes over the supervisor's objects
    os.setsid()
    die_with(supervisor)
    release_supervisor()
    baseline.refresh_randomness()


def spawn_worker(target: Target, job: Job, release_supervisor: Callable[[], None]) -> Child:
    """Start a new interpreter that imports the function itself, for when forking is unsafe."""
    import subprocess

    ours, theirs = socket.socketpair()
    inherited = [theirs.fileno()]
    if target.payload:
        inherited.append(target.payload)
    with theirs:
        handle = subprocess.Popen(
            [*RUNNER, "worker", codec.encode(target), str(theirs.fileno()), str(os.getpid())],
            pass_fds=inherited,
            env=os.environ | context.variables(job),
            start_new_session=True,
        )
    channel = Channel(ours)
    channel.send(RunJob(job))
    return Child(handle.pid, channel, handle=handle)


def why_not_started(job: Job, error: OSError | ValueError) -> str:
    """Explain to the user why the attempt's process could not be started."""
    program = job.command[0] if job.command else "the trial"
    if isinstance(error, ValueError):
        return f"{program}: an argument holds a character that no command line can ({error}); pass it in {{config}}"
    if error.errno == errno.E2BIG:
        return f"{program}: its arguments are too long; pass the values in {{config}}"
    reason = _shebang_error(program, error) if error.filename == program else ""
    if reason:
        return f"{program}: {reason}"
    return f"{error.filename or program}: {error.strerror}"


def _shebang_error(program: str, error: OSError) -> str:
    """Say what is wrong with a script's first line, for which the system blames the script as a whole."""
    import shutil

    try:
        with open(shutil.which(program) or program, "rb") as file:
            first_line = file.readline(1000)
    except OSError:
        return ""
    if first_line.startswith(b"\xef\xbb\xbf#!"):
        return "a byte order mark stands before the #! of its first line; save it as UTF-8 without one"
    if not first_line.startswith(b"#!"):
        is_script = error.errno == errno.ENOEXEC and b"\0" not in first_line
        return "its first line names no interpreter; begin it with one, such as #!/bin/sh" if is_script else ""
    if first_line.endswith(b"\r\n"):
        return CRLF_ERROR
    interpreter = first_line[2:].strip().decode(errors="replace")
    return f"the interpreter in its first line, {interpreter}, cannot be run ({error.strerror}); correct that line"


def has_crlf_shebang(program: str) -> bool:
    """Return whether a script's first line ends in CRLF.

    Under `#!/usr/bin/env python` such a script starts, and then `env` fails.
    """
    return _shebang_error(program, OSError()) == CRLF_ERROR


def start_command(job: Job, release_supervisor: Callable[[], None]) -> Child:
    """Start the job's command in a session of its own, with its output piped to the supervisor."""
    import subprocess

    from besom.runner.pipes import open_pipes

    pipes = open_pipes()
    try:
        handle = subprocess.Popen(
            context.arguments(job),
            stdout=pipes.writers[0],
            stderr=pipes.writers[1],
            env=os.environ | context.variables(job),
            start_new_session=True,
            preexec_fn=partial(die_with, os.getpid()),
        )
    except (OSError, ValueError):
        pipes.close()
        raise
    pipes.started()
    return Child(handle.pid, pipes=pipes, handle=handle)
