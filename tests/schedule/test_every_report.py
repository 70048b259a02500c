"""A schedule from outside besom, which is asked at every report and ends runs as done."""

from pathlib import Path

import pytest
from pydantic import Field
from schedule.simulation import Simulation, Training, simulate, spec_of

import besom
from besom.common.errors import InputError
from besom.common.options import Count
from besom.schedule.every_report import EveryReportSchedule
from besom.schedule.method_options import MethodOptions
from besom.schedule.registry import SCHEDULES, SchedulePlugin
from besom.state import events
from besom.state.attempts import mark_after, reached
from besom.state.scoring import Standing, score_of, scored_checkpoint


class EnoughOptions(MethodOptions):
    below: float = Field(description="The loss that is good enough.")
    times: Count = Field(default=1, description="How many reports must be below it.")


class Enough(EveryReportSchedule):
    def __init__(self, context, options):
        super().__init__(context)
        self._options = options

    def reason_to_finish(self, steps, losses):
        if sum(loss < self._options.below for loss in losses) >= self._options.times:
            return "it is good enough"
        return None


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    plugin = SchedulePlugin(
        summary="Ends a trial that is good enough.",
        implementation=f"{__name__}:Enough",
        options=f"{__name__}:EnoughOptions",
        judges_every_report=True,
    )
    monkeypatch.setitem(SCHEDULES, "enough", plugin)


ENOUGH = {"method": "enough", "below": 0.5}
KEYS = {"params": {"x": [3, 20]}, "schedule": ENOUGH}


def falling(job, step):
    """Its mean over two reps is first below 0.5 at step x."""
    return job.params["x"] - step + job.rep / 2


def ends(sweep):
    return sorted({(trial.configuration.params["x"], trial.state, trial.step) for trial in sweep.trials()})


@pytest.mark.parametrize("step", [0, 1e-7, 0.25, 0.9989, 0.999, 1, 500, 10**15])
def test_any_later_step_reaches_the_mark_after_a_step(step):
    assert not reached(step, mark_after(step))
    assert reached(step * (1 + 1e-9) + 1e-8, mark_after(step))


@pytest.mark.parametrize(
    ("schedule", "message"),
    [
        ("enough", "below is missing. The loss"),
        (ENOUGH | {"times": 0}, "schedule.times"),
        (ENOUGH | {"eta": 2}, "eta is an option of auto or asha or hyperband or bohb, not of enough"),
        (ENOUGH | {"tims": 2}, "schedule.tims: unknown key"),
        ({"max_step": 9, "times": 2}, "times is an option of enough, not of auto"),
    ],
)
def test_its_keys_are_checked(schedule, message):
    with pytest.raises(InputError, match=message):
        spec_of(samples=2, schedule=schedule)


def test_its_keys_are_dumped_and_described_for_it_alone():
    spec = spec_of(samples=2, schedule=ENOUGH)
    assert spec.definition().schedule["below"] == 0.5
    assert spec.settings.schedule.describe() == ["enough: below = 0.5, times = 1"]
    assert spec.search.method == spec_of(samples=2).search.method
    other = spec_of(samples=2, schedule={"max_step": 9}).definition().schedule
    assert other == {"method": "auto", "max_step": 9, "eta": 3, "frozen": []}


@pytest.mark.parametrize("stride", [1, 0.0001, 0.25, 500])
@pytest.mark.parametrize("score", ["last", "best"])
def test_a_run_is_done_exactly_where_the_schedule_says(stride, score):
    training = Training(lambda job, step: -falling(job, step / stride), stride=stride)
    sweep = simulate(training, maximize="acc", score=score, **KEYS)
    assert ends(sweep) == [(3, "done", 3 * stride), (20, "done", 20 * stride)]
    assert not sweep.ending.notes
    assert [event.status for event in sweep.of(events.Ended)] == ["done", "done"]
    for trial in sweep.trials():
        assert trial.stop_event.reason == "it is good enough"
        assert scored_checkpoint(trial, sweep.state.definition).step == trial.step
        assert score_of(trial.configuration, sweep.state.definition).standing is Standing.COMPLETE


