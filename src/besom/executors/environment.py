"""The environment variables of trials, and of the processes that besom starts."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from besom.common.paths import with_own_python
from besom.executors.launchers import without_launchers
from besom.runner.descendants import SWEEP_VARIABLE

THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "RAYON_NUM_THREADS",
    "POLARS_MAX_THREADS",
    "LOKY_MAX_CPU_COUNT",
    "TF_NUM_INTRAOP_THREADS",
    "NPROC",  # XLA's
)


def trial_environment(
    sweep_dir: str, threads: int, variables: Mapping[str, str], keeps_task: bool = False
) -> dict[str, str]:
    """Return this process's variables, less those of a launcher around it, with a trial's own.

    Args:
        sweep_dir: The sweep's folder.
        threads: The cap on thread pools. A lower one that the user exported stays.
        variables: The trial's own variables.
        keeps_task: Whether to keep what srun and mpirun set.
    """
    environment = without_launchers(os.environ, keeps_task)
    for name in THREAD_VARIABLES:
        exported = environment.get(name, "")
        if not (exported.isdecimal() and 0 < int(exported) < threads):
            environment[name] = str(threads)
    environment |= {"PYTHONUNBUFFERED": "1", **variables, SWEEP_VARIABLE: sweep_dir}
    return environment | {"PATH": with_own_python(environment.get("PATH", os.defpath))}


@contextmanager
def changed_environment(changes: Mapping[str, str | None]) -> Iterator[None]:
    """Change this process's variables within the block, for a library that passes them on. None unsets one."""
    before = {name: os.environ.get(name) for name in changes}
    _set_variables(changes)
    try:
        yield
    finally:
        _set_variables(before)


def _set_variables(variables: Mapping[str, str | None]) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
