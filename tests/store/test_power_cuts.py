"""The order in which things reach the disk. A power cut keeps only what was synced."""

import os

import pytest

from besom.engine import controller
from besom.executors.local.executor import LocalExecutor
from besom.state.events import Halted
from besom.store.folder import SweepFolder
from besom.store.writing import FolderWriter
from support import STEPPER


@pytest.fixture
def is_synced(monkeypatch):
    """Tells whether this process has synced all that a file holds."""
    sizes = {}

    def fsync(descriptor):
        status = os.fstat(descriptor)
        sizes[status.st_ino] = status.st_size

    monkeypatch.setattr(os, "fsync", fsync)
    monkeypatch.setattr("besom.store.journal.SYNC_SECONDS", 3600)
    return lambda path: sizes.get(path.stat().st_ino) == path.stat().st_size


def test_a_run_syncs_the_events_that_it_builds_on(tmp_path, is_synced):
    folder = SweepFolder(tmp_path / "sweep")
    with FolderWriter(folder) as killed:
        killed.append(Halted([]))
        killed.flush()
    (segment,) = folder.segments()
    assert not is_synced(segment)
    with FolderWriter(folder):
        assert is_synced(segment)


def test_a_checkpoint_is_deleted_only_once_the_journal_has_its_successor_for_good(project, is_synced, monkeypatch):
    deletions = []
    segment = project.folder / "journal" / "000001.events"
    monkeypatch.setattr(controller, "remove_checkpoint", lambda root, path: deletions.append(is_synced(segment)))
    project.code(STEPPER)
    project.sweep("minimize = 'loss'\ncheckpoints.every = 5")
    project.run()
    assert deletions == [True]


def test_a_trial_whose_launch_was_lost_keeps_the_revision_that_it_ran(project):
    project.code("def train(config): return 1")
    project.sweep("minimize = 'loss'")
    project.run()
    (before,) = project.results().trials
    (project.folder / "journal" / "000001.events").write_bytes(b"")
    project.edit("return 1", "return 2", "train.py")
    project.run()
    (after,) = project.results().trials
    assert (after.score, after.revision) == (1, before.revision)
    assert "train.py may have changed" in project.run().text


def test_a_trial_resumes_only_once_the_journal_has_its_reports_for_good(project, is_synced, monkeypatch):
    starts = []

    def start(executor, job, real=LocalExecutor.start):
        starts.append((job.step, is_synced(project.folder / "journal" / "000001.events")))
        real(executor, job)

    monkeypatch.setattr(LocalExecutor, "start", start)
    project.code("""
        def train(config):
            if not besom.trial().checkpoint:
                besom.report(step=1, loss=1, save=lambda folder: None)
                raise ValueError
    """)
    project.sweep("minimize = 'loss'\nretries = 1\ncheckpoints.every = 1")
    project.run()
    assert starts == [(None, False), (1, True)]
