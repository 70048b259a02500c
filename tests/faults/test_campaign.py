"""One of each fault. `make faults` runs the whole campaign."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
KILLS = "journal_write checkpoint_save checkpoint_removal kill_controller kill_fork_server kill_supervisor kill_trial"
RIVALS = "kill_everything power_cut two_runs frozen_controller skewed_clocks"
FILES = "torn_report doubled_report late_report moved_folder copied_folder read_only_folder flood"
COMMANDS = "killed_add killed_cancel killed_update killed_clean killed_rerun"
SLOW = [pytest.param(faults, marks=pytest.mark.slow) for faults in (KILLS, RIVALS, FILES, COMMANDS)]
DISKS = pytest.param("full_disk read_only_disk", marks=pytest.mark.clusters)  # for root


@pytest.mark.parametrize("faults", [*SLOW, DISKS], ids=["kills", "rivals", "files", "commands", "disks"])
def test_no_fault_breaks_a_promise(faults):
    command = [sys.executable, HERE / "campaign.py", "--quick", "--jobs=1", *faults.split()]
    campaign = subprocess.run(command, capture_output=True, text=True)
    assert campaign.returncode == 0, campaign.stdout + campaign.stderr
    assert int(re.search(r"(\d+) faults landed, and 0 broke", campaign.stdout)[1]) > 0


@pytest.mark.parametrize(
    ("sabotage", "complaint"),
    [
        ("forget_everything", "steps were trained again"),
        ("forget_what_was_seen", "the finished trial one-that-is-gone"),
        ("leave_an_orphan", "an orphan process is left"),
        ("spoil_a_checkpoint", "is not whole"),
        ("spoil_the_database", "results.db differs from replay"),
        ("keep_an_event_from_the_journal", "replay differs from the live state"),
    ],
)
def test_the_checks_notice_a_broken_promise(tmp_path, sabotage, complaint):
    environment = os.environ | {"PYTHONPATH": str(HERE.parent), "OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, "-m", "faults.sabotage", sabotage]
    assert complaint in subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)


@pytest.mark.clusters  # for root
def test_a_save_that_hides_a_full_disk_is_tried_again_by_the_next_run(project):
    project.code("""
        def save(folder):
            try:
                (folder / "model").write_bytes(bytes(2**20 if besom.trial().dir.joinpath("failed").exists() else 2**25))
            except OSError:
                besom.trial().dir.joinpath("failed").touch()
                raise RuntimeError("the writer failed") from None

        def train(config):
            besom.report(step=1, loss=1, save=save)
    """)
    project.sweep("minimize = 'loss'\ncheckpoints.every = 1")
    run = f"{sys.executable} -m besom run sweep.toml --dir disk/sweep"
    script = f"mkdir disk && mount -t tmpfs -o size=24m tmpfs disk && ! {run} && {run}"
    done = subprocess.run(["unshare", "--mount", "sh", "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
