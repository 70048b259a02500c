"""Break one promise on purpose, and print what the campaign's checks make of it: python -m faults.sabotage NAME."""

import os
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import ExitStack, closing

from faults.cases import Broken, Case, preload
from faults.checks import recover_and_check


def forget_everything(case):
    shutil.rmtree(case.folder)


def forget_what_was_seen(case):
    case.look()
    case.finished["one-that-is-gone"] = ("done", 0.5, 1)


def leave_an_orphan(case):
    subprocess.Popen(["sleep", "600"], env=os.environ | {"BESOM_SWEEP_DIR": str(case.folder)})


def spoil_a_checkpoint(case):
    next(case.folder.glob("trials/*/*/checkpoints/*/loss")).write_text("")


def spoil_the_database(case):
    def start(real=case.start):
        (run := real()).wait()
        with closing(sqlite3.connect(case.folder / "results.db")) as database, database:
            database.execute("DELETE FROM trials WHERE number = 1")
        return run

    case.start = start


def keep_an_event_from_the_journal(case):
    def start(real=case.start):
        (run := real()).wait()
        segment = min(case.folder.glob("journal/*.events"))
        for later in set(case.folder.glob("journal/*.events")) - {segment}:
            later.write_bytes(b"")
        segment.write_bytes(segment.read_bytes().rpartition(b'"type":"ended"')[0])
        return run

    case.start = start


if __name__ == "__main__":
    preload()
    with ExitStack() as stack:
        case = Case(os.getcwd(), "grid", 0, stack)
        stack.callback(case.signal_all, signal.SIGKILL)
        case.plan["saves"] = True
        case.start().wait()
        globals()[sys.argv[1]](case)
        try:
            recover_and_check(case, orphans_seconds=2 if sys.argv[1] == "leave_an_orphan" else 30)
        except Broken as complaint:
            print(complaint)
