"""The files that tell Slurm jobs what to do.

slurm/cluster                         the name of the cluster that the jobs are on, unless it is this host's
slurm/EPOCH.COMMAND.retry             why the controller of that epoch is having to repeat a command
slurm/RUN/setting.json                what all the jobs of one `besom run` share
slurm/RUN/feed.jsonl                  attempts for its pool, whose jobs take whichever is free
slurm/RUN/000/N/tickets.jsonl         attempts for one sbatch call's array, a line for each element; a pool has none
slurm/RUN/000/controller/sweep.json   what a controller's job is to run; sweep.json.ID is what an update made of that

The folder of one sbatch call is called a submission.
"""

from __future__ import annotations

import os
import time
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from besom.executors.slurm.commands import Cluster, QueueEntry, SlurmError, is_cluster_name
from besom.runner.channel import Target
from besom.state.attempts import Job
from besom.store import codec
from besom.store.files import publish, tail
from besom.store.lines import LineFollower

FOLDER = "slurm"
SETTINGS = "setting.json"
POOL_JOBS = "feed.jsonl"
ARRAY_JOBS = "tickets.jsonl"
PAYLOAD = "function.pickle"
CONTROLLER = "controller"
SWEEP = "sweep.json"
LEGACY_SWEEP = "sweep.pickle"  # what release 0.1.0 wrote in its place
SETUP = "setup.json"  # the setup lines of a controller's job

_CLUSTER = "cluster"
_SUBMISSIONS_PER_FOLDER = 1000
_job_decoder = codec.Decoder(Job | None)


class RunSettings(Struct):
    """What all the jobs of one `besom run` share.

    Attributes:
        target: What trials run.
        cwd: The folder in which trials start.
        sweep_dir: The sweep's folder.
        threads: The threads of each task.
        own_variables: The variables that the sweep sets. Their values travel in the job's environment, never in a file.
        setup: The shell lines that run first.
        max_requeues: How often one trial may be requeued.
        warning_seconds: The time that a trial has to save, once its job is warned.
        keep: How many checkpoints a trial keeps, if jobs may delete the others.
        watched: The code that jobs run from its own place, with the times of its last changes.
        request: A hash of what the jobs ask of Slurm.
        epoch: The lease of the controller that feeds the pool.
        is_detached: Whether that controller only submits the jobs, and then leaves.
    """

    target: Target
    cwd: str
    sweep_dir: str
    threads: int
    own_variables: list[str]
    setup: list[str]
    max_requeues: int
    warning_seconds: float
    keep: int | None
    watched: dict[str, int]
    request: int = 0
    epoch: int = 0
    is_detached: bool = False


def cluster_of(sweep_dir: Path) -> Cluster:
    """Return the cluster to which the sweep has last submitted jobs."""
    file = sweep_dir / FOLDER / _CLUSTER
    name = tail(file, lines=1) if file.is_file() else ""
    return Cluster(name if is_cluster_name(name) else "")


def record_cluster(sweep_dir: Path, cluster: Cluster) -> None:
    """Write down where the sweep's jobs go, for the commands that have only its folder."""
    if cluster != cluster_of(sweep_dir):
        (sweep_dir / FOLDER).mkdir(exist_ok=True)
        publish(sweep_dir / FOLDER / _CLUSTER, cluster.name.encode())


def jobs_of(sweep_dir: Path) -> dict[str, QueueEntry]:
    """Return the sweep's Slurm jobs by id, as far as this host can ask."""
    if not (sweep_dir / FOLDER).is_dir():
        return {}
    try:
        return cluster_of(sweep_dir).queue(sweep_dir / FOLDER)
    except SlurmError:
        return {}


def new_run_folder(sweep_dir: Path) -> Path:
    """Choose a name for a run's folder, without creating it."""
    return sweep_dir / FOLDER / f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(3).hex()}"


def submission_folder(run: Path, number: int) -> Path:
    """Return the folder of a run's sbatch call of this number."""
    return run / f"{number // _SUBMISSIONS_PER_FOLDER:03d}" / str(number)


def controller_folder(run: Path) -> Path:
    """Return the submission of a run's controller."""
    return submission_folder(run, 0).with_name(CONTROLLER)


