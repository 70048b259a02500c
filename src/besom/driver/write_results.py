"""Writing results.db and the report of a sweep that has no controller: `python -m besom.driver.write_results DIR`.

The sweep's last job runs this, so the module must keep its name.
"""

from __future__ import annotations

import sys
from contextlib import closing

from besom.analysis.database import Database
from besom.analysis.findings import SweepAnalysis
from besom.dashboard.page import write_report
from besom.store.folder import SweepFolder
from besom.store.reading import read_state
from besom.terminal.text import say

_TRIES = 3


def write_results(folder: SweepFolder) -> None:
    """Write both files from the journal and the attempts' files.

    It takes no lease, which would turn away a `besom run`. If one writes to the journal meanwhile, it starts again.
    """
    for _ in range(_TRIES):
        before = _journal_sizes(folder)
        state = read_state(folder)
        with closing(Database(folder, say)) as database:
            database.publish_all(state)
        write_report(SweepAnalysis(state), folder.root)
        if _journal_sizes(folder) == before:
            return


def _journal_sizes(folder: SweepFolder) -> list[int]:
    return [segment.stat().st_size for segment in folder.segments()]


if __name__ == "__main__":
    write_results(SweepFolder(sys.argv[1]))
