"""`besom run --on local`, which is the default."""

from __future__ import annotations

import os
from contextlib import closing

from besom.common.errors import InputError, Problems
from besom.common.units import counted
from besom.executors.backend import Backend, BackendPlan, Note, Placement
from besom.executors.fork_server import ForkServer
from besom.executors.local.executor import LocalExecutor
from besom.executors.local.slots import Slots, divide_into_slots
from besom.executors.workload import TrialSetup, Workload


class LocalBackend(Backend):
    """Runs trials on this machine. The import that checks the sweep also serves the first slot's trials."""

    reuses_fork_server = True

    def start_fork_server(self, setup: TrialSetup, to_run: bool, problems: Problems) -> ForkServer:
        """Divide the machine into slots, and start the first one's fork server."""
        self._slots = _divide_machine(setup, to_run, problems)
        self.warnings += self._slots.notes
        self._executor = LocalExecutor(
            target=setup.target,
            slots=self._slots,
            cwd=str(setup.workdir),
            sweep_dir=str(setup.sweep_dir),
            variables=setup.env,
        )
        self.exit_stack.enter_context(closing(self._executor))
        return self._executor.first_fork_server()

    def plan(self, workload: Workload, trials: int | None) -> BackendPlan:
        """Say how many workers fit."""
        workers = f"{len(self._slots.devices)} on this machine, of {counted(self._slots.threads, 'thread')}"
        return BackendPlan(rows={"workers": workers})

    def check(self, workload: Workload) -> Placement:
        """Accept the workload, whose resources were checked as the machine was divided."""
        hazard = workload.fork_hazard
        return Placement(
            summary=counted(len(self._slots.devices), "worker"),
            code_is_frozen=workload.target.is_function and not hazard,
            notes=[f"Each trial imports anew, since {hazard}"] if hazard else [],
        )

    def open_executor(self, workload: Workload, epoch: int, note: Note) -> LocalExecutor:
        """Return the executor whose first fork server is running already."""
        self.exit_stack.pop_all()  # the caller closes it from here on
        self._executor.may_start_ahead = workload.is_fixed and workload.resources.ranks == 1
        return self._executor


def _divide_machine(setup: TrialSetup, to_run: bool, problems: Problems) -> Slots:
    """What this machine lacks is a problem for a run, and a warning for a plan."""
    try:
        return divide_into_slots(setup.workers, setup.resources, {**os.environ, **setup.env})
    except InputError as error:
        if to_run:
            problems.add(*error.problems[0])
        return Slots(devices=[None], threads=1, notes=[str(error)])
