"""Single attempts in the test's own process, which spares each an import of its framework."""

import json
import os
import socket
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import besom
from besom.runner import context
from besom.runner.reporter import Reporter
from besom.state.attempts import Job, Objective, Report, Saved
from besom.store.attempt_files import AttemptReader


@dataclass
class Attempt:
    reports: list[Report]
    checkpoint: Path | None  # the last
    step: float | None  # of that checkpoint
    updates: list[dict]

    @property
    def steps(self):
        return [report.step for report in self.reports]


def attempt(folder, function, params, objective, *, after=None, until=None, max_step=None):
    """Run a trial from an earlier attempt's checkpoint, or from the start, to a step or its end."""
    folder.mkdir(exist_ok=True)
    (file := folder / "reports.jsonl").write_bytes(b"")
    job = Job("t", "t", 1, 0, 7, params, str(folder), str(folder), str(file), [Objective(objective)], until=until)
    job.max_step = max_step
    if after:
        job.checkpoint, job.step = str(after.checkpoint), after.step
    reporter = Reporter(job, None)
    reporter._alone = True  # so it pauses at `until` without waiting for a controller
    context.attach(reporter)
    try:
        with suppress(besom.Stop):
            function(dict(params))
    finally:
        context.attach(None)
        reporter.close()
    records = AttemptReader(str(file)).read()
    saved = next((record for record in reversed(records) if isinstance(record, Saved)), None)
    reports = [record for record in records if isinstance(record, Report)]
    return Attempt(reports, saved and folder / "checkpoints" / saved.name, saved and saved.step, updates(folder))


def note_update(**facts):
    """For a training to call just before each step of its optimiser."""
    trial = besom.trial()
    with open(trial.dir / f"updates-{trial.rank}.jsonl", "a") as file:
        print(json.dumps(facts), file=file)


def updates(folder, rank=0):
    path = folder / f"updates-{rank}.jsonl"
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


@contextmanager
def two_ranks():
    """Fork a second rank, as a launcher would start one. It leaves a file that says how its block ended."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    child = os.fork()
    rank = "0" if child else "1"
    os.environ.update(RANK=rank, LOCAL_RANK=rank, WORLD_SIZE="2", LOCAL_WORLD_SIZE="2")
    os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT=str(port))
    os.environ["GLOO_SOCKET_IFNAME"] = socket.if_indextoname(1)  # the loopback interface
    ending = "returned"
    try:
        yield
    except BaseException as error:
        ending = type(error).__name__
        raise
    finally:
        if not child:
            with open(besom.trial().dir / "second-rank.txt", "a") as file:
                print(ending, file=file)
            os._exit(0)
        if ending in ("returned", "Stop"):
            os.waitpid(child, 0)
