"""A fixed sample of the simulation. `make simulate` runs it at length.

It replaces Python's clock and calls on files, so it runs in a process of its own.
"""

import os
import re
import subprocess
import sys

import pytest

from simulation.scenario import FAULT_KINDS
from support import REPOSITORY

SEEDS_IN_A_PART = 40
SNAPSHOT_HARMS = [f"{harm} snapshot" for harm in ("deleted", "stale", "torn", "forged")]
KINDS = sorted({*FAULT_KINDS, "late visibility", *SNAPSHOT_HARMS} - {"harmed snapshot"})


def run(module, *arguments, **variables):
    command = [sys.executable, "-m", f"simulation.{module}", *map(str, arguments)]
    done = subprocess.run(command, cwd=REPOSITORY / "tests", env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-5000:] + done.stderr
    return done.stdout


@pytest.mark.slow
@pytest.mark.parametrize("part", range(3))
def test_no_fault_breaks_a_promise(part):
    """For a seed that fails, `make simulate SEED=N` prints all that happened."""
    printed = run("campaign", "--first", part * SEEDS_IN_A_PART, "--seeds", SEEDS_IN_A_PART)
    assert int(re.search(r"([\d,]+) faults in", printed)[1].replace(",", "")) > 500
    assert [kind for kind in KINDS if kind not in printed] == []


def test_a_seed_replays_exactly():
    first, second = (run("campaign", "--replay", 0, PYTHONHASHSEED=hashes) for hashes in "12")
    assert "FAULT" in first
    assert first == second


def test_it_notices_a_missing_safeguard():
    assert run("safeguards", "claim", "segment-sync", "--seeds", 200).count("found by seed") == 2
