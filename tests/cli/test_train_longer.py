"""A training's length in an ignored parameter: what is recorded, rerun and ranked is what ran."""

import pytest
from schedule.simulation import simulate

import besom
from besom.analysis.findings import SweepAnalysis

TRAIN = """
def train(config):
    checkpoint = besom.trial().checkpoint
    first = int((checkpoint / "epoch").read_text()) + 1 if checkpoint else 1
    for epoch in range(first, config["epochs"] + 1):
        loss = (config["lr"] - 0.1) ** 2 + 1 / epoch
        besom.report(step=epoch, loss=loss, save=lambda folder: (folder / "epoch").write_text(str(epoch)))
"""
SWEEP = """
minimize = "loss"
ignore = ["epochs"]
schedule = { method = "asha", max_step = { expr = "epochs" } }
params = { lr = [0.3, 0.2, 0.1, 0.5], epochs = 9 }
"""


@pytest.fixture
def swept(project):
    project.code(TRAIN)
    project.sweep(SWEEP)
    project.run(workers=1)
    return project


def rerun(project, *arguments):
    text = project.besom("rerun", "sweep.toml", *arguments).text
    best = besom.load(project.root / "sweeps/sweep-rerun").best
    return text, (best.params["epochs"], best.step)


def finished(project):
    trials = project.results().trials
    return {trial.params["lr"]: (trial.params["epochs"], trial.step) for trial in trials if trial.state == "done"}


def words(output):
    return " ".join(output.text.split())


@pytest.mark.parametrize("flags", [["--resume"], []])
def test_another_value_of_an_ignored_parameter_is_another_rerun(swept, flags):
    assert rerun(swept, "epochs=12", *flags)[1] == (12, 12)
    text, result = rerun(swept, "epochs=15", *flags)
    assert result == (15, 15)
    assert "epochs=15 (was 9)" in text
    assert "has run before" not in text
    assert "Not reproduced" not in text
    assert "has run before" in rerun(swept, "epochs=15", *flags)[0]


def test_results_and_reruns_have_the_value_that_the_latest_attempt_got(swept):
    swept.run("epochs=27")
    assert swept.results().best.params == {"lr": 0.1, "epochs": 27}
    assert all((trial.params["epochs"] == 27) == (trial.step > 9) for trial in swept.results().trials)
    assert '"epochs": 27' in swept.besom("rerun", "sweep.toml", "--print").out
    text, result = rerun(swept)
    assert result == (27, 27)
    assert "Reproduced" in text
    assert "`version`" not in rerun(swept, "epochs=30", "--resume")[0]
    stopped = swept.besom("rerun", "sweep.toml", "--trial", "lr0.5")
    assert "last ran with max_step 9, and the leaders with 27" in words(stopped)


def test_each_rep_keeps_the_value_that_it_got(project):
    project.code(TRAIN)
    project.sweep('minimize = "loss"\nignore = ["epochs"]\nparams = { lr = 0.1, epochs = 2 }')
    project.run()
    project.run("epochs=3", "--set", "reps=2")
    assert sorted((trial.params["epochs"], trial.step) for trial in project.results().trials) == [(2, 2), (3, 3)]


@pytest.mark.parametrize("given", [9, 12])
def test_an_added_trial_follows_a_raise(swept, given):
    swept.besom("add", "sweep.toml", "lr=0.11", f"epochs={given}")
    assert besom.ls(swept.root)[0]["state"] == "unfinished"
    assert ("differ in length" in words(swept.run())) == (given != 9)
    assert finished(swept)[0.11] == (given, given)
    swept.besom("add", "sweep.toml", "lr=0.12")
    swept.run()
    assert finished(swept)[0.12] == (9, 9)
    assert "differ in length" not in words(swept.run("epochs=27"))
    assert finished(swept).keys() >= {0.1, 0.11, 0.12}
    assert set(finished(swept).values()) == {(27, 27)}


def test_an_added_trial_may_not_be_shorter(swept):
    swept.besom("add", "sweep.toml", "lr=0.11", "epochs=3")
    assert "would end at step 3" in words(swept.run())
    assert 0.11 not in finished(swept)


def test_leaders_that_train_no_further_are_told_of_beside_a_longer_added_trial(swept):
    swept.besom("add", "sweep.toml", "lr=0.4", "epochs=30")
    text = words(swept.run("--set", "schedule.max_step=18"))
    assert "only added trials got beyond step 9" in text
    assert "differ in length, from step 9 to step 18" in text
    assert "differ in length" in words(swept.besom("results", "sweep.toml"))


def test_sweeps_of_different_lengths_show_their_steps(swept):
    swept.run("epochs=27", "--dir", "longer")
    text = words(swept.besom("results", swept.folder, "longer"))
    assert "not trained equally long" in text
    assert "loss step" in text


def test_cancel_suggests_no_other_trial(swept):
    text = words(swept.besom("cancel", "sweep.toml", "lr0.7", expect=2))
    assert "only those that `besom results` lists" in text
    assert "did you mean" not in text


def test_a_cancelled_trial_is_not_blamed_on_early_stopping():

    state = simulate(schedule={"method": "asha", "max_step": 9}, samples=9, search="random").state
    stopped = [trial for trial in state.trials.values() if trial.state == "stopped"]
    stopped[0].cancelled = True
    assert f"ended {len(stopped) - 1} trials" in " ".join(SweepAnalysis(state).findings.summary)
    for trial in stopped:
        trial.cancelled = True
    findings = SweepAnalysis(state).findings
    assert "stopping" not in " ".join([*findings.summary, *(advice.kind for advice in findings.advice)])
    assert "cut a winner" not in " ".join(findings.summary)


@pytest.mark.parametrize("space", [{"min": 0.0, "max": 1.0}, [1, 2]])
@pytest.mark.parametrize("value", ["abc", [1, 2]])
def test_only_a_number_is_added_among_numbers(space, value):
    optimizer = besom.Optimizer({"x": space}, minimize="loss")
    with pytest.raises(besom.InputError, match="are numbers"):
        optimizer.add({"x": value})
