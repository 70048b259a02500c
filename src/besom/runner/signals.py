"""Recording the signals that a trial's own handlers catch, after which a clean exit is no proof that it finished.

A parent cannot see a signal that its child caught, and frameworks replace handlers as they please. So `signal.signal`
is wrapped, and each handler of such a signal records it first. A trial imports this with `besom`, so it stays light.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import os
from collections.abc import Callable
from typing import Any

Handler = Callable[[int, Any], object]

_LISTENER_VARIABLE = "_BESOM_LISTENER"
_ENDING_SIGNALS = (
    _signal.SIGTERM,
    _signal.SIGINT,
    _signal.SIGHUP,
    _signal.SIGUSR1,
)  # USR1 often announces a preemption
_WARNING_SIGNAL = _signal.SIGUSR2  # of a Slurm job's time limit; anywhere else it means what the program likes
_set_handler = _signal.signal
_get_handler = _signal.getsignal

_attempt_file = ""
_listener = 0  # the pid whose signals count


class OwnHandler:
    """The base of besom's handlers, which leave the trial's work alone."""


class _RecordingHandler:
    """Wraps a handler of the user's, to record each signal before it is handled."""

    def __init__(self, handler: Handler) -> None:
        self.handler = handler

    def __call__(self, number: int, frame: Any) -> object:
        if _attempt_file and os.getpid() == _listener:
            _record(number)
        return self.handler(number, frame)


def _record(number: int) -> None:
    import signal
    from contextlib import closing, suppress

    from besom.state.attempts import Signalled
    from besom.store.attempt_files import RecordWriter, read_claim

    claim = read_claim(_attempt_file)
    if claim and (number != _WARNING_SIGNAL or claim.job.notice):
        with suppress(OSError), closing(RecordWriter(_attempt_file)) as writer:
            writer.write(Signalled(signal.Signals(number).name))


def _unwrapped(handler: Any) -> Any:
    return handler.handler if isinstance(handler, _RecordingHandler) else handler


def _set_recording_handler(number: int, handler: Any, /) -> Any:
    is_recorded = number in (*_ENDING_SIGNALS, _WARNING_SIGNAL)
    if is_recorded and callable(handler) and not isinstance(handler, OwnHandler | _RecordingHandler):
        handler = _RecordingHandler(handler)
    return _unwrapped(_set_handler(number, handler))


def _get_users_handler(number: int, /) -> Any:
    return _unwrapped(_get_handler(number))


def wrap_handlers() -> None:
    """Make the user's handlers record their signals, both those that are set and those that will be."""
    # The `signal` module looks these two functions up at each call.
    _signal.signal = _set_recording_handler
    _signal.getsignal = _get_users_handler
    for number in (*_ENDING_SIGNALS, _WARNING_SIGNAL):
        handler = _get_handler(number)
        if callable(handler):
            try:
                _set_recording_handler(number, handler)
            except ValueError:  # only the main thread may
                return


def listen(attempt_file: str) -> None:
    """From now on, the signals that this process catches are recorded for that attempt."""
    global _attempt_file, _listener
    _attempt_file = attempt_file
    _listener = os.getpid()
    os.environ[_LISTENER_VARIABLE] = str(_listener)


def listen_in_command(attempt_file: str) -> None:
    """Record the signals that a command catches, if this is its outermost process to import besom.

    Inner ones are left out, since a command may well end its own helpers by SIGTERM.
    """
    if os.environ.get(_LISTENER_VARIABLE, str(os.getpid())) == str(os.getpid()):
        wrap_handlers()
        listen(attempt_file)


class SignalState:
    """The handlers and the mask as they are now, for a reused worker to return to after each trial."""

    def __init__(self) -> None:
        self._handlers = {number: _get_handler(number) for number in _signal.valid_signals()}
        self._mask = _signal.pthread_sigmask(_signal.SIG_BLOCK, ())

    def restore(self) -> None:
        """Put the handlers and the mask back, and drop the timers and pending signals that a trial left."""
        import faulthandler

        faulthandler.cancel_dump_traceback_later()
        for timer in (_signal.ITIMER_REAL, _signal.ITIMER_VIRTUAL, _signal.ITIMER_PROF):
            _signal.setitimer(timer, 0)
        _signal.set_wakeup_fd(-1)
        for number in _signal.sigpending():  # ignoring a signal discards it
            _set_handler(number, _signal.SIG_IGN)
        for number, handler in self._handlers.items():
            if handler is not None and _get_handler(number) is not handler:
                _set_handler(number, handler)
        _signal.pthread_sigmask(_signal.SIG_SETMASK, self._mask)
