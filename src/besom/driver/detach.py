"""`besom run --detach`: the controller in a session of its own, which outlives the shell."""

from __future__ import annotations

import json
import os
import pickle
import subprocess
import sys

from besom.common.errors import BesomError, InputError
from besom.driver import pickling
from besom.driver.run import RunOptions, run
from besom.driver.script.capture import capture_script, inherit_script
from besom.executors.registry import find_backend
from besom.spec.source import Source
from besom.store.folder import SweepFolder
from besom.terminal.text import say


def detach(source: Source, options: RunOptions) -> SweepFolder:
    """Start a sweep in the background. Return its folder once it has been checked and has begun, or is queued."""
    if find_backend(options.on).has_queue:
        from besom.driver.submit import submit  # it loads the engine, which the other branch leaves to its child

        return submit(source, options)
    pickled = pickling.dumps((source, options), source.function)
    script = capture_script(source.function, pickled, _reference(source))
    request = pickle.dumps(pickling.import_paths()) + pickle.dumps(script) + pickled
    command = [sys.executable, "-P", "-m", __name__]
    # The child's pipes close when it turns to its log, which is the signal to return.
    answer = subprocess.run(command, input=request, capture_output=True, start_new_session=True, check=False)
    errors = answer.stderr.decode(errors="replace").strip()
    try:
        started, text = json.loads(answer.stdout.splitlines()[-1])
    except (ValueError, IndexError):
        raise BesomError(f"the controller did not start:\n{errors}") from None
    if not started:
        raise InputError(text)
    say(errors)
    return SweepFolder(text)


def _reference(source: Source) -> str:
    """Return the reference of a function that is named. The controller is yet to check it."""
    named = source.table.get("function") or source.table.get("optuna")
    if source.function or not isinstance(named, str):
        return ""
    return str(source.root / named) if ".py:" in named else named


def _redirect_to_log(folder: SweepFolder) -> None:
    log = os.open(folder.controller_log, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
    print("\n" + json.dumps([True, str(folder.root)]), flush=True)
    os.dup2(log, 1)
    os.dup2(log, 2)
    os.close(log)


def _main() -> None:
    """Run the sweep on stdin. The last line on stdout says whether it started, with its folder or its error."""
    request = sys.stdin.buffer
    sys.path[:] = pickle.load(request)
    inherit_script(pickle.load(request))
    rest = request.read()
    if os.fork():  # so that the caller has no child to wait for
        os._exit(0)
    source, options = pickle.loads(rest)
    try:
        run(source, options, _redirect_to_log)
    except InputError as error:
        print("\n" + json.dumps([False, str(error)]))
    except BesomError as error:
        say(str(error))


if __name__ == "__main__":
    _main()
