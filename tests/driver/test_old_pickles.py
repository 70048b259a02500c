"""What commit 97b13e9 pickled for its Slurm jobs still loads."""

import pickle

import pytest

from besom.common.legacy_pickle import Unpickler
from besom.runner.channel import Target
from besom.runner.loading import load_function
from queued import queued_project


def test_a_pickled_function_builds_its_config():
    with queued_project() as root, next(root.glob("sweeps/grid/slurm/*/function.pickle")).open("rb") as file:
        config = load_function(Target(payload=file.fileno())).config({"lr": 0.25, "sizes": [2, 3]})
    assert (config.lr, config.sizes, config.width) == (0.25, (2, 3), 1)


@pytest.mark.parametrize(("name", "varying"), [("search", "lr decay share width"), ("wandb", "lr net.depth")])
def test_a_pickled_sweep_still_describes_itself(name, varying):
    with queued_project() as root, next(root.glob(f"sweeps/{name}/slurm/**/sweep.pickle")).open("rb") as file:
        pickle.load(file)
        run, _, _ = Unpickler(file).load()
    assert run.spec.definition().varying == varying.split()
    assert (run.spec.settings.optuna, run.spec.settings.metrics_from) == (None, [])
