"""The `besom` command: arguments in, text and exit codes out."""

from __future__ import annotations

import atexit
import gc
import os
import signal
import sys
from contextlib import suppress

from besom.common.garbage import seldom_collected


def main() -> None:
    """Run the command line. An error becomes a message and an exit code: 2 for wrong input, and otherwise 1."""
    is_the_program = sys._getframe(1).f_globals.get("__name__") == "__main__"
    try:
        _run_command()
    except SystemExit as stop:
        if is_the_program and "ray" in sys.modules and isinstance(stop.code, int):
            _exit_without_teardown(stop.code)
        raise


def _exit_without_teardown(code: int) -> None:
    """Exit after Python's own exit handlers. The teardown of Ray's native library, which would follow, can hang."""
    atexit._run_exitfuncs()
    with suppress(OSError):
        sys.stdout.flush()
        sys.stderr.flush()
    os._exit(code)


@seldom_collected()
def _run_command() -> None:
    # Nearly all that a command allocates lives to its end, so looking for garbage, above all at exit, is wasted time.
    atexit.register(gc.freeze)
    from besom.cli.commands import app
    from besom.common.errors import BesomError, InputError

    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)  # until a controller takes it over
    try:
        app(prog_name="besom")
    except BrokenPipeError:
        os._exit(1)
    except (BesomError, OSError) as error:
        from besom.terminal.text import say

        for line in str(error).split("\n"):
            say(f"error: {line}")
        sys.exit(2 if isinstance(error, InputError) else 1)
    finally:
        signal.signal(signal.SIGTERM, previous_handler)
