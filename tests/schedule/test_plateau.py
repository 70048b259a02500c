"""The `plateau` schedule, which ends a run when its loss has stopped improving."""

import math
from pathlib import Path

import pytest
from schedule.simulation import Training, simulate, spec_of

import besom
from besom.common.errors import InputError


def sweep_of(*curves, sign=1, stride=1, score="last", **options):
    """Run one configuration with a rep for each curve. A curve's last value repeats until the 20th report."""

    def loss(job, step):
        curve = curves[job.rep]
        return sign * curve[min(round(step / stride), len(curve)) - 1]

    objective = {"minimize": "loss"} if sign == 1 else {"maximize": "acc"}
    training = Training(loss, stride=stride, last=20 * stride)
    schedule = {"method": "plateau"} | options
    return simulate(training, 2, params={"x": [1]}, reps=len(curves), score=score, schedule=schedule, **objective)


def ends(sweep):
    return [(trial.state, trial.step) for trial in sweep.trials()]


@pytest.mark.parametrize("sign", [1, -1], ids=["minimize", "maximize"])
@pytest.mark.parametrize("score", ["last", "best"])
@pytest.mark.parametrize(
    ("curve", "options", "step"),
    [
        pytest.param([3, 2, 1], {}, 8, id="the default patience is 5"),
        pytest.param([1], {"patience": 1}, 2, id="a tie is no improvement"),
        pytest.param([5, 6, 6, 4, 6], {"patience": 3}, 7, id="an improvement resets the count"),
        pytest.param([1, 9, 8, 7, 6], {"patience": 3}, 4, id="a recovery must beat the best"),
        pytest.param([9, 8, 7, 6], {"patience": 2, "min_delta": 2}, 3, id="a gain of min_delta is too small"),
        pytest.param([9, 8, 7, 6], {"patience": 3, "min_delta": 2}, 7, id="small gains add up"),
        pytest.param([3, 2, 1], {"max_step": 6}, 6, id="max_step comes first"),
        pytest.param(range(20, 0, -1), {"patience": 1}, 20, id="steady gains train to the end"),
    ],
)
def test_a_trial_is_done_when_its_patience_runs_out(curve, options, step, score, sign):
    assert ends(sweep_of(curve, sign=sign, score=score, **options)) == [("done", step)]


@pytest.mark.parametrize(("stride", "step"), [(0.25, 1), (500, 2000)])
def test_patience_counts_reports_and_not_steps(stride, step):
    assert ends(sweep_of([2, 1], stride=stride, patience=2)) == [("done", step)]


@pytest.mark.parametrize(("score", "step"), [("last", 4), ("best", 6)])
def test_reps_are_done_together_by_their_aggregate(score, step):
    """The mean of the reports is lowest at step 2, and the mean of the bests so far at step 4."""
    sweep = sweep_of([4, 2, 6, 8], [4, 4, 3, 2], score=score, patience=2)
    assert ends(sweep) == [("done", step), ("done", step)]


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({"patience": 1}, "loss was 2 at step 2, and did not improve in 1 more report"),
        (
            {"sign": -1, "min_delta": 0.5},
            "acc was -2 at step 2, and did not improve by more than 0.5 in 5 more reports",
        ),
    ],
)
def test_the_reason_names_the_last_improvement(keys, reason):
    (trial,) = sweep_of([3, 2, 4], **keys).trials()
    assert trial.stop_event.reason == reason


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"patience": 0}, "schedule.patience"),
        ({"patience": 2.5}, "schedule.patience"),
        ({"min_delta": -0.1}, "schedule.min_delta"),
        ({"min_delta": math.inf}, "schedule.min_delta"),
        ({"patiense": 2}, "schedule.patiense: unknown key.*patience"),
        ({"min_step": 2}, "min_step is an option of .*, not of plateau"),
        ({"method": "asha", "max_step": 9, "patience": 2}, "patience is an option of plateau, not of asha"),
    ],
)
def test_bad_keys_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        spec_of(samples=2, schedule={"method": "plateau"} | options)


def overfit(config):
    for step in range(1, 50):
        besom.report(
            step=step,
            loss=abs(step - config["turn"]),
            save=lambda folder, step=step: Path(folder, "at").write_text(str(step)),
        )


def test_a_real_trial_keeps_the_checkpoint_of_its_best_step(tmp_path):
    schedule = {"method": "plateau", "patience": 2}
    sweep = besom.Sweep(overfit, params={"turn": [1, 4]}, minimize="loss", score="best", schedule=schedule)
    trials = sweep.run(dir=tmp_path / "sweep").trials
    assert [(trial.state, trial.step) for trial in trials] == [("done", 3), ("done", 6)]
    assert [Path(trial.checkpoint, "at").read_text() for trial in trials] == ["1", "4"]
