"""A checkpoint that is no longer as it was saved is not resumed from, cloned or exported."""

import os
import shutil
import subprocess
import sys
from contextlib import closing

import pytest

from besom.analysis import export
from besom.binding.commands import Command
from besom.common.trees import MISSING
from besom.executors.slurm.requeue import due_attempt
from besom.state.attempts import SOME_CHECKPOINT, Closed, Job, Outcome
from besom.store.attempt_files import RecordWriter
from besom.store.checkpoints import publish_checkpoint
from support import snapshot

CODE = """
def train(config):
    checkpoint = besom.trial().checkpoint
    done = int((checkpoint / "inner" / "step").read_text()) if checkpoint else 0
    note(done)
    for step in range(done + 1, 5):
        assert step < 4 or not os.path.exists("broken")

        def save(folder):
            (folder / "inner").mkdir()
            (folder / "inner" / "step").write_text(str(step))
            (folder / "weights").write_text(str(config["a"]) * 100)

        besom.report(step=step, loss=config["a"] + 1 / step, save=save)
"""
SWEEP = "minimize = 'loss'\ncheckpoints = { every = 1, keep = 3 }\nparams.a = [1]"
HARMS = {
    "weights has 10 bytes, and was saved with 100": lambda folder: os.truncate(folder / "weights", 10),
    "weights is missing": lambda folder: (folder / "weights").rename(folder / "weights.part"),
    "its folder is missing": shutil.rmtree,
}


def saved_at(project, step):
    [folder] = project.folder.glob(f"trials/*/*/checkpoints/step-{step}-*")
    return folder


@pytest.mark.parametrize(
    ("fault", "steps", "resumed"), list(zip(HARMS, [[3], [2, 3], [1, 2, 3]], [2, 1, 0], strict=True))
)
def test_a_trial_resumes_from_its_newest_whole_checkpoint_and_says_so(project, fault, steps, resumed):
    project.code(CODE)
    project.sweep(SWEEP)
    project.touch("broken")
    project.run(expect=1)
    for step in steps:
        HARMS[fault](saved_at(project, step))
    (project.root / "broken").unlink()
    assert f"broken checkpoint of step 3 ({fault})" in project.run("--retry-failed").text
    assert project.calls() == [0, resumed]
    assert [row["step"] for row in project.trials("--curves")] == [1, 2, 3, 4]


def test_a_clone_without_its_parents_checkpoint_is_pointed_out_and_has_no_parent(project):
    project.code("""
        import shutil

        def train(config):
            checkpoint = besom.trial().checkpoint
            if checkpoint and not os.path.exists("purged"):
                os.mkdir("purged")
                for folder in list(pathlib.Path("sweeps").glob("**/checkpoints/*")):
                    shutil.rmtree(folder)
            for step in range(2 if checkpoint else 1, 3):
                besom.report(step=step, loss=config["x"], resumed=int(bool(checkpoint)), save=lambda folder: None)
    """)
    project.sweep(
        "minimize = 'loss'\nsamples = 8\nschedule = { method = 'pbt', interval = 1, max_step = 2 }\n"
        "params.x = { min = 0.0, max = 1.0 }"
    )
    assert "trains from scratch" in project.run(workers=1).text
    clones = project.results().trials[8:]
    assert [(bool(trial.parent), trial.metrics["resumed"]) for trial in clones] == [(True, 1), (False, 0)]


@pytest.mark.parametrize("whole", [3, 2, 1, 0])
@pytest.mark.parametrize("line", ["--from {trial.checkpoint}", "from={trial.checkpoint} [{trial.checkpoint}]"])
def test_a_requeued_slurm_job_resumes_from_the_newest_whole_checkpoint(tmp_path, whole, line):
    def command(checkpoint):
        return Command(f"train {line} last").render({}, {"trial.checkpoint": checkpoint}, {})

    folder = tmp_path / "trial"
    folder.mkdir()
    paths = {0: None}
    for attempt, steps in ((1, [1]), (2, [2, 3])):
        with closing(RecordWriter(f"{tmp_path}/t.{attempt}.jsonl", create=True)) as writer:
            for step in steps:
                saved = publish_checkpoint(str(folder), attempt, step, lambda into: (into / "w").write_text("xx"))
                paths[step] = f"{folder}/checkpoints/{saved.name}"
                writer.write(saved)
                os.truncate(f"{paths[step]}/w", 2 if step <= whole else 1)
            writer.write(Outcome(0, "preempted"), Closed(again=True))
    ticket = Job("t", "t", 1, 0, 0, {}, str(tmp_path), str(folder), f"{tmp_path}/t.1.jsonl")
    ticket.command = command(MISSING)
    ticket.resume_command = command(SOME_CHECKPOINT)
    job = due_attempt(ticket, None, "7")
    assert (job.attempt, job.checkpoint, job.step) == (3, paths[whole], whole or None)
    assert job.command == command(paths[whole] or MISSING)


@pytest.fixture
def model(project):
    project.code(CODE)
    project.sweep(SWEEP)
    project.run()
    project.besom("best", "sweep.toml", "--export", "model")
    return project.root / "model"


KILLED_EXPORT = """
import os, sys
import besom
from besom.analysis import export

results = besom.load("sweeps/sweep")
if sys.argv[2] == "False":
    export.exchange = lambda *_: False
left = int(sys.argv[1])

def count(event, arguments):
    global left
    if event == "os.rename" and (left := left - 1) < 0:
        os._exit(9)

sys.addaudithook(count)
results.export("model")
"""


@pytest.mark.parametrize(("exchanges", "renames"), [(True, 1), (True, 2), (False, 3), (False, 4)])
def test_an_export_that_is_killed_loses_neither_the_model_nor_the_users_files(project, model, exchanges, renames):
    (model / "notes").write_text("mine")
    before = snapshot(model)
    command = [sys.executable, "-c", KILLED_EXPORT, str(renames), str(exchanges)]
    assert subprocess.run(command, cwd=project.root, check=False).returncode == 9
    assert (model / "weights").exists() or not exchanges
    export._finish_swap(model)
    assert snapshot(model) == before


@pytest.mark.parametrize("fault", HARMS)
def test_a_broken_checkpoint_is_neither_exported_nor_shown_as_good(project, model, fault):
    before = snapshot(model)
    HARMS[fault](saved_at(project, 4))
    assert fault in project.besom("best", "sweep.toml", "--export", "model", expect=2).text
    assert snapshot(model) == before
    assert f"is broken ({fault})" in project.besom("best", "sweep.toml").text
    assert project.results().best.checkpoint is None
    assert project.trials()[0]["checkpoint"] is None
