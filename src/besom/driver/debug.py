"""`besom run --debug`: one trial in the foreground, where breakpoints work. The sweep's results do not change."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import chdir, closing, contextmanager
from pathlib import Path

from msgspec.structs import replace

from besom.binding.shapes import Shape, Signature
from besom.driver.prepare import PreparedSweep, prepare
from besom.driver.run import RunOptions
from besom.driver.script.statements import is_notebook
from besom.engine.coroutines import run_coroutine
from besom.engine.jobs import make_job
from besom.engine.planner import Planner
from besom.runner import context
from besom.runner.children import why_not_started
from besom.runner.loading import Function, load_function, optuna_function
from besom.runner.metric_files.follower import MetricFiles
from besom.runner.ranks import with_rendezvous
from besom.runner.reporter import Reporter
from besom.runner.worker import run_function
from besom.spec.source import Source
from besom.state.attempts import Job, ProcessGroup
from besom.state.sweep_state import SweepState
from besom.store.attempt_files import AttemptReader, claim
from besom.store.processes import this_process
from besom.store.reading import read_state
from besom.terminal.text import assignments, say


def debug(source: Source, options: RunOptions) -> bool:
    """Run the first trial that failed, or else the next that would run. Return whether it succeeded."""
    with prepare(source, options.dir, workers=1) as prepared:
        prepared.fork_server.close()
        job = _choose_job(prepared)
        os.makedirs(job.dir)
        for name, text in job.files.items():
            Path(job.dir, name).write_text(text, encoding="utf-8")
        writer = claim(job, this_process())
        assert writer
        environment = prepared.fork_server.environment | context.variables(job)
        say(f"Debugging {job.name} in {job.dir}. It will not be recorded")
        with closing(writer), chdir(prepared.spec.workdir), _replaced_environment(environment):
            files = MetricFiles(job)
            succeeded = _run_command(job) if job.command else _run_function(prepared, job)
            rows = list(files.read(say, has_ended=True, is_complete=succeeded))
    reports = AttemptReader(job.file).read()
    metrics = {name: value for report in reports for name, value in getattr(report, "metrics", {}).items()}
    metrics |= {name: value for row in rows for name, value in row.metrics.items()}
    message = "The trial ended" if succeeded else "The trial failed"
    say(f"{message} with {assignments(metrics)}" if metrics else message)
    return succeeded


def _choose_job(prepared: PreparedSweep) -> Job:
    spec = prepared.spec
    folder = prepared.folder
    present_state = read_state(folder) if folder.exists() else SweepState()
    for state in (present_state, SweepState()):  # if nothing is left to run, the sweep's first trial serves
        planner = Planner(spec, state, lambda event: None)
        planner.begin(0.0)
        failed = next((trial for trial in state.active_trials() if trial.state == "failed"), None)
        planner.release_deferred()
        run_coroutine(planner.plan(work_wanted=failed is None))
        trial = failed or planner.pop_ready()
        if trial:
            break
    assert trial
    folder.create()
    scratch = folder.root / "debug"
    if (scratch / "reports.jsonl").exists() or not scratch.exists():
        shutil.rmtree(scratch, ignore_errors=True)
    job = make_job(planner.spec_for(trial), folder, trial, planner.params_for(trial), None, str(scratch / "trial"))
    job.file = str(scratch / "reports.jsonl")
    job.until = None
    if job.process_group:  # as the only rank
        job = with_rendezvous(replace(job, process_group=ProcessGroup(1, 1)))
    return job


@contextmanager
def _replaced_environment(variables: dict[str, str]) -> Iterator[None]:
    before = dict(os.environ)
    path = list(sys.path)
    os.environ.clear()
    os.environ.update(variables)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)
        sys.path[:] = path
        context.attach(None)


def _run_command(job: Job) -> bool:
    assert job.command
    try:
        return subprocess.run(context.arguments(job), check=False).returncode == 0
    except (OSError, ValueError) as error:
        say(f"cannot start {why_not_started(job, error)}")
        return False


def _run_function(prepared: PreparedSweep, job: Job) -> bool:
    source = prepared.spec.source
    arguments = sys.argv

    def load() -> Function:
        if source.function and job.optuna:
            return optuna_function(source.function, source.objects, [])
        if source.function:
            return Function(source.function, source.signature or Signature(Shape(), []), source.objects)
        return load_function(prepared.workload.target, set_up=False)

    sys.argv = arguments if source.function and not is_notebook() else arguments[:1]
    with closing(Reporter(job, None)) as reporter:
        error = run_function(load, reporter)
    sys.argv = arguments
    if isinstance(error, KeyboardInterrupt):
        raise error
    if isinstance(error, Exception) and type(error).__name__ != "BdbQuit" and sys.stdin.isatty():
        import pdb

        pdb.post_mortem(error.__traceback__)
    return error is None
