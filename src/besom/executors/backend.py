"""What the driver asks of a place where trials run."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Self

from besom.common.errors import Problems
from besom.executors.environment import trial_environment
from besom.executors.fork_server import ForkServer
from besom.executors.protocol import DetachableExecutor, Executor, QueueStatus
from besom.executors.workload import TrialSetup, Workload

#: Shows the user one line.
Note = Callable[[str], None]


@dataclass(frozen=True)
class Placement:
    """How a backend will run a workload that it has accepted.

    Attributes:
        summary: Its workers, for the run's first line, as in "4 workers on Ray".
        code_is_frozen: Whether all trials run the code as it is now, whatever becomes of its files.
        notes: Further lines to show as the run begins.
    """

    summary: str
    code_is_frozen: bool = False
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class BackendPlan:
    """What a backend adds to `besom plan`.

    Attributes:
        rows: Rows of the overview, by their labels.
        lines: Lines to show after the first trials.
        facts: Keys of the plan's JSON.
    """

    rows: dict[str, str] = field(default_factory=dict)
    lines: list[str] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)


class Backend(ABC):
    """A place where trials run. One instance serves one command.

    The driver calls `start_fork_server`; then `plan`, or `check` and `open_executor`; and at last `close`. A subclass
    needs only `check` and `open_executor`.

    Args:
        options: Its table of the sweep, as an instance of its entry's model.

    Attributes:
        warnings: What to show with the sweep's own warnings.
        exit_stack: Holds what is to be released when the command ends, such as a connection.
    """

    #: Whether trials are forked from the process of `start_fork_server`. If not, the driver ends it before the run.
    reuses_fork_server: ClassVar[bool] = False

    def __init__(self, options: Any) -> None:
        self.options = options
        self.warnings: list[str] = []
        self.exit_stack = ExitStack()

    def start_fork_server(self, setup: TrialSetup, to_run: bool, problems: Problems) -> ForkServer:
        """Start importing the target on this machine, so that the sweep can be checked against it.

        Args:
            setup: How to start a trial's process.
            to_run: Whether the sweep is about to run, and is not only being planned.
            problems: Collects what this machine lacks.
        """
        environment = trial_environment(str(setup.sweep_dir), threads=1, variables=setup.env)
        return self.exit_stack.enter_context(closing(ForkServer(setup.target, str(setup.workdir), environment)))

    def plan(self, workload: Workload, trials: int | None) -> BackendPlan:
        """Describe a run of so many more trials, or of an unknown number, without reaching for a cluster."""
        return BackendPlan()

    @abstractmethod
    def check(self, workload: Workload) -> Placement:
        """Connect if need be, and raise an InputError for what cannot run here. The folder is not touched yet."""

    @abstractmethod
    def open_executor(self, workload: Workload, epoch: int, note: Note) -> Executor:
        """Return an executor, which the caller closes.

        Args:
            workload: What `check` has accepted.
            epoch: The number of the controller's lease on the sweep's folder.
            note: Shows the user a line.
        """

    def close(self) -> None:
        """Release all that it holds."""
        self.exit_stack.close()


class ControllerJob(ABC):
    """The job in which a detached sweep's controller runs, from inside."""

    #: The signals that say that it is about to end.
    warning_signals: ClassVar[tuple[int, ...]]

    @abstractmethod
    def saved_run(self) -> Path | None:
        """Return the file with the `content` that it was submitted with, or None if it has been revoked.

        The controller keeps updates beside it, under its name and a suffix. Those are deleted with it.

        Raises:
            BesomError: The job cannot run the controller.
        """

    @abstractmethod
    def requeue(self) -> None:
        """Have the job run again, since its controller has left before the sweep's end."""

    @abstractmethod
    def finish(self) -> None:
        """Clean up after a controller that has ended."""


class QueueBackend(Backend):
    """A backend whose jobs wait in a batch queue, and outlive the process that submitted them.

    It adds detaching, status and cancelling. Other backends need none of these: their detached controller is a process
    on this machine, which is found and stopped through the sweep's folder.
    """

    @abstractmethod
    def check_controller(self, workload: Workload) -> None:
        """Raise an InputError if a controller's job could never run."""

    @abstractmethod
    def open_submitter(self, workload: Workload, epoch: int, note: Note) -> DetachableExecutor:
        """Return the executor of a run that detaches. It starts trials only if the workload is fixed."""

    @abstractmethod
    def dump_state(self, workload: Workload) -> dict[str, Any]:
        """Return, as JSON values, what a controller's job needs to rebuild this backend, but no variable's value."""

    @classmethod
    @abstractmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        """Rebuild a backend in a controller's job, from what `dump_state` returned."""

    @abstractmethod
    def submit_controller(self, workload: Workload, module: str, content: bytes, note: Note) -> None:
        """Submit the job in which the controller runs.

        Args:
            workload: What `check_controller` has accepted.
            module: What the job runs with `python -m`. Its first argument must be a path in the backend's folder.
            content: What that module loads.
            note: Shows the user a line.
        """

    def is_blocking_trials(self) -> bool:
        """In a controller's job, return whether it holds what the trials wait for, and so should be requeued."""
        return False

    @staticmethod
    @abstractmethod
    def controller_job(*arguments: str) -> ControllerJob:
        """Return the controller's job that this process runs in, from the arguments of its module."""

    @staticmethod
    @abstractmethod
    def queue_status(sweep_dir: Path) -> QueueStatus:
        """Describe a sweep's jobs, as far as this host can ask."""

    @staticmethod
    @abstractmethod
    def revoke_controllers(sweep_dir: Path) -> None:
        """Make any controller's job of the sweep do nothing when it starts, even if it cannot be cancelled."""

    @staticmethod
    @abstractmethod
    def cancel_jobs(sweep_dir: Path, only_pending: bool) -> bool:
        """Cancel a sweep's jobs, or only those that have yet to start. Return whether it had a job in any state."""

    @staticmethod
    @abstractmethod
    def cancel_waiting_trials(sweep_dir: Path, trials: Collection[str]) -> None:
        """Take the jobs of these trials, by their ids, out of the queue, unless they have started."""
