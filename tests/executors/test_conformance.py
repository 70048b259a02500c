"""What every executor does alike."""

import signal

import pytest

from support import STEPPER, is_alive, wait_until

ON_SLURM = [pytest.mark.clusters]
ON_RAY = [pytest.mark.clusters, pytest.mark.xdist_group("ray")]
pytestmark = pytest.mark.parametrize(
    "place",
    [
        "local",
        pytest.param("slurm", marks=ON_SLURM),
        pytest.param("slurm pool", marks=ON_SLURM),
        pytest.param("ray", marks=ON_RAY),
        pytest.param("ray apart", marks=ON_RAY),
    ],
    indirect=True,
)
ALL_STEPS = list(range(1, 11))
UNTIL_ORDERED = """
def wait_for_order():
    orders = pathlib.Path(os.environ["BESOM_ATTEMPT"]).with_suffix(".orders")
    while not (shared("go").exists() or (orders.exists() and "pause" in orders.read_text())):
        time.sleep(0.01)
"""


def test_a_function_with_its_modules_data_logs_files_retries_and_limits(project, place):
    project.write("helpers/offset.py", "def read(): return int(open('data.txt').read())")
    project.write("data.txt", "100")
    project.code("""
        from helpers import offset
        def train(config):
            mark, kind = besom.trial().dir / "mark", config["kind"]
            print("working on", kind)
            if kind == "flaky" and not mark.exists():
                mark.touch()
                raise OSError("the first time")
            if kind == "hangs" and not mark.exists():
                note(subprocess.Popen(["sleep", "1000"], start_new_session=True).pid)
                mark.touch()
                time.sleep(1000)
            assert kind != "broken", "always"
            mark.write_text(kind)
            return offset.read() + len(kind)
    """)
    place.sweep(
        "minimize = 'loss'\nretries = 1\nresources.timeout = 4\nparams.kind = ['hangs', 'ok', 'flaky', 'broken']"
    )
    assert "AssertionError: always" in place.run(workers=4, expect=1)
    trials = project.results().trials
    expected = [("done", 2, 105), ("done", 1, 102), ("done", 2, 105), ("failed", 2, None)]
    assert [(trial.state, trial.attempts, trial.score) for trial in trials] == expected
    assert [(trial.dir / "mark").read_text() for trial in trials[:3]] == ["hangs", "ok", "flaky"]
    assert "working on flaky" in (trials[2].dir / "attempt-2.log").read_text()
    assert not is_alive(project.calls()[0])


def test_a_command_with_a_config_file_under_a_searcher(project, place):
    project.write("train.sh", 'echo "loss=$(tr -dc 0-9 < "$1")" && cp "$1" "$2/seen"')
    keys = "minimize = 'loss'\nsamples = 3\nmetrics.loss = 'loss=(\\d+)'\nparams.x = { min = 1, max = 99 }"
    place.sweep(keys, "command = 'sh train.sh {config} {trial.dir}'")
    place.run(workers=3)
    trials = project.results().trials
    assert [trial.score for trial in trials] == [trial.params["x"] for trial in trials] and len(trials) == 3
    assert all((trial.dir / "seen").read_text() == (trial.dir / "config.json").read_text() for trial in trials)


@pytest.mark.parametrize("schedule", ["method = 'bohb', min_step = 3", "method = 'pbt', interval = 5"])
def test_schedules_pause_resume_and_clone(project, place, schedule):
    project.code(STEPPER)
    space = "params.x = { min = 0.0, max = 1.0 }"
    place.sweep(f"minimize = 'loss'\nsamples = 4\nschedule = {{ {schedule}, max_step = 10 }}\n{space}")
    place.run(workers=4)
    results = project.results()
    assert set(project.states()) == {"done", "stopped"}
    assert (results.best.step, (results.best.checkpoint / "step").read_text()) == (10, "10")
    assert all(steps == list(range(steps[0], steps[-1] + 1)) for steps in project.steps_run())
    assert any(trial.parent for trial in results.trials) == any(steps[0] == 6 for steps in project.steps_run())
    assert any(trial.parent for trial in results.trials) == ("pbt" in schedule)


def test_an_interrupted_sweep_saves_and_goes_on_under_another_executor(project, place):
    project.code(STEPPER.replace('wait_for("go")', "wait_for_order()") + UNTIL_ORDERED)
    place.sweep("minimize = 'loss'\nparams = { wait = 5, x = [1, 2] }")
    run = place.start(workers=1)
    wait_until(lambda: len(project.calls()) == 5 and project.results().trials[0].step == 4)
    assert project.states().count("running") == 1
    run.send_signal(signal.SIGINT)
    assert run.wait() == 130
    assert "running" not in project.states()
    project.touch("go")
    project.run()
    assert project.steps_run() == [ALL_STEPS] * 2
    assert project.states() == ["done"] * 2


