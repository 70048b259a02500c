"""A sweep's folder on a disk that behaves as the NFS manual allows. Each mount of it stands for one host."""

import errno
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest

import besom
from besom.state.attempts import Closed, Outcome, Report
from besom.store import codec, files
from besom.store.attempt_files import AttemptReader, RecordWriter
from besom.store.checkpoints import damage, publish_checkpoint
from besom.store.folder import SweepFolder
from besom.store.writing import FolderWriter
from cluster_fixtures import Place
from support import REPOSITORY, STEPPER, wait_until


def report(step):
    return Report(time.time(), step, {"loss": 1 / step})


def steps(records):
    return [record.step for record in records]


@pytest.fixture
def with_a_hole(tmp_path):
    """A report file with zero bytes in the place of its second report, and that report's bytes."""
    path = tmp_path / "reports.jsonl"
    first, second, third = (codec.encode(report(step)) + b"\n" for step in (1, 2, 3))
    path.write_bytes(first + b"\0" * len(second) + third)
    return path, first + second + third


def test_a_reader_waits_at_zero_bytes_until_they_are_filled_in(with_a_hole):
    path, whole = with_a_hole
    reader = AttemptReader(str(path))
    assert steps(reader.read() + reader.read()) == [1]
    path.write_bytes(whole)
    assert steps(reader.read()) == [2, 3]


@pytest.mark.parametrize("why", ["the writer has ended", "they are old"])
def test_zero_bytes_that_will_never_be_filled_in_are_passed_over(with_a_hole, why):
    path, _ = with_a_hole
    with closing(RecordWriter(str(path))) as writer:
        writer.write(report(4))
    if why == "they are old":
        os.utime(path, (0, 0))
    assert steps(AttemptReader(str(path)).read(settled=why == "the writer has ended")) == [1, 4]


def test_zero_bytes_in_the_journal_are_damage_only_if_no_run_is_writing_there(project):
    project.sweep("reps = 2", "command = 'true'")
    project.run()
    folder = SweepFolder(project.folder)
    with FolderWriter(folder):
        folder.segments()[-1].write_bytes(b"\0" * 30 + b"end of a line\nand the next\n")
        assert project.states() == ["done"] * 2
    with pytest.raises(besom.InputError, match=r"damaged here, unless .* try again in a minute"):
        project.states()


@pytest.fixture
def nfs(project, tmp_path_factory):
    """The server's folder, and two hosts' mounts of it. `there` is the project's folder of sweeps."""
    disk = SimpleNamespace(
        server=tmp_path_factory.mktemp("server"),
        here=tmp_path_factory.mktemp("here"),
        there=project.root / "sweeps",
        switches_there=tmp_path_factory.mktemp("switches"),
    )
    disk.there.mkdir()
    with ExitStack() as stack:
        for mount, switches in ((disk.here, tmp_path_factory.mktemp("switches")), (disk.there, disk.switches_there)):
            client = [sys.executable, REPOSITORY / "tests/tools/nfs_client.py", disk.server, mount, switches]
            process = stack.enter_context(subprocess.Popen(client))
            stack.callback(process.kill)
            wait_until(lambda: os.path.ismount(mount) or process.poll() is not None)  # noqa: B023
            stack.callback(subprocess.run, ["umount", "--lazy", mount], check=True)
        yield disk


@pytest.mark.clusters
def test_the_disk_has_the_faults_that_it_is_meant_to_have(nfs):
    assert not (nfs.here / "file").exists()
    with open(nfs.there / "file", "wb", buffering=0) as file:
        file.write(b"text")
        assert (nfs.there / "file").read_bytes() == b"text"
        assert (nfs.server / "file").read_bytes() == b""
    assert not (nfs.here / "file").exists()
    assert files.exists_now(nfs.here / "file")
    with pytest.raises(FileExistsError):
        (nfs.here / "file").touch(exist_ok=False)
    with open(nfs.here / "file", "rb") as file, pytest.raises(OSError, match=os.strerror(errno.ESTALE)):
        files.publish(nfs.there / "file", b"new")
        file.read()


