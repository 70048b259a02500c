"""A number of trials that is only a bound is shown as one."""

import pytest


@pytest.mark.parametrize(
    ("keys", "count"),
    [
        ("params.a = [1, 2]", "2"),
        ("params.a = [1, 2]\nstop_at = 5", "at most 2"),
        ("params.a = { min = 1, max = 2 }\nsamples = 3", "at most 3"),
        ("params.a = { min = 0.0, max = 1.0 }\nsamples = 2\nbudget.steps = 1", "at most 2"),
    ],
)
def test_plan_the_first_line_and_the_progress_agree(project, keys, count):
    project.code("def train(config): return config['a']")
    project.sweep(f"minimize = 'loss'\n{keys}")
    assert f"= {count} trials" in project.besom("plan", "sweep.toml").out
    said = project.run(workers=1).err
    assert f"sweep: {count} trials" in said and f"[1/{count}" in said