def test_a_killed_controller_loses_and_repeats_no_finished_trial(project, place):
    project.code(STEPPER)
    place.sweep("minimize = 'loss'\ncheckpoints.every = 4\nparams.wait = [0, 5, 6]")
    run = place.start()
    wait_until(lambda: len(project.calls()) == 21 and [trial.step for trial in project.results().trials] == [10, 4, 5])
    run.kill()
    run.wait()
    project.touch("go")
    place.run()
    assert project.states() == ["done"] * 3
    assert [row["step"] for row in project.trials("--curves")] == ALL_STEPS * 3
    assert all(steps[:5] == ALL_STEPS[:5] and steps.count(1) == 1 for steps in project.steps_run())


RANKS = """
def train(config):
    trial, step = besom.trial(), 0
    assert (trial.rank, trial.world_size) == (int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"]))
    try:
        for step in range(1, 100):
            if config["x"] == 9 and step == 2:
                assert trial.rank != 3, "bad batch"
                time.sleep(1000)
            besom.report(step=step, loss=config["x"] + trial.rank)
    finally:
        note([config["x"], trial.rank, trial.local_rank, step, trial.init_method])
"""


def test_ranks_share_parameters_report_once_and_stop_or_fail_together(project, place, request):
    project.code(RANKS)
    schedule = "schedule = { method = 'asha', min_step = 3, max_step = 6, eta = 2 }"
    place.sweep(f"minimize = 'loss'\n{schedule}\nresources = {{ nodes = 2, tasks_per_node = 2 }}\nparams.x = [1, 2, 9]")
    assert "rank 3: AssertionError: bad batch" in place.run(workers=1, expect=1)
    assert [trial.state for trial in project.results().trials] == ["done", "stopped", "failed"]
    curves = [(row["step"], row["value"]) for row in project.trials("--curves")]
    assert curves == [*((step, 1) for step in range(1, 7)), *((step, 2) for step in range(1, 4)), (1, 9)]
    calls = sorted(call for call in project.calls() if call[0] != 9)
    per_node = 4 if "local" in request.node.name else 2
    assert [call[:4] for call in calls] == [[x, r, r % per_node, end] for x, end in [(1, 7), (2, 3)] for r in range(4)]
    assert len({(call[0], call[4]) for call in calls}) == len({call[4] for call in calls}) == 2


def test_an_optuna_objective(project, place):
    project.code("""
        import optuna
        def objective(trial):
            if trial.suggest_int("n", 1, 2) == 2:
                raise optuna.TrialPruned
            return trial.suggest_float("x", 0, 1)
    """)
    place.sweep("minimize = 'value'\nparams.n = [1, 2]\nparams.x = 0.5", "optuna = 'train.py:objective'")
    place.run()
    found = [(trial.state, trial.params, trial.score) for trial in project.results().trials]
    assert found == [("done", {"n": 1, "x": 0.5}, 0.5), ("stopped", {"n": 2}, None)]


def test_a_running_sweep_takes_a_cancel_an_added_configuration_and_an_edit(project, place):
    def trial_at(x):
        return next(trial for trial in project.results().trials if trial.params["x"] == x)

    def started():
        return [id for id, step in project.calls() if step == 1]

    project.code(STEPPER)
    place.sweep("minimize = 'loss'\nparams = { wait = 3, x = [1, 2, 3] }")
    run = place.start(workers=1)
    wait_until(lambda: len(project.calls()) == 3 and trial_at(1).step == 2)
    assert "It runs next" in project.besom("add", "sweep.toml", "x=0.5").out
    project.besom("cancel", "sweep.toml", trial_at(1).name)  # it is stuck, so it has to be killed
    wait_until(lambda: len(project.calls()) == 6)
    assert started() == [trial_at(1).id, trial_at(0.5).id]

    project.edit("[1, 2, 3]", "[1, 3, 4]")
    assert "It has 2 workers now" in place.run("--update", workers=2)
    wait_until(lambda: len(project.calls()) == 9)
    project.touch("go")
    assert run.wait() == 0, run.stdout.read()
    states = {trial.params["x"]: (trial.state, trial.attempts) for trial in project.results().trials}
    assert states == {1: ("stopped", 1), 0.5: ("done", 1), 3: ("done", 1), 4: ("done", 1)}
    assert project.steps_run() == [[1, 2, 3], *[ALL_STEPS] * 3]
    assert project.results().best.params["x"] == 0.5
