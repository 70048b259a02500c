"""What a failure does to a sweep, and the ways in which a sweep ends early."""

import pytest

from besom.engine import controller


@pytest.mark.parametrize(
    ("fault", "error"),
    [
        ("raise MemoryError('CUDA out of memory')", "MemoryError: CUDA out of memory"),
        ("import ctypes; ctypes.string_at(0)", "killed by SIGSEGV"),
        ("os._exit(4)", "exit code 4"),
        ("sys.exit('bad data')", "SystemExit: bad data"),
        ("os.killpg(0, signal.SIGKILL)", "killed by SIGKILL"),
    ],
)
def test_one_crash_is_recorded_with_its_reports_and_the_rest_run(project, fault, error):
    project.code(f"""
        def train(config):
            besom.report(step=1, loss=config["a"])
            if config["a"] == 1:
                {fault}
    """)
    project.sweep("minimize = 'loss'\nparams.a = [1, 2, 3]")
    assert error in project.run(expect=1).text
    results = project.results()
    assert [trial.state for trial in results.trials] == ["failed", "done", "done"]
    assert results.trials[0].metrics == {"loss": 1}
    assert results.best.params == {"a": 2}


def test_retry_failed_reruns_only_the_failures_and_keeps_their_logs(project):
    project.code("def train(config): note(config['a']); 1 / (config['a'] % 4)")
    project.sweep(f"params.a = {list(range(1, 13))}")
    project.run(expect=1)
    project.edit("1 / ", "print('mended'); ", "train.py")
    assert "--retry-failed" in project.run(expect=1).text
    assert len(project.calls()) == 12
    project.run("--retry-failed")
    assert sorted(project.calls()[12:]) == [4, 8, 12]
    retried = project.results().trials[3]
    assert (retried.state, retried.attempts) == ("done", 2)
    logs = project.besom("logs", "sweep.toml", retried.id).out
    assert logs.index("ZeroDivisionError") < logs.index("mended")


@pytest.mark.parametrize(("retries", "state"), [(1, "failed"), (2, "done")])
def test_retries(project, retries, state):
    project.code("def train(config): note(1); assert os.path.getsize('calls') > 4")
    project.sweep(f"retries = {retries}")
    project.run(expect=int(state == "failed"))
    assert [(trial["state"], trial["attempts"]) for trial in project.trials()] == [(state, retries + 1)]


def test_alike_first_failures_halt_with_the_traceback_and_the_same_command_goes_on(project):
    project.code("def train(config):\n    note(config['a'])\n    return confg['a']")
    project.sweep(f"params.a = {list(range(30))}")
    output = project.run(expect=1)
    assert "return confg['a']" in output.err and "Halted" in output.out
    assert len(project.calls()) <= 6
    project.edit("confg", "config", "train.py")
    project.run()
    assert project.states() == ["done"] * 30


def test_a_corner_that_always_fails_does_not_halt_the_sweep_for_good(project):
    project.code("def train(config): assert config['a'] >= 6")
    project.sweep(f"params.a = {list(range(12))}")
    for _ in range(2):
        project.run(workers=1, expect=1)
    assert project.states() == ["done"] * 6 + ["failed"] * 6


def test_fail_fast(project):
    project.code("def train(config): assert config['a'] != 2")
    project.sweep("fail_fast = true\nparams.a = [1, 2, 3]")
    assert "fail_fast" in project.run(workers=1, expect=1).text
    assert project.states() == ["done", "failed"]


def test_a_misspelt_objective_is_named_beside_the_nearest_metric_and_costs_no_rerun(project):
    project.code("def train(config): note(config['a']); return {'accuracy': 1, 'val_loss ': config['a']}")
    project.sweep("minimize = 'val_loss'\nparams.a = [1, 2, 3]")
    text = project.run(workers=1, expect=1).text
    assert "'val_loss' was never reported; the nearest metric that was is 'val_loss '" in text
    assert project.calls() == [1]
    project.edit("val_loss", "val_loss ")
    project.run(workers=1)
    assert project.calls() == [1, 2, 3]


def test_nan_infinity_and_none_diverge_and_never_win(project):
    project.code("def train(config): return {'loss': config['a'] and float(config['a'])}")
    project.sweep("minimize = 'loss'\nparams.a = ['nan', '-inf', { expr = 'None' }, '5']")
    project.run()
    assert [(trial["state"], trial["metrics"]["loss"]) for trial in project.trials()] == [
        *[("diverged", None)] * 3,
        ("done", 5),
    ]
    assert [(each["score"], each["n"]) for each in project.besom("best", "sweep.toml", "--json").json()] == [
        (5, 1),
        *[(None, 0)] * 3,
    ]


def test_an_earlier_number_does_not_stand_in_for_a_last_report_that_is_none(project):
    project.code("def train(config): besom.report(loss=0.9); besom.report(loss='overflow')")
    project.sweep("minimize = 'loss'")
    project.run()
    assert (project.states(), project.results().best) == (["diverged"], None)


def test_stop_at_holds_on_a_second_run_too(project):
    project.code("def train(config): return config['a']")
    project.sweep("maximize = 'score'\nstop_at = 3\nparams.a = [1, 2, 3, 4, 5]")
    for _ in range(2):
        assert "stop_at = 3 was reached" in project.run(workers=1).text
        assert project.states() == ["done"] * 3


def test_a_time_budget_ends_an_endless_search_and_leaves_nothing_running(project, monkeypatch):
    monkeypatch.setattr(controller, "OVERTIME_SECONDS", 0.1)
    project.code("def train(config): time.sleep(1000)")
    project.sweep("budget.time = '1s'\nparams.x = { min = 0.0, max = 1.0 }")
    assert "time budget" in project.run().text
    assert project.states() == ["queued"] * 2


def test_a_budget_of_steps(project):
    project.code("def train(config): [besom.report(step=step + 1, loss=1) for step in range(10)]")
    project.sweep("budget.steps = 40\n[params]\na = [1, 2]\nx = { min = 0.0, max = 1.0 }")
    project.run(workers=1)
    assert project.states() == ["done"] * 8


@pytest.mark.parametrize("search", ["random", "quasirandom", "bayes", "tpe", "cmaes"])
def test_a_small_space_is_exhausted_without_repeats(project, search):
    project.code("def train(config): note(config); return config['a']")
    space = "[params]\na = { min = 1, max = 3 }\nb = { choice = ['x', 'y'] }"
    project.sweep(f"search = '{search}'\nminimize = 'loss'\nsamples = 20\n{space}")
    assert "space exhausted" in project.run(workers=4).out
    assert sorted((call["a"], call["b"]) for call in project.calls()) == [(a, b) for a in (1, 2, 3) for b in "xy"]


@pytest.mark.parametrize(
    ("place", "remedy"), [("besom.trial().dir", "Repeat the command"), ("'/x'", "Add --retry-failed")]
)
def test_a_trial_that_the_sweeps_folder_refused_is_tried_again(project, place, remedy):
    project.code(f"""
        def train(config):
            if config["a"] == 2 and not os.path.exists("mended"):
                raise PermissionError(13, os.strerror(13), str({place}))
    """)
    project.sweep("params.a = [1, 2]")
    assert f"{remedy} to run the failed trials again" in project.run(expect=1).out
    project.touch("mended")
    project.run(expect=int(remedy.startswith("Add")))
