"""The process in which a function runs."""

from __future__ import annotations

import atexit
import os
import signal
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from functools import partial
from typing import NoReturn

from besom.binding.shapes import Shape, Signature
from besom.common.errors import InputError
from besom.runner import context
from besom.runner.causes import exception_cause
from besom.runner.channel import Channel, Free, RunJob
from besom.runner.descendants import adopt_orphans
from besom.runner.eviction import delay_sigterm, may_have_quit_early
from besom.runner.forking import DEFAULT, Baseline, left_something_running, set_handler
from besom.runner.loading import Function, users_frames, users_traceback
from besom.runner.reporter import Reporter
from besom.runner.signals import SignalState, listen
from besom.state.attempts import Job, Objective
from besom.store.attempt_files import AttemptReader
from besom.store.outages import is_folders_fault, retry_io

EXIT_SECONDS = 30
_MAX_TRACEBACK_LENGTH = 20_000
_WARM_UP_ROUNDS = 10


class PreparedJob:
    """What a worker needs for a job, worked out before it is forked. In the fork, each page touched costs a fault.

    So its free port is found, and the time to its first checkpoint starts, a few brief trials before its turn.

    Args:
        job: The attempt, which need not have been claimed yet.
        supervisor: The pid of its supervisor.
    """

    def __init__(self, job: Job, supervisor: int) -> None:
        self.file = job.file
        self.log = job.log
        self.reporter = Reporter(job, supervisor, open_later=True)
        self.variables = context.variables(job)


def run_function(
    load: Callable[[], Function], reporter: Reporter, variables: Mapping[str, str] | None = None
) -> BaseException | None:
    """Run one attempt and record how it ended.

    Args:
        load: Returns the function. It is called within the attempt, so that a failed import is the attempt's error.
        reporter: The attempt's reporter.
        variables: Its environment variables, if they have been worked out.

    Returns:
        What the function raised, or None if it did not fail.
    """
    pid = os.getpid()
    context.attach(reporter)
    try:
        for name, value in (variables or context.variables(reporter.job)).items():
            os.environ[name] = value
        listen(reporter.job.file)
        try:
            delay_sigterm(reporter.job)
            result = _call(load, reporter)
        except SystemExit as stop:
            if stop.code not in (None, 0):
                raise
            result = None
            if os.getpid() == pid and not reporter.ended:
                _end_if_signalled(reporter)
        if os.getpid() == pid:  # a fork that the user's code made may return here too
            reporter.finish(result)
            reporter.end("obeyed" if may_have_quit_early(reporter.job) else "finished")
    except BaseException as error:
        is_besoms_error = isinstance(error, InputError) and not users_frames(error)
        detail = "" if is_besoms_error else users_traceback(error)
        with suppress(OSError):  # a full disk
            print(detail or error, file=sys.stderr)
        if os.getpid() == pid:
            message = str(error) if is_besoms_error else exception_cause(error)
            is_external = isinstance(error, KeyboardInterrupt) or is_folders_fault(reporter.job.file, message)
            reporter.end("killed" if is_external else "error", message, detail[-_MAX_TRACEBACK_LENGTH:])
        return error
    return None


def _end_if_signalled(reporter: Reporter) -> None:
    """A function that exits on a signal has skipped the rest of its code, even if it had reached max_step."""
    reader = AttemptReader(reporter.job.file)
    reader.read()
    if reader.signalled:
        outcome = reader.signalled.outcome(time.time())
        reporter.end(outcome.cause, outcome.error)


def _call(load: Callable[[], Function], reporter: Reporter) -> object:
    params = reporter.job.tagged or reporter.job.params
    if not reporter.job.wandb:
        return load()(params)

    from besom.runner.wandb.environment import reporting_logs

    with reporting_logs(reporter):
        return load()(params)


def serve(job: Job, channel: Channel | None, load: Callable[[], Function], baseline: Baseline) -> NoReturn:
    """Run a job and, given a channel, those that the supervisor sends next, for as long as they end cleanly."""
    supervisor = os.getppid()
    pid = os.getpid()
    home = os.getcwd()
    signals_after_import: SignalState | None = None

    def load_for_reuse() -> Function:
        nonlocal signals_after_import
        function = load()
        signals_after_import = signals_after_import or SignalState()
        return function

    if channel:
        adopt_orphans()  # so as to see all that a trial leaves running
    try:
        while True:
            _redirect_output(job.log)
            reporter = Reporter(job, supervisor)
            failure = run_function(load_for_reuse if channel else load, reporter)
            if failure or not channel or not signals_after_import or reporter.logs_to_files:
                break
            if os.getpid() != pid or left_something_running():
                break
            signals_after_import.restore()
            reporter.close()
            with suppress(OSError):
                sys.stdout.flush()
            os.chdir(home)
            channel.send(Free())
            message = channel.receive()
            if not isinstance(message, RunJob):
                break
            job = message.job
            context.attach(None)  # or the last attempt's end would pass for this one's, should it fail to begin
        _shut_down(baseline)
    finally:
        os._exit(0 if context.has_ended() else 1)


def serve_prepared(prepared: PreparedJob, load: Callable[[], Function], baseline: Baseline) -> NoReturn:
    """Run one job, which the supervisor has claimed by now."""
    try:
        _redirect_output(prepared.log)
        prepared.reporter.open()
        run_function(load, prepared.reporter, prepared.variables)
        _shut_down(baseline)
    finally:
        os._exit(0 if context.has_ended() else 1)


def warm_up() -> None:
    """Run some empty attempts, so that the interpreter's caches are filled once and not in every fork."""
    job = Job(
        trial="",
        name="",
        attempt=1,
        rep=0,
        seed=0,
        params={"x": 0.0},
        sweep_dir="",
        dir="",
        file=os.devnull,
        objectives=[Objective("x")],
    )
    before = dict(os.environ)
    # One for each kind of result: a mapping, an int, a float and nothing.
    calls: list[Callable[..., object]] = [dict, len, lambda config: 0.0, lambda config: None]
    for call in calls * _WARM_UP_ROUNDS:
        with closing(Reporter(job, None)) as reporter:
            reporter.report({"x": 0.0}, step=1, save=None)
            run_function(partial(Function, call, Signature(Shape(), []), {}), reporter)
    context.attach(None)
    listen("")
    for name in os.environ.keys() - before.keys():
        del os.environ[name]


def _redirect_output(path: str) -> None:
    log = retry_io(os.open, path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
    os.dup2(log, 1)
    os.dup2(log, 2)
    os.close(log)


def _shut_down(baseline: Baseline) -> None:
    """Do what Python does on exit, except tear down the modules, which takes longer than a short trial."""
    set_handler(signal.SIGALRM, DEFAULT)
    signal.alarm(EXIT_SECONDS)
    if multiprocessing := sys.modules.get("multiprocessing"):
        for child in multiprocessing.active_children():  # which its exit handler would wait for
            with suppress(Exception):
                child.terminate()
    if threading := sys.modules.get("threading"):
        with suppress(BaseException):
            threading._shutdown()
    atexit._run_exitfuncs()
    baseline.flush()
