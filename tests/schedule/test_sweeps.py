"""Schedules as the command line shows them, and with real processes."""

import pytest

HEAD = "minimize = 'loss'\nsamples = 4\nparams.lr = { min = 0.01, max = 0.4 }\n"
TRAIN = """
def train(config):
    trial = besom.trial()
    done, rates = json.loads((trial.checkpoint / "state").read_text()) if trial.checkpoint else (0, [])
    for step in range(done + 1, 5):
        rates.append(config["lr"])
        note([trial.id, step])
        state = json.dumps([step, rates])
        besom.report(step=step, loss=1 / sum(rates), save=lambda folder: (folder / "state").write_text(state))
"""


@pytest.mark.parametrize(
    ("schedule", "lines"),
    [
        ("method = 'asha', min_step = 0.25, max_step = 3", ["rungs 0.25, 0.75, 2.25; a full training ends at step 3"]),
        (
            "method = 'hyperband', min_step = 2, max_step = 19",
            ["rungs 2, 6;", "bracket 1: 9 to step 2, 3 to step 6, 1 to step 19"],
        ),
        ("method = 'hyperband', min_step = 7, max_step = 19", ["rungs none", "every trial runs to its end"]),
        ("max_step = 27", ["auto: rungs 1, 3, 9;"]),
        ("method = 'pbt', interval = 2, max_step = 6, frozen = 'lr'", ["rungs 2, 4;", "frozen: lr"]),
    ],
)
def test_plan_prints_the_rungs(project, schedule, lines):
    project.sweep(HEAD + f"schedule = {{ {schedule} }}", "command = 'true {args}'")
    text = project.besom("plan", "sweep.toml").text
    assert [line for line in lines if line not in text] == []


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("schedule = 'asha'", "max_step is missing"),
        ("schedule = { method = 'ahsa', max_step = 9 }", "'asha'"),
        ("schedule = { max_step = 9, min_stpe = 1 }", "min_step"),
        ("schedule = { max_step = 0 }", "max_step"),
        ("schedule = { max_step = nan }", "max_step"),
        ("schedule = { max_step = '9' }", "max_step"),
        ("schedule = { max_step = 9, min_step = 10 }", "beyond max_step"),
        ("schedule = { max_step = 9, eta = 1 }", "eta"),
        ("schedule = { max_step = 9, eta = 1.001 }", "raise eta"),
        ("schedule = { max_step = 9, interval = 1 }", "an option of median or pbt"),
        ("schedule = { method = 'pbt', max_step = 9, interval = 1e-6 }", "set interval to"),
        ("schedule = { method = 'pbt', max_step = 9, frozen = ['lrr'] }", "'lr'"),
        ("schedule = { method = 'pbt', max_step = 9 }\nreps = 2", "cannot have reps"),
        ("schedule = { method = 'median', max_step = 9 }\nmaximize = 'speed'", "schedule"),
    ],
)
def test_a_bad_schedule_is_refused(project, keys, message):
    project.sweep(HEAD + keys, "command = 'true {args}'")
    assert message in project.refusal()


@pytest.mark.parametrize("method", ["auto", "bohb"])
def test_paused_processes_resume_with_no_step_repeated(project, method):
    project.code(TRAIN)
    project.sweep(HEAD + f"schedule = {{ method = '{method}', max_step = 4, eta = 2 }}")
    project.run()
    trials = project.results().trials
    assert {trial.state for trial in trials} == {"done", "stopped"}
    assert sorted(project.calls()) == sorted([trial.id, step + 1] for trial in trials for step in range(trial.step))
    assert all(trial.stop["step"] == trial.step for trial in trials if trial.state == "stopped")


def test_a_clone_trains_with_its_own_rate_from_its_parents_state(project):
    project.code(TRAIN)
    project.sweep(HEAD + "schedule = { method = 'pbt', interval = 2, max_step = 4 }")
    project.run()
    trials = {trial.id: trial for trial in project.results().trials}
    (clone,) = (trial for trial in trials.values() if trial.parent)
    own, inherited = clone.params["lr"], trials[clone.parent].params["lr"]
    assert own != inherited
    assert clone.metrics["loss"] == pytest.approx(1 / (2 * inherited + 2 * own))
    assert len(project.calls()) == 4 * 4


def test_reps_of_a_program_that_saves_nothing_stop_together_on_one_worker(project):
    project.write("train.sh", 'for step in 1 2 3; do echo "besom: {\\"step\\": $step, \\"loss\\": $1}"; done')
    keys = "minimize = 'loss'\nreps = 2\nparams.x = [1, 2]\nschedule = { method = 'asha', max_step = 3 }"
    project.sweep(keys, "command = 'sh train.sh {x}'")
    project.run(workers=1)
    assert project.results().best.params == {"x": 1}
    assert "paused" not in project.states()
