import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

import besom
from besom.engine.runs import _losses
from besom.state.attempts import Job, Objective
from besom.state.curves import Curve
from besom.state.windows import BestWindow


def scores(curves, **keys):
    length = max(map(len, curves))
    schedule = {"method": "plateau", "patience": 99, "max_step": length}
    direction = {} if "maximize" in keys else {"minimize": "loss"}
    optimizer = besom.Optimizer({"which": list(range(len(curves)))}, schedule=schedule, **direction, **keys)
    while job := optimizer.ask():
        optimizer.tell(job, loss=curves[job.params["which"]][job.until - 1])
    return optimizer.results


@pytest.mark.parametrize(
    ("score", "expected", "step"),
    [
        ({"last": 3}, 5.0, 6),
        ({"best": 3}, 3.0, 3),
        ({"best": 1}, 0.0, 1),
        ({"last": 50}, 4.0, 6),
        ({"best": 50}, 4.0, 6),
    ],
)
def test_a_window_is_the_mean_of_reports_in_a_row(score, expected, step):
    best = scores([[0, 8, 1, 0, 9, 6]], score=score).best
    assert (best.score, best.step) == (expected, step)


def test_one_lucky_report_does_not_win():
    curves = [[5, 5, 5, 5, 1], [3, 3, 3, 3, 3]]
    assert scores(curves).best.params == {"which": 0}
    for score in ({"last": 4}, {"best": 3}):
        assert scores(curves, score=score).best.params == {"which": 1}
        assert scores(curves, score=score, maximize="loss").best.params == {"which": 0}


def test_a_schedule_judges_by_the_same_window():
    def survivors(score):
        schedule = {"method": "asha", "min_step": 3, "max_step": 9, "promote": True}
        optimizer = besom.Optimizer({"which": [0, 1, 2]}, minimize="loss", schedule=schedule, score=score)
        curves = [[9, 9, 1, *[9] * 6], [4] * 9, [5] * 9]
        while job := optimizer.ask():
            for step in range(job.start + 1, job.until + 1):
                optimizer.tell(job, step=step, loss=curves[job.params["which"]][step - 1])
        return [trial.params["which"] for trial in optimizer.results.trials if trial.state == "done"]

    assert survivors("last") == survivors("best") == [0]
    assert survivors({"last": 3}) == survivors({"best": 3}) == [1]


@given(
    values=st.lists(st.sampled_from([0.0, 1.0, 2.5, 7.0, math.nan]), min_size=1, max_size=12),
    window=st.integers(1, 4),
    maximize=st.booleans(),
    resumed_at=st.integers(0, 12),
)
def test_a_trial_keeps_the_checkpoint_of_the_window_that_scores_also_across_attempts(
    values, window, maximize, resumed_at
):
    objective = Objective("loss", maximize, window)
    job = Job("t", "t", 1, 0, 0, {}, "", "", "", objectives=[objective], save_best=True)
    best = BestWindow(job)
    kept = None
    for index, value in enumerate(values):
        if index == resumed_at:
            job.best_loss = best.loss
            job.recent_losses = list(best.recent)
            best = BestWindow(job)
        if best.is_improved_by({"loss": value}):
            kept = index
    curve = Curve()
    curve.steps.extend(range(1, len(values) + 1))
    curve.values.extend(values)
    assert curve.scored(objective, "best") == (len(values) - 1 if kept is None else kept)
    if kept is not None:
        trial = type("Trial", (), {"curves": {"loss": curve}, "status": "done"})
        assert _losses(trial, objective, "best")[-1] == objective.loss(curve.score(objective, "best"))


def test_a_sweep_saves_the_best_window_counts_a_returned_value_once_and_is_ranked_again_without_a_run(project):
    project.code("""
        def train(config):
            note(1)
            for step, loss in enumerate([0, 9, 2, 1, 3, 8, 7], 1):
                besom.report(step=step, loss=loss, save=lambda folder: (folder / "step").write_text(str(step)))
            return loss
    """)
    project.sweep("minimize = 'loss'\nscore = { best = 3 }")
    assert "best mean of 3 reports" in project.run().text
    best = project.results().best
    assert (best.score, (best.checkpoint / "step").read_text()) == (2.0, "5")
    project.edit("best = 3", "last = 3")
    project.run()
    assert project.results().best.score == project.trials()[0]["score"] == 6.0
    assert len(project.calls()) == 1


@pytest.mark.parametrize(
    "score", ["mean!", 5, {"last": 0}, {"last": 2.5}, {"last": 2, "best": 2}, {"lats": 5}, {"best": True}]
)
def test_a_bad_rule_is_refused(score):
    with pytest.raises(besom.InputError, match=r"score: .*(is no rule; write|give a whole number)"):
        besom.Optimizer({"x": [1]}, minimize="loss", score=score)


def advice_on(curves, **keys):
    return [each for each in scores(curves, **keys).findings.advice if each.kind == "noise"]


def test_a_window_is_advised_only_where_noise_changes_the_winner():
    lucky = [5 + (-1) ** step for step in range(1, 12)]
    steady = [4.5 + 0.2 * (-1) ** step for step in range(11)]
    (advice,) = advice_on([lucky, steady])
    assert "score = { last = 5 }" in advice.edit
    assert not advice_on([lucky, steady], score={"last": 5})
    assert not advice_on([lucky, [value + 3 for value in steady]])
    overtaking = [20 - 1.6 * step for step in range(11)]
    assert not advice_on([overtaking, [4.5] * 11])


def test_an_optimizer_without_a_schedule_says_that_a_window_has_no_effect():
    with pytest.warns(UserWarning, match="score: its window has no effect"):
        besom.Optimizer({"x": [1]}, minimize="loss", score={"last": 3})