def run_of(submission: Path) -> Path:
    """Return the folder of the run that made a submission."""
    return submission.parent.parent


def sweep_dir_of(submission: Path) -> Path:
    """Return the folder of the sweep that a submission belongs to."""
    return run_of(submission).parent.parent


def write_settings(run: Path, settings: RunSettings) -> None:
    """Create a run's folder, with its settings and an empty list for its pool."""
    run.mkdir(parents=True, exist_ok=True)
    (run / POOL_JOBS).touch()
    publish(run / SETTINGS, codec.encode(settings))


def read_settings(run: Path) -> RunSettings:
    """Read what `write_settings` wrote."""
    return codec.Decoder(RunSettings).decode((run / SETTINGS).read_bytes())  # type: ignore[no-any-return]


def has_same_request(run: Path, submission: Path) -> bool:
    """Return whether a submission's jobs ask of Slurm what those of a run do."""
    other = run_of(submission)
    return other == run or read_settings(other).request == read_settings(run).request


def has_request_run(run: Path) -> bool:
    """Return whether Slurm has ever started a job of the sweep that asked for what this run's jobs do."""
    request = read_settings(run).request
    for settings in run.parent.glob(f"*/{SETTINGS}"):
        other = settings.parent
        if any(other.glob("[0-9]*/[0-9]*/*.log")) and read_settings(other).request == request:
            return True
    return False


def retry_file(run: Path, command: str) -> Path:
    """Return the file in which a run's controller says why it has to repeat a command."""
    return run.parent / f"{read_settings(run).epoch}.{command}.retry"


def retry_files(sweep_dir: Path, epoch: int) -> list[Path]:
    """Return the files of `retry_file` that the controller of an epoch has at present."""
    return sorted((sweep_dir / FOLDER).glob(f"{epoch}.*.retry"))


def append_jobs(path: Path, jobs: Iterable[Job | None]) -> None:
    """Add a line for each attempt to a file. None says that no more will follow."""
    with path.open("ab") as file:
        file.write(b"".join(codec.encode(job) + b"\n" for job in jobs))


def read_array_job(submission: Path, element: int) -> Job:
    """Return the attempt that an element of an array was submitted for."""
    lines = (submission / ARRAY_JOBS).read_bytes().split(b"\n")
    return _job_decoder.decode(lines[element])  # type: ignore[no-any-return]


def follow_jobs(path: Path) -> LineFollower:
    """Return a reader of what `append_jobs` adds to a file."""
    return LineFollower(str(path), _job_decoder)


def trials_in(path: Path) -> list[str]:
    """Return the ids of the trials whose attempts `append_jobs` has added to a file, in order."""
    return [job.trial for job in follow_jobs(path).read()]


def discard(submission: Path) -> None:
    """Delete the folder of a submission that Slurm did not take."""
    for file in submission.iterdir():
        file.unlink()
    submission.rmdir()


def revoke_controller(submission: Path) -> None:
    """Delete what a controller's job is to run, without which it does nothing."""
    for name in (SWEEP, LEGACY_SWEEP):
        (submission / name).unlink(missing_ok=True)
    for update in submission.glob(f"{SWEEP}.*"):
        update.unlink(missing_ok=True)


def is_controller(submission: Path) -> bool:
    """Return whether a submission's job runs a controller."""
    return submission.name == CONTROLLER


def is_pool(submission: Path) -> bool:
    """Return whether a submission's jobs take whichever attempt of their run is free."""
    return not is_controller(submission) and not (submission / ARRAY_JOBS).exists()


def is_edited(settings: RunSettings) -> bool:
    """Return whether code that jobs run from its own place has changed since they were submitted."""
    return any(not os.path.exists(file) or os.stat(file).st_mtime_ns != then for file, then in settings.watched.items())


def log_tail(submission: Path, job_id: str = "") -> str:
    """Return the end of what Slurm, the setup lines and the agent wrote for a job, or for the latest."""
    logs = sorted(submission.glob(f"{job_id or '*'}.log"), key=os.path.getmtime)
    return tail(logs[-1], lines=15) if logs else ""
