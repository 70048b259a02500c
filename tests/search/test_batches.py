"""With many idle workers and short trials, a searcher is asked for many points at once."""

from statistics import median
from types import SimpleNamespace
from unittest.mock import patch

import pytest
from schedule.simulation import Training, simulate

from besom.engine.batch_sizer import BatchSizer
from besom.search import bayes, tpe

PARAMS = {name: {"min": 0.0, "max": 1.0} for name in "abcd"}
BOWL = Training(lambda job, step: sum((value - 0.3) ** 2 for value in job.params.values()), last=1)


def batch_after(seconds, idle_workers, cells=1):
    sizer = BatchSizer(cells)
    sizer.observe(SimpleNamespace(seconds=seconds))
    return sizer.batch_size(idle_workers)


def test_points_come_one_at_a_time_unless_workers_would_wait():
    assert batch_after(seconds=1, idle_workers=8) == 1
    assert batch_after(seconds=3600, idle_workers=1000) == 1
    assert BatchSizer(1).batch_size(1000) == 1
    assert batch_after(seconds=60, idle_workers=100) == 100
    assert batch_after(seconds=60, idle_workers=100, cells=4) == 25


@pytest.mark.parametrize(("method", "searcher"), [("bayes", bayes.Bayes), ("tpe", tpe.Tpe)])
def test_batches_are_distinct_points_that_learn(method, searcher):
    def last_round(search):
        trials = simulate(BOWL, workers=50, params=PARAMS, samples=200, search=search).trials("done")
        assert len({tuple(trial.configuration.params.values()) for trial in trials}) == 200
        return median(trial.metrics["loss"] for trial in trials[-50:])

    with patch.object(searcher, "propose_batch", autospec=True, side_effect=searcher.propose_batch) as asked:
        assert last_round(method) < last_round("random") / 3
    assert 3 <= asked.call_count < 20


def test_a_batch_also_serves_the_workers_that_are_about_to_be_idle():
    sizer = BatchSizer(1)
    sizer.observe(SimpleNamespace(seconds=5.0))
    assert [sizer.batch_size(20, busy) for busy in (200, 4000, 100_000)] == [20, 200, 512]
    assert sizer.batch_size(2, 4000) == 1
