"""The fork server imports the user's function once, describes it to the controller, and then forks supervisors."""

from __future__ import annotations

import inspect
import os
import signal
import socket
import sys
import traceback
from collections.abc import Iterator
from functools import partial
from typing import Any, NoReturn

from besom.binding.builder import failing_fields
from besom.common.errors import InputError
from besom.runner.channel import Channel, Check, Faults, Loaded, Target
from besom.runner.children import RUNNER, Starter, fork_worker, spawn_worker, start_command
from besom.runner.forking import Baseline
from besom.runner.loading import Function, load_function, one_line, users_frames
from besom.runner.supervisor import Supervisor
from besom.runner.waiting_workers import WaitingWorkers, can_list_children
from besom.runner.worker import warm_up

SPAWN_VARIABLE = "BESOM_SPAWN"


def serve_warm(target: Target, channel: Channel, requests: socket.socket, cold_arguments: list[str]) -> NoReturn:
    """Import the function, answer the controller's checks, and then fork a supervisor for each request.

    If the import failed or made forking unsafe, the process starts over as a cold fork server.

    Args:
        target: The function to import.
        channel: Where the function is described and configurations are checked.
        requests: Where the sockets of new supervisors arrive.
        cold_arguments: The runner's arguments for starting over.
    """
    baseline = Baseline()
    home = os.getcwd()
    environment = dict(os.environ)
    try:
        with baseline.watching():
            function = load_function(target)
    except BaseException as error:
        channel.send(Faults([(0, "", import_failure(error))]))
    else:
        loaded = Loaded(
            shape=function.signature.shape,
            file=_source_file(function),
            versions=_library_versions(),
            fork_hazard=baseline.hazard(),
            warnings=function.warnings,
        )
        channel.send(loaded)
        while isinstance(message := channel.receive(), Check):
            channel.send(Faults(list(_config_errors(function, message.configurations))))
        channel.close()
        if not baseline.hazard() and not os.environ.get(SPAWN_VARIABLE):
            warm_up()
            baseline.freeze()
            forks_ahead = target.may_fork_ahead and not target.reuse and can_list_children()
            waiting = WaitingWorkers(function, baseline) if forks_ahead else None
            _fork_supervisors(requests, partial(fork_worker, function, baseline, target.reuse), waiting)
    # Start over without the import, which also frees what it took, such as GPU memory.
    for descriptor in (requests.fileno(), target.payload):
        if descriptor:
            os.set_inheritable(descriptor, True)
    os.chdir(home)
    os.execve(RUNNER[0], [*RUNNER, *cold_arguments], environment)


def serve_cold(target: Target, requests: socket.socket) -> NoReturn:
    """Fork a supervisor for each request, without importing the function. Each trial is then a new process."""
    _fork_supervisors(requests, partial(spawn_worker, target) if target.is_function else start_command)


def _fork_supervisors(requests: socket.socket, start: Starter, waiting: WaitingWorkers | None = None) -> NoReturn:
    """Serve requests until their socket closes. Each request is the socket of a new supervisor."""
    users_handler = signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # supervisors that end leave no zombies
    requests.setblocking(True)
    while True:
        _, descriptors, _, _ = socket.recv_fds(requests, bufsize=1, maxfds=1)
        if not descriptors:
            break
        os.set_inheritable(descriptors[0], False)
        if os.fork() == 0:
            try:
                requests.close()
                signal.signal(signal.SIGCHLD, users_handler or signal.SIG_DFL)
                Supervisor(Channel(socket.socket(fileno=descriptors[0])), start, waiting).serve()
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(0)
        os.close(descriptors[0])
    os._exit(0)


def import_failure(error: BaseException) -> str:
    """Return what to tell the user of an error that importing the function raised."""
    frames = users_frames(error)
    if isinstance(error, InputError) and not frames:
        return str(error)
    own = [frame for frame in frames if not frame.filename.startswith((sys.prefix, sys.base_prefix))]
    place = f" (at {own[-1].filename}, line {own[-1].lineno})" if own else ""
    remedy = "correct that and run again"
    if isinstance(error, ModuleNotFoundError):
        remedy = f"check the name, or install it for {sys.executable}"
    elif isinstance(error, SystemExit) or "besom.Sweep" in str(error):
        remedy = 'put what the script does under `if __name__ == "__main__":`'
    return f"it cannot be imported: {one_line(error)}{place}; {remedy}"


def _config_errors(function: Function, configurations: list[dict[str, Any]]) -> Iterator[tuple[int, str, str]]:
    for index, params in enumerate(configurations):
        try:
            function.config(params)
        except (Exception, SystemExit) as error:
            fields = failing_fields(error)
            if type(error).__name__ == "ValidationError" and hasattr(error, "errors"):  # pydantic's
                for each in error.errors():
                    yield index, ".".join([*fields, *map(str, each["loc"])]), each["msg"]
            else:
                yield index, ".".join(fields), one_line(error)


def _source_file(function: Function) -> str:
    call = inspect.unwrap(function.call)
    call = getattr(call, "func", call)  # of a functools.partial
    code = getattr(inspect.unwrap(call), "__code__", None)
    return code.co_filename if code else ""


def _library_versions() -> dict[str, str]:
    """Return the versions of the libraries that the import loaded."""
    found = {}
    for name, module in sorted(sys.modules.items()):
        if "." not in name and not name.startswith("_") and name not in sys.stdlib_module_names:
            version = getattr(module, "__dict__", {}).get("__version__")
            if isinstance(version, str):
                found[name] = str(version)
    return found
