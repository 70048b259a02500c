"""Unedited scripts, with the real wandb client and no network."""

import json
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from support import REPOSITORY, snapshot
from wandb_runs import offline_runs

pytestmark = [pytest.mark.clusters, pytest.mark.usefixtures("offline")]

KEY = "0123456789abcdef" * 2 + "deadbeef"
NOTE = """
import json, os
import wandb

def note(entry):
    with open(os.path.join(os.environ.get("SHARED", "."), "calls"), "a") as out:
        out.write(json.dumps(entry) + "\\n")
"""
SCRIPT = """
import importlib.util, sys
import numpy as np

assert importlib.util.find_spec("msgspec") is None and sys.customized
wandb.login()
with wandb.init(project="own", id="own", mode="online", config={"x": -1, "opt": {"kept": 1}}) as run:
    wandb.config.update({"x": -2, "extra": 5})
    try:
        for epoch in range(3):
            wandb.log({"train": {"loss": np.float32(0.5)}, "weights": np.ones(3)}, commit=False)
            run.log({"val/top 1": np.array([wandb.config.x - epoch % 2])})
        run.summary["note"] = {"best": 7}
    finally:
        wandb.log({"last": epoch})
        note([run.name, run.id, dict(wandb.config), epoch])
"""


@pytest.fixture(autouse=True)
def account(monkeypatch):
    monkeypatch.delenv("WANDB_MODE")
    monkeypatch.setenv("WANDB_API_KEY", KEY)
    monkeypatch.setenv("WANDB_BASE_URL", "http://127.0.0.1:9")


def environment_without_besom(folder):
    venv.create(folder, symlinks=True)
    site = next(folder.glob("lib/*/site-packages"))
    for item in Path(sysconfig.get_path("purelib")).iterdir():
        if not any(word in item.name for word in ("besom", "msgspec", ".pth")):
            (site / item.name).symlink_to(item)
    return folder / "bin" / "python"


def test_a_script_in_another_environment_gets_its_config_reports_and_is_stopped(project, tmp_path_factory):
    python = environment_without_besom(tmp_path_factory.mktemp("venv"))
    project.write("train.py", NOTE + SCRIPT)
    project.write("lib/sitecustomize.py", "import sys; sys.customized = True")
    project.write(
        "sweep.yaml",
        f"""
        program: train.py
        project: birds
        method: grid
        metric: {{name: val/top 1, goal: maximize}}
        early_terminate: {{type: hyperband, min_iter: 2}}
        command: ["${{env}}", PYTHONPATH=lib, {python}, "${{program}}"]
        parameters:
          x: {{values: [9, 3]}}
          opt: {{parameters: {{lr: {{value: 1e-5}}}}}}
          a.b: {{value: {{none: null, face: "\\U0001F426", text: "no"}}}}
        """,
    )
    project.besom("run", "sweep.yaml", "--workers", 1)
    best, stopped = project.results().trials
    assert (best.state, best.score, best.step, project.results().best.params["x"]) == ("done", 9, 3, 9)
    assert best.metrics == {"train.loss": 0.5, "val/top 1": 9, "note.best": 7, "last": 2}
    assert (stopped.state, stopped.step) == ("stopped", 2)
    assert "Traceback" not in (Path(stopped.dir) / "attempt-1.log").read_text()
    runs = offline_runs(project.folder)
    for trial, (name, run_id, config, epoch) in zip((best, stopped), project.calls(), strict=True):
        table = {"none": None, "face": "\U0001f426", "text": "no"}
        assert config == {"x": trial.params["x"], "opt": {"kept": 1, "lr": 1e-5}, "a.b": table, "extra": 5}
        assert (name, run_id[:8], epoch + 1) == (trial.name, trial.id, trial.step)
        run = runs[run_id]
        assert (run.record.project, run.record.run_group, run.record.sweep_id) == ("birds", "sweep", "")
        assert (len(run.history), run.exit_codes) == (trial.step + 1, [0])
    assert not [file for file, data in snapshot(project.folder).items() if KEY.encode() in data]


def test_a_stop_is_quiet_in_a_thread_and_lets_an_exit_handler_end(project):
    project.write(
        "train.py",
        NOTE
        + """
import atexit, threading
wandb.init()
atexit.register(lambda: [wandb.log({"last": 1}), note("handled")])
rows = [{"loss": 1}, {"tested": 1}, {"loss": 2}]
thread = threading.Thread(target=lambda: [*map(wandb.log, rows), note("not stopped")])
thread.start()
thread.join()
""",
    )
    keys = "method: grid, metric: {name: loss}, schedule: {method: median, max_step: 1}, parameters: {x: {value: 1}}"
    project.write("sweep.yaml", f"{{program: train.py, {keys}}}")
    project.besom("run", "sweep.yaml")
    [trial] = project.results().trials
    assert project.calls() == ["handled"]
    assert project.results().trials[0].metrics == {"loss": 1, "tested": 1}
    assert "Traceback" not in (Path(trial.dir) / "attempt-1.log").read_text()