@pytest.mark.parametrize("saves", [True, False])
@pytest.mark.parametrize("workers", [1, 2, 3])
def test_reps_are_done_together(saves, workers):
    sweep = simulate(Training(falling, saves, seconds=lambda job: 1 + job.rep), workers, reps=2, **KEYS)
    assert ends(sweep) == [(3, "done", 3), (20, "done", 20)]
    assert sweep.executor.steps_trained <= 2 * 23 * (1 if saves else 4)


def test_reps_that_each_have_a_worker_never_pause():
    sweep = simulate(Training(falling, seconds=lambda job: 1 + job.rep), 4, reps=2, **KEYS)
    assert {trial.attempts for trial in sweep.trials()} == {1}


@pytest.mark.parametrize("power_cut", [False, True])
@pytest.mark.parametrize("reps", [1, 2])
def test_a_crash_at_any_event_loses_neither_the_decision_nor_the_checkpoint(power_cut, reps):
    keys = KEYS | {"params": {"x": [3]}, "reps": reps}
    for event in range(len(simulate(Training(falling), 2, **keys).events)):
        sweep = Simulation(Training(falling), 2).run(crash_at=event, **keys)
        if power_cut:
            sweep.executor.cut_power()
        sweep.run(**keys).run(**keys)
        assert ends(sweep) == [(3, "done", 3)]
        assert len(sweep.of(events.Stopped)) == 1
        assert {trial.checkpoints[-1].step for trial in sweep.trials()} == {3}


def test_max_step_still_ends_a_run():
    sweep = simulate(Training(falling), **KEYS | {"schedule": ENOUGH | {"max_step": 10}})
    assert ends(sweep) == [(3, "done", 3), (20, "done", 10)]
    assert not sweep.ending.notes
    assert not simulate(Training(falling), **KEYS | {"schedule": ENOUGH | {"max_step": 50}}).ending.notes


def test_new_reps_and_confirmations_train_as_far_as_their_configuration():
    sweep = simulate(Training(falling), **KEYS).run(reps=2, confirm={"top": 1, "reps": 2}, **KEYS)
    assert len(sweep.trials()) == 8
    assert ends(sweep) == [(3, "done", 3), (20, "done", 20)]


def test_a_search_keeps_to_its_budget_without_max_step():
    training = Training(lambda job, step: 4 + job.params["x"] / 4 - step)
    sweep = simulate(training, schedule=ENOUGH, search="random", budget={"steps": 20})
    assert [(trial.state, trial.step) for trial in sweep.trials()] == [("done", 4)] * 5


@pytest.mark.parametrize("steps", [[None] * 3, [0, 1, 2], [0.25, 0.5, 0.75], [500, 1000, 1500]])
def test_a_job_of_an_optimizer_is_one_report_long(steps):
    optimizer = besom.Optimizer({"x": [1]}, minimize="loss", schedule=ENOUGH)
    for step, loss in zip(steps, [2, 1, 0], strict=True):
        job = optimizer.ask()
        assert job.until == job.start + 1
        optimizer.tell(job, step=step, loss=loss)
    assert optimizer.ask() is None
    (trial,) = optimizer.results.trials
    assert (trial.state, trial.step) == ("done", steps[-1] or 3)


def train(config):
    for step in range(50):
        besom.report(
            step=step, loss=config["x"] - step, save=lambda folder, step=step: Path(folder, "at").write_text(str(step))
        )


def test_a_real_trial_that_counts_from_zero_leaves_the_checkpoint_of_its_last_step(tmp_path):
    results = besom.Sweep(train, params={"x": [0, 4]}, minimize="loss", schedule=ENOUGH).run(dir=tmp_path / "sweep")
    assert [(trial.state, trial.step) for trial in results.trials] == [("done", 0), ("done", 4)]
    assert [Path(trial.checkpoint, "at").read_text() for trial in results.trials] == ["0", "4"]
