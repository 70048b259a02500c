import math

import pytest
from schedule.simulation import Simulation, Training

import besom
from besom.state import events
from besom.state.measures import cost_of
from besom.state.sweep_state import SweepState

SPACE = {"x": besom.uniform(0, 1), "size": besom.loguniform(1, 100)}


def run(params=SPACE, workers=1, **keys):
    """A training costs its size, which gains little. Returns the results, and what each cell spent."""
    optimizer = besom.Optimizer(params, minimize="loss", **{"cost": "seconds"} | keys)
    spent = {}
    out = []
    while True:
        while len(out) < workers and (job := optimizer.ask()):
            out.append(job)
        if not out:
            return optimizer.results, spent
        job = out.pop(0)
        size = job.params["size"]
        seconds = size * (job.until - job.start) / 9 if job.until else size
        spent[job.params.get("cell")] = spent.get(job.params.get("cell"), 0) + seconds
        optimizer.tell(
            job, loss=(job.params["x"] - 0.3) ** 2 + 0.01 / size + 1 / (job.until or math.inf), seconds=seconds
        )


def test_the_search_starts_cheap():
    def cost_of_first_ten(**keys):
        return sum(run(samples=10, seed=seed, **keys)[1][None] for seed in range(3))

    assert cost_of_first_ten(budget={"cost": 500}) < 0.6 * cost_of_first_ten(cost=None)


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"search": "random"},
        {"search": "tpe"},
        {"search": "cmaes"},
        {"reps": 2},
        {"params": SPACE | {"cell": [1, 2]}},
        {"workers": 3},
        {"require": "seconds <= 12"},
        *({"schedule": {"method": method, "max_step": 9}} for method in ("auto", "asha", "hyperband", "median")),
    ],
    ids=str,
)
def test_the_budget_of_each_cell_is_used_and_kept(keys):
    params = keys.get("params", SPACE) | {"size": besom.loguniform(5, 30)}
    results, spent = run(**keys | {"params": params, "budget": {"cost": 200}})
    assert all(160 < amount <= 200 for amount in spent.values())
    assert results.best.state == "complete"


def test_with_a_schedule_each_job_is_told_its_own_seconds():
    results, _ = run(
        {"x": 0.3, "size": besom.choice([18, 90])},
        samples=2,
        schedule={"method": "asha", "max_step": 9},
        require="seconds < 50",
    )
    for trial in results.trials:
        assert trial.metrics["seconds"] == pytest.approx(trial.params["size"] * trial.step / 9)
    assert results.best.params["size"] == 18


def test_an_added_configuration_comes_on_top_and_failures_use_up_the_budget():
    optimizer = besom.Optimizer({"x": besom.uniform(0, 1)}, minimize="loss", cost="tokens", budget={"cost": 100})
    optimizer.add({"x": 5})
    optimizer.tell(optimizer.ask(), loss=1.0, tokens=10)
    optimizer.tell(optimizer.ask(), loss=2.0, tokens=10)
    while job := optimizer.ask():
        optimizer.tell(job, loss=None)
    assert 9 <= len(optimizer.results.trials) <= 11


def test_bad_costs_are_refused():
    with pytest.raises(besom.InputError, match=r'budget\.cost: .*set cost = "seconds"'):
        besom.Optimizer(SPACE, minimize="loss", budget={"cost": 5})
    optimizer = besom.Optimizer(SPACE, minimize="loss", cost="tokens")
    job = optimizer.ask()
    with pytest.raises(besom.InputError, match="tell needs a number for 'tokens', which `cost` names"):
        optimizer.tell(job, loss=1)
    for tokens in (-1, math.nan, math.inf, None):
        with pytest.raises(besom.InputError, match="must be a number from 0 up"):
            optimizer.tell(job, loss=1, tokens=tokens)
    optimizer.tell(job, loss=None, tokens=None)
    optimizer = besom.Optimizer(SPACE, minimize="loss", cost="seconds", schedule={"max_step": 9, "min_step": 3})
    job = optimizer.ask()
    optimizer.tell(job, step=1, loss=1, seconds=5)
    with pytest.raises(besom.InputError, match="tell the job's total so far"):
        optimizer.tell(job, step=2, loss=1, seconds=4)


def measured(**keys):
    training = Training(last=3, seconds=lambda job: 1 + 4 * job.params["x"])
    return Simulation(training), {"cost": "seconds"} | keys


