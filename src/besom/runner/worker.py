"""The process in which a function runs."""

from __future__ import annotations

import atexit
import os
import signal
import sys
import time
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from typing import NoReturn

from besom.binding.shapes import Shape, Signature
from besom.common.errors import InputError
from besom.runner import context
from besom.runner.channel import Channel, Free, RunJob
from besom.runner.descendants import adopt_orphans
from besom.runner.eviction import may_have_given_up, shield
from besom.runner.forking import DEFAULT, Baseline, left_something_running, set_handler
from besom.runner.loading import Function, one_line, users_frames, users_traceback
from besom.runner.reporter import Reporter
from besom.runner.signals import SignalState, listen
from besom.state.attempts import Job, Objective
from besom.store.attempt_files import AttemptReader
from besom.store.outages import is_folders_fault, retry_io

EXIT_SECONDS = 30
_LONGEST_TRACEBACK = 20_000
_REHEARSALS = 10


def run_function(load: Callable[[], Function], reporter: Reporter) -> BaseException | None:
    """Run one attempt and record how it ended. Returns what it raised, if it failed."""
    pid = os.getpid()
    context.attach(reporter)
    try:
        os.environ.update(context.variables(reporter.job))
        listen(reporter.job.file)
        try:
            shield(reporter.job)
            result = (
                _call_with_wandb(load, reporter)
                if reporter.job.wandb
                else load()(reporter.job.tagged or reporter.job.params)
            )
        except SystemExit as stop:
            if stop.code not in (None, 0):
                raise
            result = None
            if os.getpid() == pid and not reporter.ended:
                _end_if_signalled(reporter)
        if os.getpid() == pid:  # a fork that the user's code made may return here too
            reporter.finish(result)
            reporter.end("obeyed" if may_have_given_up(reporter.job) else "finished")
    except BaseException as error:
        ours = isinstance(error, InputError) and not users_frames(error)
        detail = "" if ours else users_traceback(error)
        with suppress(OSError):  # a full disk
            print(detail or error, file=sys.stderr)
        if os.getpid() == pid:
            said = str(error) if ours else one_line(error)
            blameless = isinstance(error, KeyboardInterrupt) or is_folders_fault(reporter.job.file, said)
            reporter.end("killed" if blameless else "error", said, detail[-_LONGEST_TRACEBACK:])
        return error
    return None


def _end_if_signalled(reporter: Reporter) -> None:
    """A function that exits on a signal has skipped the rest of its code, even if it had reached max_step."""
    reader = AttemptReader(reporter.job.file)
    reader.read()
    if reader.signalled:
        outcome = reader.signalled.outcome(time.time())
        reporter.end(outcome.cause, outcome.error)


def _call_with_wandb(load: Callable[[], Function], reporter: Reporter) -> object:
    from besom.runner.wandb.environment import listening

    with listening(reporter):
        return load()(reporter.job.tagged or reporter.job.params)


def serve(job: Job, channel: Channel | None, load: Callable[[], Function], baseline: Baseline) -> NoReturn:
    """Run a job and, given a channel, those that the supervisor sends next, for as long as they end cleanly."""
    supervisor, pid, home = os.getppid(), os.getpid(), os.getcwd()
    as_imported: SignalState | None = None

    def load_for_reuse() -> Function:
        nonlocal as_imported
        function = load()
        as_imported = as_imported or SignalState()
        return function

    if channel:
        adopt_orphans()  # so as to see all that a trial leaves running
    try:
        while True:
            _write_to_log(job)
            reporter = Reporter(job, supervisor)
            failure = run_function(load_for_reuse if channel else load, reporter)
            if failure or not channel or not as_imported or os.getpid() != pid or left_something_running():
                break
            as_imported.restore()
            reporter.close()
            with suppress(OSError):
                sys.stdout.flush()
            os.chdir(home)
            channel.send(Free())
            if not isinstance(message := channel.receive(), RunJob):
                break
            job = message.job
            context.attach(None)  # or the last attempt's end would pass for this one's, should it fail to begin
        _shut_down(baseline)
    finally:
        os._exit(0 if context.has_ended() else 1)


def warm_up() -> None:
    """Run some empty attempts, so that the interpreter's caches are filled once and not in every fork."""
    job = Job("", "", 1, 0, 0, {"x": 0.0}, "", "", os.devnull, [Objective("x")])
    before = dict(os.environ)
    calls: list[Callable[..., object]] = [dict, len, lambda config: 0.0, lambda config: None]
    for call in calls * _REHEARSALS:
        with closing(Reporter(job, None)) as reporter:
            reporter.report({"x": 0.0}, 1, None)
            run_function(partial(Function, call, Signature(Shape(), []), {}), reporter)
    context.attach(None)
    listen("")
    for name in os.environ.keys() - before.keys():
        del os.environ[name]


def _write_to_log(job: Job) -> None:
    log = retry_io(os.open, job.log, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
    os.dup2(log, 1)
    os.dup2(log, 2)
    os.close(log)


def _shut_down(baseline: Baseline) -> None:
    """What Python does on exit, less the tearing down of modules, which takes longer than a short trial."""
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
