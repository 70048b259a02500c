"""The files that tell Slurm jobs what to do.

slurm/RUN/setting.json            what all the jobs of one `besom run` share
slurm/RUN/feed.jsonl              attempts for its pool, whose jobs take whichever is free
slurm/RUN/000/N/tickets.jsonl     attempts for the array of one sbatch call, a line for each element; a pool has none
"""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from besom.executors.slurm import commands
from besom.runner.channel import Target
from besom.state.attempts import Job
from besom.store import codec
from besom.store.attempt_files import LineFollower
from besom.store.files import publish, tail

FOLDER = "slurm"
SETTING, FEED, TICKETS, PAYLOAD = "setting.json", "feed.jsonl", "tickets.jsonl", "function.pickle"
CONTROLLER, SWEEP = "controller", "sweep.pickle"  # in place of N, and what a controller's job is to run

_SUBMISSIONS_A_FOLDER = 1000
_tickets = codec.Decoder(Job | None)


class RunSettings(Struct):
    target: Target
    cwd: str
    sweep_dir: str
    threads: int
    own_variables: list[str]  # that the sweep sets. Their values travel in the job's environment, never in a file
    setup: list[str]
    max_requeues: int
    warning_seconds: float
    keep: int | None  # checkpoints, if jobs may prune them
    watched: dict[str, int]  # code that jobs run from its own place, with the times of its last changes
    request: int = 0  # a hash of what its jobs ask of Slurm
    epoch: int = 0  # of the controller that feeds the pool


def jobs_of(sweep_dir: Path) -> dict[str, commands.QueueEntry]:
    """The sweep's jobs, as far as this host can ask."""
    try:
        return commands.queue(sweep_dir / FOLDER) if (sweep_dir / FOLDER).is_dir() else {}
    except commands.SlurmError:
        return {}


def submission_folder(run: Path, number: int) -> Path:
    return run / f"{number // _SUBMISSIONS_A_FOLDER:03d}" / str(number)


def controller_folder(run: Path) -> Path:
    return submission_folder(run, 0).with_name(CONTROLLER)


def run_of(submission: Path) -> Path:
    return submission.parent.parent


def write_setting(run: Path, setting: RunSettings) -> None:
    run.mkdir(parents=True, exist_ok=True)
    (run / FEED).touch()
    publish(run / SETTING, codec.encode(setting))


def read_setting(run: Path) -> RunSettings:
    return codec.Decoder(RunSettings).decode((run / SETTING).read_bytes())  # type: ignore[no-any-return]


def append_tickets(path: Path, jobs: Iterable[Job | None]) -> None:
    with path.open("ab") as file:
        file.write(b"".join(codec.encode(job) + b"\n" for job in jobs))


def ticket(line: bytes) -> Job:
    return _tickets.decode(line)  # type: ignore[no-any-return]


def discard(submission: Path) -> None:
    for file in submission.iterdir():
        file.unlink()
    submission.rmdir()


def follow_tickets(path: Path) -> LineFollower:
    return LineFollower(str(path), _tickets)


def is_controller(submission: Path) -> bool:
    return submission.name == CONTROLLER


def is_pool(submission: Path) -> bool:
    return not is_controller(submission) and not (submission / TICKETS).exists()


def is_edited(setting: RunSettings) -> bool:
    return any(not os.path.exists(file) or os.stat(file).st_mtime_ns != then for file, then in setting.watched.items())


def log_tail(submission: Path, id: str = "") -> str:
    """What Slurm, the setup lines and the agent wrote for a job, or for the latest."""
    logs = sorted(submission.glob(f"{id or '*'}.log"), key=os.path.getmtime)
    return tail(logs[-1], lines=15) if logs else ""
