"""A schedule keeps its promises although the runs that it chose fail."""

import pytest
from schedule.simulation import Simulation, Training, bowl


@pytest.mark.parametrize("saves", [True, False])
@pytest.mark.parametrize("workers", [1, 4])
@pytest.mark.parametrize("method", ["hyperband", "bohb", "asha", "median", "auto", "pbt"])
def test_a_trial_is_trained_in_full_although_all_that_got_near_the_end_first_fail(method, workers, saves):
    ended = []

    def loss(job, step):
        if step == 9 and len(ended) < doomed:
            ended.append(job.trial)
            raise MemoryError(job.name * len(ended))
        return bowl(job, step)

    keys = {"samples": 9, "search": "random", "schedule": {"method": method, "max_step": 9}}
    doomed = len(Simulation(Training(saves=saves), workers).run(**keys).trials("done"))
    doomed = min(doomed, 8)
    simulation = Simulation(Training(loss, saves), workers)
    simulation.run(**keys)
    assert len(simulation.trials("failed")) == doomed
    assert {trial.step for trial in simulation.trials("done")} == {9}
    assert not simulation.trials("queued", "paused", "running")


def test_the_best_of_the_stopped_takes_the_place_of_hyperbands_survivor():
    def loss(job, step):
        assert job.params["x"] != 0.3 or step < 9
        return bowl(job, step)

    values = [0.9, 0.8, 0.35, 0.3, 0.2, 0.7, 0.6, 0.0, 1.0]
    schedule = {"method": "hyperband", "min_step": 1, "max_step": 9}
    simulation = Simulation(Training(loss)).run(params={"x": values}, schedule=schedule)
    assert [trial.configuration.params["x"] for trial in simulation.trials("done")] == [0.35]


@pytest.mark.parametrize("again", [[], ["--retry-failed"]])
def test_a_population_keeps_its_size_although_members_are_killed_during_a_save(project, again):
    project.code("""
        def train(config):
            checkpoint = besom.trial().checkpoint
            done = int((checkpoint / "step").read_text()) if checkpoint else 0
            for step in range(done + 1, 4):

                def save(folder):
                    (folder / "step").write_text(str(step))
                    if step == 2 and (not shared("kills").exists() or len(shared("kills").read_text().split()) < 2):
                        note(step, "kills")
                        os.kill(os.getpid(), signal.SIGKILL)

                besom.report(step=step, loss=config["x"] + 1 / step, save=save)
    """)
    project.sweep(
        "minimize = 'loss'\nsamples = 8\nschedule = { method = 'pbt', interval = 1, max_step = 3 }\n"
        "params.x = { min = 0.0, max = 1.0 }"
    )
    assert "failed trials again" not in project.run(workers=1, expect=1).text
    project.run(*again, workers=1, expect=1)
    assert project.states().count("done") == 8
