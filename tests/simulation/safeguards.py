"""Remove besom's safeguards one at a time, and show that the simulation finds each."""

import argparse
import hashlib
import math
import os
import sys
from unittest.mock import patch

from besom.executors.local import executor
from besom.runner import supervisor
from besom.state import reports
from besom.store import attempt_files, checkpoints, journal, lease, writing
from besom.store.snapshot import curves as snapshot_curves
from besom.store.snapshot import files as snapshot_files
from simulation.campaign import import_everything
from simulation.user import simulate

_create = attempt_files._create
_flush = journal.JournalWriter.flush

#: For each, what it is, and an attribute with the stand-in that lacks it.
SAFEGUARDS = {
    "claim": (
        "an attempt creates its file exclusively",
        (attempt_files, "_create", lambda path, flags=0: _create(path, flags & ~os.O_EXCL)),
    ),
    "lease": (
        "a controller checks its lease before it acts",
        (lease.Lease, "check", lambda self: None),
    ),
    "journal-sync": (
        "the journal is synced before a reply, a chosen launch or a deletion",
        (journal.JournalWriter, "flush", lambda self, durable=False: _flush(self)),
    ),
    "segment-sync": (
        "a new controller syncs what the earlier ones wrote",
        (writing, "sync", lambda path: None),
    ),
    "checkpoint-sync": (
        "a checkpoint is synced before it is recorded",
        (checkpoints, "sync", lambda path: None),
    ),
    "attempt-sync": (
        "a long attempt's file is synced at its end",
        (supervisor, "_MIN_SYNCED_SECONDS", math.inf),
    ),
    "duplicates": (
        "a line that was appended twice is read once",
        (attempt_files, "_DUPLICATE_WINDOW", 0),
    ),
    "forbid": (
        "an attempt that is given up can never start",
        (executor, "forbid", lambda path, outcome=None: False),
    ),
    "snapshot-hash": (
        "a snapshot is believed only if the journal has its hash",
        (snapshot_files, "sha256", lambda content: hashlib.sha256()),
    ),
    "chunk-hash": (
        "a stored curve is believed only if the snapshot has its hash",
        (snapshot_curves, "_HASH_BYTES", 0),
    ),
    "rewind": (
        "reports past a checkpoint are forgotten when a trial resumes from it",
        (reports, "forget_reports", lambda trial, step: None),
    ),
}


def first_violation(name, seeds):
    """Return the first seed that fails without a safeguard and passes with it, and its violation; or None."""
    _, replacement = SAFEGUARDS[name]
    for seed in range(seeds):
        with patch.object(*replacement):
            _, violation = simulate(seed)
        if violation and not simulate(seed)[1]:
            return seed, violation
    return None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(SAFEGUARDS)}; by default all")
    parser.add_argument("--seeds", type=int, default=3000, help="give up after so many seeds")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(SAFEGUARDS):
        parser.error(f"no safeguard is called {unknown.pop()}")
    for _, (owner, attribute, _) in SAFEGUARDS.values():
        getattr(owner, attribute)  # so that `make test`, which removes only two, notices when one is renamed
    import_everything()
    missed = 0
    for name in arguments.names or SAFEGUARDS:
        print(f"Without {name} ({SAFEGUARDS[name][0]}):", flush=True)
        if found := first_violation(name, arguments.seeds):
            seed, violation = found
            print(f"  found by seed {seed}: {str(violation).splitlines()[0][:200]}", flush=True)
        else:
            missed += 1
            print(f"  NOT FOUND in {arguments.seeds} seeds", flush=True)
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
