import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import besom
from besom.schedule.pareto_table import ParetoTable
from besom.schedule.protocol import Run
from besom.schedule.rungs import Rungs


def run(method, reps=1, **schedule):
    """The front is where y = 0.5, and x runs along it."""
    params = {"x": besom.uniform(0, 1), "y": besom.uniform(0, 1)}
    schedule = {"method": method, "max_step": 9} | schedule
    optimizer = besom.Optimizer(
        params, minimize="loss", maximize="speed", schedule=schedule, reps=reps, budget={"steps": 110 * reps}
    )
    while job := optimizer.ask():
        x, y = job.params["x"], job.params["y"]
        optimizer.tell(job, loss=x + 4 * (y - 0.5) ** 2 + 1 / job.until, speed=1000 * x**0.5)
    return optimizer.results


@pytest.mark.parametrize(
    ("method", "keys"), [("auto", {}), ("asha", {}), ("asha", {"promote": False}), ("asha", {"reps": 2})]
)
def test_full_trainings_spread_along_the_front(method, keys):
    results = run(method, **keys)
    front = results.winners
    assert {each.state for each in front} == {"complete"}
    assert len(front) >= 3
    assert np.ptp([each.params["x"] for each in front]) > 0.4
    assert np.median([abs(each.params["y"] - 0.5) for each in front]) < 0.15
    reasons = [trial.stop["reason"] for trial in results.trials if trial.stop]
    assert any("loss was" in reason and "speed was" in reason and "Pareto" in reason for reason in reasons)


def test_other_schedules_name_those_that_take_several():
    with pytest.raises(besom.InputError, match="keep one, or use the method auto or asha"):
        run("median")


@given(st.lists(st.tuples(st.integers(0, 6), st.tuples(*[st.integers(0, 3)] * 3)), min_size=1, max_size=20))
def test_the_rank_is_the_number_of_runs_that_dominate_whatever_the_order_of_arrival(arrivals):
    table = ParetoTable(Rungs((1,), 3))
    for number, (first, *more) in arrivals:
        curves = [[loss] for loss in more]
        table.update([Run(number, "held", 1, 0, [1], [first], True, None, (), {}, more_losses=curves)])
    latest = dict(arrivals)
    expected = {
        number: sum(other != own and all(a <= b for a, b in zip(other, own, strict=True)) for other in latest.values())
        for number, own in latest.items()
    }
    assert {number: int(rank) for rank, number in table.at[0]} == expected
    fresh = ParetoTable(Rungs((1,), 3))
    fresh.update(
        Run(number, "held", 1, 0, [1], [first], True, None, (), {}, more_losses=[[loss] for loss in more])
        for number, (first, *more) in sorted(latest.items())
    )
    assert fresh.at == table.at
