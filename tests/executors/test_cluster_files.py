"""The files of the cluster executors, as far as they need no cluster."""

from itertools import islice
from types import SimpleNamespace

from besom.executors.ray import mirroring
from besom.executors.slurm import job_files
from besom.executors.slurm.submitter import Submitter
from besom.state.attempts import Job


def test_no_more_than_a_thousand_slurm_jobs_share_a_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(job_files, "retry_file", lambda run, command: None)
    cluster = SimpleNamespace(largest_array=lambda: 4_000_001)
    request = SimpleNamespace(submit=lambda folder, module, more: folder.name, cluster=cluster, name_template=None)
    jobs = [Job(str(number), "", 1, 0, 0, {}, "", "", "") for number in range(2500)]
    folders = [entry.submission for _, entry in Submitter(request, tmp_path, 1, print).submit_arrays(jobs, None)]
    assert [folders.count(folder) for folder in dict.fromkeys(folders)] == [1000, 1000, 500]


def test_a_log_that_is_truncated_on_its_way_from_a_ray_node_comes_to_an_end(tmp_path, monkeypatch):
    monkeypatch.setattr(mirroring, "CHUNK_BYTES", 4)
    log = tmp_path / "attempt-1.log"
    log.write_bytes(b"first, second")
    chunks = mirroring.Outbox(tmp_path, tmp_path, [], [log]).changes(last=False)
    assert next(chunks).data == b"firs"
    log.write_bytes(b"")
    assert list(islice(chunks, 10)) == []