@pytest.mark.clusters
def test_a_file_that_another_host_replaces_during_a_read_is_read_anew(nfs, monkeypatch):
    (nfs.there / "file").write_bytes(b"old")
    real_pread = os.pread

    def replace_and_read(*arguments):
        monkeypatch.setattr(os, "pread", real_pread)
        files.publish(nfs.there / "file", b"new")
        return real_pread(*arguments)

    monkeypatch.setattr(os, "pread", replace_and_read)
    assert files.read_from(nfs.here / "file") == b"new"


@pytest.mark.clusters
def test_what_was_looked_for_too_early_is_not_taken_for_lost(nfs):
    reader = AttemptReader(str(nfs.here / "reports.jsonl"))
    assert reader.read() == [] and not (nfs.here / "trial").exists()
    (nfs.there / "trial").mkdir()
    saved = publish_checkpoint(str(nfs.there / "trial"), 1, 1, lambda folder: (folder / "weights").write_text("w"))
    with closing(RecordWriter(str(nfs.there / "reports.jsonl"), create=True)) as writer:
        writer.write(report(1), saved)
        assert reader.is_supervised()
        assert steps(reader.read()) == [1, 1]
    assert damage(nfs.here / "trial/checkpoints" / saved.name, saved) == ""


@pytest.mark.clusters
def test_records_that_a_quota_refuses_only_at_close_are_written_again(nfs):
    with closing(RecordWriter(str(nfs.there / "reports.jsonl"), create=True)) as writer, ThreadPoolExecutor() as pool:
        writer.write(report(1))
        writer.flush()
        (nfs.switches_there / "over quota").touch()
        writing = pool.submit(lambda: [writer.write(each) for each in (report(2), report(3), Outcome(0, "finished"))])
        wait_until((nfs.switches_there / "refused").exists)
        (nfs.switches_there / "over quota").unlink()
        writing.result()
        writer.write(Closed())
        reader = AttemptReader(str(nfs.here / "reports.jsonl"))
        assert steps(reader.read()) == [1, 2, 3]
        assert reader.outcome.cause == "finished" and reader.closed


@pytest.mark.clusters
@pytest.mark.parametrize("keys", ["reuse_workers = true", "resources.nodes = 2"])
def test_a_scheduled_sweep_whose_jobs_run_on_another_host_loses_and_repeats_nothing(project, nfs, slurm, keys):
    here = ["unshare", "--mount", "sh", "-c", f'mount --bind "{nfs.here}" "{nfs.there}" && exec "$@"', "sh"]
    place = Place(project, "slurm", f"slurm.poll = 1\n{keys}", prefix=here)
    project.code(STEPPER)
    place.sweep("minimize = 'loss'\nparams.x = [1, 2, 3]\nschedule = { method = 'asha', min_step = 3, max_step = 10 }")
    place.run(workers=2)

    results = besom.load(nfs.server / "sweep")
    assert (results.best.params["x"], results.best.step) == (1, 10)
    assert (results.best.checkpoint / "step").read_text() == "10"
    trained = {trial.id: [step for id, step in project.calls() if id == trial.id] for trial in results.trials}
    assert trained == {trial.id: list(range(1, trial.step + 1)) for trial in results.trials}
    curves = project.besom("results", nfs.server / "sweep", "--curves", "--format", "json").json()
    assert len(curves) == len(project.calls())


@pytest.mark.clusters
def test_a_sweep_is_steered_from_another_host(project, nfs):
    folder = nfs.here / "sweep"
    project.code(STEPPER)
    project.sweep("minimize = 'loss'\nparams = { wait = 3, x = [1, 2] }")
    run = project.start_run(workers=1)
    wait_until(lambda: len(project.calls()) == 3)

    assert "It runs next" in project.besom("add", folder, "x=0.5").out
    assert "no such parameter" in project.besom("add", folder, "y=1", expect=2).err
    project.run("--update", "--dir", folder, "x=[1,2,3]", workers=1)
    project.besom("cancel", folder, "x1")
    project.touch("go")
    assert run.wait() == 0, run.stdout.read()
    states = {trial.params["x"]: trial.state for trial in besom.load(folder).trials}
    assert states == {1: "stopped", 0.5: "done", 2: "done", 3: "done"}
    assert os.listdir(nfs.server / "sweep/inbox") == []
