"""A sweep that breaks halfway halts, and one that only meets bad configurations does not."""

import pytest
from schedule.simulation import Simulation, Training

SEARCH = {"samples": 60, "search": "random"}


def failing(is_bad, workers=1):
    def loss(job, step):
        if is_bad(job):
            raise MemoryError
        return 1.0

    return Simulation(Training(loss, saves=False, last=1), workers)


@pytest.mark.parametrize("workers", [1, 4])
@pytest.mark.parametrize("keys", [SEARCH, {"params": {"a": list(range(6)), "b": list(range(10))}}])
def test_a_sweep_that_breaks_halts_and_the_next_run_tries_the_failures_again(keys, workers):
    broken = True
    simulation = failing(lambda job: broken and simulation.executor.jobs.index(job) > 13, workers)
    assert simulation.run(**keys).ending.kind == "halted"
    assert len(simulation.trials("failed")) < 10 + workers
    broken = False
    assert len(simulation.run(**keys).trials("done")) == 60


@pytest.mark.parametrize("workers", [1, 4])
@pytest.mark.parametrize(
    "is_bad",
    [lambda a, b: a in (1, 2, 3), lambda a, b: a == 0, lambda a, b: a == 4, lambda a, b: 3 < a * 12 + b < 58],
)
def test_a_grid_with_a_block_of_bad_cells_finishes_in_one_run(is_bad, workers):
    simulation = failing(lambda job: is_bad(**job.params), workers)
    keys = {"params": {"a": list(range(5)), "b": list(range(12))}}
    assert simulation.run(**keys).ending.kind == "finished"
    assert len(simulation.trials("done", "failed")) == 60
    assert len(simulation.run(**keys).executor.jobs) == 60


def test_a_grid_whose_rest_is_bad_finishes_when_it_is_run_again_and_then_comes_to_rest():
    simulation = failing(lambda job: job.params["a"] >= 8)
    keys = {"params": {"a": list(range(60))}}
    assert [simulation.run(**keys).ending.kind for _ in range(2)] == ["halted", "finished"]
    assert len(simulation.trials("failed")) == 52
    launched = len(simulation.run(**keys).executor.jobs)
    assert len(simulation.run(**keys).executor.jobs) == launched


@pytest.mark.parametrize("seed", range(5))
def test_a_search_goes_on_through_a_large_failing_region(seed):
    simulation = failing(lambda job: job.params["x"] > 0.3 and len(simulation.executor.jobs) > 1)
    assert simulation.run(samples=200, search="random", seed=seed).ending.kind == "finished"


def test_an_edit_of_a_module_that_breaks_the_script_halts_it_soon(project):
    project.write("helper.py", "")
    project.write(
        "train.py",
        """
        import sys, helper
        if sys.argv[1] == "1":
            open("helper.py", "w").write("def (")
        print('besom: {"loss": 1}')
        """,
    )
    project.sweep(f"minimize = 'loss'\nparams.a = {list(range(12))}", "command = 'python train.py {a}'")
    for _ in range(2):
        assert "Halted" in project.run(workers=1, expect=1).text
    project.write("helper.py", "")
    project.run()
    assert project.states() == ["done"] * 12