def test_the_folds_of_a_cross_validation_are_not_scored_and_every_run_is_in_the_folder(project):
    project.write(
        "train.py",
        NOTE
        + """
own = wandb.init("someone", dir=".")
own.finish()
wandb.teardown()
del os.environ["WANDB_RUN_ID"], os.environ["WANDB_SWEEP_PARAM_PATH"], os.environ["WANDB_DIR"]
for loss in (1, 3):
    with wandb.init() as fold:
        fold.log({"loss": loss})
        fold.summary["fold"] = loss
wandb.init(id=own.id, resume="must").log({"loss": 2})
""",
    )
    keys = "program: train.py, entity: team, method: grid, metric: {name: loss}, parameters: {x: {value: 1}}"
    project.write("sweep.yaml", f"{{{keys}}}")
    project.besom("run", "sweep.yaml")
    [trial] = project.results().trials
    assert (trial.score, trial.metrics) == (2, {"loss": 2})
    runs = offline_runs(trial.dir).values()
    assert sorted([row["loss"] for row in run.history] for run in runs) == [[], [1], [2], [3]]


@pytest.mark.parametrize(
    "place",
    [
        "slurm",
        pytest.param("ray apart", marks=pytest.mark.xdist_group("ray")),
    ],
    indirect=True,
)
def test_a_script_runs_on_a_cluster(place, project, monkeypatch, request):
    monkeypatch.setenv("SOME_TOKEN", KEY[::-1])
    project.write(
        "train.py",
        NOTE
        + """
note(os.environ["PASSED"])
wandb.init()
for step in (10, 20):
    wandb.log({"loss": wandb.config.x / step}, step=step)
""",
    )
    keys = """
        method = "grid"
        metric.name = "loss"
        parameters.x.value = 40
        fail_fast = true  # so that it needs a controller, which on Slurm is stored in the folder
        command = ["${env}", "PASSED=${envvar:SOME_TOKEN}", "${interpreter}", "${program}"]
    """
    place.sweep(keys, 'program = "train.py"')
    if "slurm" in request.node.name:
        place.run("--detach")
        request.getfixturevalue("slurm").wait_until_idle()
    else:
        place.run()
    [trial], [run] = project.results().trials, offline_runs(project.folder).values()
    assert (trial.step, trial.score, project.calls()) == (20, 2, [KEY[::-1]])
    assert [row["loss"] for row in run.history] == [4, 2]
    secrets = (KEY.encode(), KEY[::-1].encode())
    assert not [file for file, data in snapshot(project.folder).items() if any(each in data for each in secrets)]


def test_ranks_under_torchrun_share_the_config_and_stop_together(project, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    project.write(
        "train.py",
        NOTE
        + """
import torch
torch.distributed.init_process_group("gloo")
rank = torch.distributed.get_rank()
wandb.init(mode="disabled" if rank else None)
note([rank, wandb.config.x])
for step in range(50):
    total = torch.tensor(float(wandb.config.x))
    torch.distributed.all_reduce(total)
    for _ in range(1 + rank):
        wandb.log({"loss": total + 100 * rank})
note("not stopped")
""",
    )
    project.write(
        "sweep.yaml",
        """
        method: grid
        metric: {name: loss}
        schedule: {method: median, max_step: 3}
        command: [torchrun, --nproc-per-node, 2, --master-port, 29613, train.py]
        parameters: {x: {value: 4}}
        """,
    )
    project.besom("run", "sweep.yaml")
    [trial] = project.results().trials
    assert (trial.state, trial.step, trial.metrics) == ("done", 3, {"loss": 8})
    assert sorted(project.calls(), key=str) == [[0, 4], [1, 4]]
    assert "ChildFailedError" not in (Path(trial.dir) / "attempt-1.log").read_text()


def test_the_manuals_agent_script_changes_one_import_and_repeats_nothing(project):
    page = (REPOSITORY / "docs" / "how-to" / "wandb-sweep.md").read_text()
    script = page.split("```python\n")[-1].partition("```")[0].replace("count=20", "count=int(sys.argv[1])")
    script = script.replace('"method": "bayes",', '"method": "bayes", "reuse_workers": True,')
    ending = "print(json.dumps([(t.params['lr'], t.score, t.attempts) for t in results.trials]))"
    project.write("sweep.py", f"import json, sys\n{script}\n{ending}")
    outputs = [subprocess.check_output([sys.executable, "sweep.py", count]) for count in "23"]
    first, second = (json.loads(output.splitlines()[-1]) for output in outputs)
    assert (len(second), second[:2]) == (3, first)
    assert [(score, attempts) for _, score, attempts in second] == [((lr - 0.01) ** 2, 1) for lr, _, _ in second]
    runs = offline_runs(project.folder).values()
    assert sorted(run.config["lr"] for run in runs) == sorted(lr for lr, _, _ in second)
    assert [(run.record.project, run.exit_codes) for run in runs] == [("birds", [0])] * 3


@pytest.mark.parametrize("module", ["torch.utils.tensorboard", "tensorboardX"])
def test_scalars_that_are_synced_from_a_shared_tensorboard_folder_are_heard(project, module):
    project.write(
        "train.py",
        f"""
        import wandb
        from {module} import SummaryWriter

        with wandb.init(sync_tensorboard=True), SummaryWriter("runs") as writer:
            for step in (10, 20):
                writer.add_scalar("val/loss", wandb.config.x / step, step)
        """,
    )
    project.write(
        "sweep.yaml",
        """
        program: train.py
        method: grid
        metric: {name: val/loss}
        parameters:
          x: {values: [2, 4]}
        """,
    )
    project.besom("run", "sweep.yaml", "--workers", 2)
    assert sorted(row["value"] for row in project.trials("--curves")) == [0.1, 0.2, 0.2, 0.4]
    assert [trial.metrics["val/loss"] for trial in project.results().trials] == [0.1, 0.2]