@pytest.mark.parametrize("search", ["bayes", "random"])
def test_measured_seconds_count_over_all_runs_and_a_crash_changes_nothing(search):
    whole, keys = measured(search=search, budget={"cost": 120})
    whole.run(**keys)
    points = [trial.params for trial in whole.trials()]
    assert 110 < sum(trial.seconds for trial in whole.trials()) <= 120
    assert "of its budget of 120 seconds" in whole.ending.notes[-1]
    assert [trial.params for trial in whole.run(**keys).trials()] == points

    broken, _ = measured()
    broken.run(crash_at=50, crash_in=events.Configured, **keys).run(**keys)
    assert [trial.params for trial in broken.trials()] == points
    assert 170 < sum(trial.seconds for trial in whole.run(**keys | {"budget": {"cost": 180}}).trials()) <= 180


def test_within_a_time_budget_nothing_begins_that_cannot_finish():
    simulation, keys = measured(budget={"time": 100})
    simulation.run(**keys)
    assert 90 < simulation.executor.now() <= 100
    assert {trial.state for trial in simulation.trials()} == {"done"}


def test_a_reported_total_that_begins_again_after_a_resume_adds_up(project):
    project.code("""
        def train(config):
            trial = besom.trial()
            first = int((trial.checkpoint / "step").read_text()) + 1 if trial.checkpoint else 1
            for step in range(first, 5):
                save = lambda folder: (folder / "step").write_text(str(step))
                besom.report(step=step, loss=1, tokens=10 * (step - first + 1), save=save)
                if step == 3:
                    raise RuntimeError
    """)
    project.sweep("""
        minimize = "loss"
        search = "random"
        cost = "tokens"
        budget.cost = 100
        retries = 1
        checkpoints.every = 1
        params.x = { min = 0.0, max = 1.0 }
    """)
    assert "the search has spent 80 of its budget of 100 tokens" in project.run(workers=1).text


@pytest.mark.parametrize("metric", ["tokens", "seconds"])
def test_steps_that_are_repeated_after_a_crash_are_paid_for_twice(project, metric):
    project.code(f"""
        def train(config):
            marker = besom.trial().dir / "crashed"
            for step in range(1, 5):
                besom.report(step=step, loss=1, {metric}=10 * step)
                if step == 3 and not marker.exists():
                    marker.touch()
                    raise RuntimeError
    """)
    project.sweep(f"""
        minimize = "loss"
        search = "random"
        cost = "{metric}"
        budget.cost = 100
        require = "{metric} <= 40"
        retries = 1
        params.x = {{ min = 0.0, max = 1.0 }}
    """)
    assert f"the search has spent 70 of its budget of 100 {metric}" in project.run(workers=1).text
    assert project.results().best.feasible


def test_a_cost_that_is_never_a_number_halts_the_run(project):
    project.code("def train(config): return {'loss': 1, 'tokens': float('nan')}")
    project.sweep("""
        minimize = "loss"
        search = "random"
        cost = "tokens"
        budget.cost = 100
        samples = 9
        params.x = { min = 0.0, max = 1.0 }
    """)
    text = project.run(workers=1, expect=1).text
    assert "3 trials finished without a number for 'tokens', which `cost` names. Report a finite number" in text


def test_seconds_that_are_reported_for_each_epoch_add_up(project):
    project.code("""
        def train(config):
            for seconds in (3, 2, 4, 1):
                besom.report(loss=1, seconds=seconds)
    """)
    project.sweep("minimize = 'loss'\nrequire = 'seconds < 9'")
    assert "seconds = 10 (it needs < 9)" in project.run().text


def test_plan_suggests_a_cost_beside_a_time_budget(project):
    project.code("def train(config): return 1")
    project.sweep("minimize = 'loss'\nbudget.time = '1h'\nparams.x = { min = 0.0, max = 1.0 }")
    assert 'cost = "seconds" finds more' in project.besom("plan", "sweep.toml").text
    assert "finds more" not in project.besom("plan", "sweep.toml", "--set", "cost=seconds").text


@pytest.mark.parametrize(
    ("cause", "status", "spent"),
    [
        ("error", "queued", 70),
        ("obeyed", "paused", 70),
        ("obeyed", "queued", 40),
        ("killed", "queued", 40),
        ("preempted", "queued", 40),
        ("lost", "queued", 40),
    ],
)
def test_an_interruption_adds_nothing_to_a_reported_cost(cause, status, spent):
    def attempt(steps):
        return [events.Launched("a", 0.0), *(events.Reported("a", 0.0, step, {"tokens": 10 * step}) for step in steps)]

    state = SweepState()
    for event in (
        events.Defined(0.0, events.Definition("", cost="tokens")),
        events.Configured(0, {}, {}),
        events.TrialAdded("a", 0, 0, 0, "a"),
        *attempt([1, 2, 3]),
        events.Ended("a", 0.0, cause, status),
        *attempt([1, 2, 3, 4]),
    ):
        state.apply(event)
    assert cost_of(state.trials["a"], "tokens") == spent
