"""Calling an objective with no sweep around it: `python -m besom.runner.optuna.alone OBJECTIVE [IMPORT_PATH ...]`.

`besom rerun --print` writes such commands, and users keep them, so the module's name and arguments must stay.
"""

from __future__ import annotations

import json
import os
import sys

from besom.runner import context
from besom.runner.channel import Target
from besom.runner.loading import load_function
from besom.runner.reporter import Reporter
from besom.state.attempts import Job, OptunaTrial


def main(reference: str, *paths: str) -> None:
    """Call the objective with the parameters in the environment, and print what it returns."""
    sys.argv = [reference.rpartition(":")[0]]  # a module that parses arguments finds none, as in a sweep
    trial = context.trial()
    job = Job(
        trial=trial.id,
        name=trial.name,
        attempt=1,
        rep=trial.rep,
        seed=trial.seed,
        params=trial.params,
        sweep_dir="",
        dir=str(trial.dir),
        file=os.devnull,  # its reports go nowhere
        checkpoint=str(trial.checkpoint) if trial.checkpoint else None,
        optuna=OptunaTrial(number=0, seed=trial.seed, values=[]),
    )
    context.attach(Reporter(job, None))
    function = load_function(Target(reference=reference, paths=list(paths), optuna=True))
    print(function(json.loads(os.environ[context.PARAMS_VARIABLE])))


if __name__ == "__main__":
    main(*sys.argv[1:])
