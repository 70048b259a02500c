"""Job scripts, and handing them to sbatch through submitit."""

from __future__ import annotations

import os
import re
import shlex
import shutil
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from besom.common.errors import InputError
from besom.executors.machine import changed_environment
from besom.executors.slurm.commands import SlurmError, call

# Of the job that besom itself may be running in. SLURM_CONF says which cluster this is, and has to stay.
_INHERITED = re.compile(
    r"(SLURM_(?!CONF$|CONF_SERVER$|JWT$)|SLURMD_|SRUN_|PMIX?_|SUBMITIT_).*|(CUDA|ROCR)_VISIBLE_DEVICES"
)
_VARIABLES = {"time": "TIMELIMIT", "mem": "MEM_PER_NODE"}
_OURS = ("ARRAY_INX", "CLUSTERS", "ERROR", "EXPORT", "NO_REQUEUE", "OPEN_MODE", "OUTPUT", "WAIT")
_FULL = re.compile(r"MaxSubmit|SubmitJob|GrpSubmit|job queue full|temporarily unable", re.IGNORECASE)
_PASSING = re.compile(r"timed out|temporarily|unable to contact|try again|connect failure", re.IGNORECASE)
_UNEXPLAINED_POLICY = re.compile(r"[^\n]*violates accounting/QOS policy[^\n]*")
_UNAVAILABLE = re.compile(r"down, drained or reserved|nodes are busy|partition not available", re.IGNORECASE)


class TransientSubmitError(SlurmError):
    """Slurm may take the job later. `full` says that it might take fewer at once."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.full = not _PASSING.search(message) or bool(_FULL.search(message))


@dataclass(frozen=True)
class Request:
    options: dict[str, Any]  # sbatch's long ones
    python: str  # as shell words
    setup: list[str] = field(default_factory=list)
    variables: Mapping[str, str | None] = field(default_factory=dict, repr=False)  # None unsets

    def script(self, folder: Path, module: str, more: Mapping[str, Any]) -> str:
        executor, command = self._prepare(folder, module, more)
        return str(executor._make_submission_file_text(command, ""))

    def submit(self, folder: Path, module: str, more: Mapping[str, Any]) -> str:
        """Submit a job that runs `python -m MODULE FOLDER` in each task, and return its id."""
        from submitit.core.utils import FailedJobError, FailedSubmissionError

        executor, command = self._prepare(folder, module, more)
        try:
            # `submit` would wrap the job in submitit's own runner, which ignores SIGTERM and misjudges requeues.
            with self._environment():
                return str(executor._submit_command(command).job_id)
        except (FailedJobError, FailedSubmissionError) as error:
            raise _refusal(str(error)) from None

    def check(self, folder: Path) -> None:
        """Refuse what could never run. sbatch itself accepts some of it, to wait for ever."""
        if shutil.which("sbatch") is None:
            raise InputError("sbatch is not on PATH; run this on the cluster's login node, or use --on local", "--on")
        for line in self.setup:
            try:
                call("bash", "-n", stdin=line)
            except SlurmError as error:
                raise InputError(
                    f"`{line}` is not a whole shell command ({error}); keep each in one item", "slurm.setup"
                ) from None
        try:
            with self._environment():
                call("sbatch", "--test-only", stdin=self.script(folder, "besom", {}))
        except SlurmError as error:
            if isinstance(refusal := _refusal(str(error)), InputError) and not _UNAVAILABLE.search(str(error)):
                raise refusal from None

    def _prepare(self, folder: Path, module: str, more: Mapping[str, Any]) -> tuple[Any, str]:
        logs = str(folder / ("%A_%a.log" if "array" in more else "%j.log"))
        options = {"output": logs, "requeue": True, **self.options, **more}
        if "dependency" in more and "dependency" in self.options:
            options["dependency"] = f"{self.options['dependency']},{more['dependency']}"
        program = f"{self.python} -P -m {module} {shlex.quote(str(folder))}"
        # The warning must not kill the job before Python can catch it, and SIGTERM must leave it time to save.
        setup = ["trap '' USR2", "trap : TERM"]
        for number, line in enumerate(self.setup):
            setup.append(f"{{ :; {line}\n}} || {{ {program} {number}; exit 1; }}")
        threads = [f"--cpus-per-task={options['cpus-per-task']}"] if "cpus-per-task" in options else []
        task = ["bash", "-c", f'trap "" USR2; exec {program}']
        executor = _executor_class()(folder)
        executor.update_parameters(
            time=None, wckey=None, stderr_to_stdout=True, use_srun=False, setup=setup, additional_parameters=options
        )
        executor.parameters["job_name"] = None
        return executor, shlex.join(["srun", "--export=ALL", "--kill-on-bad-exit=1", *threads, *task])

    def _environment(self) -> AbstractContextManager[None]:
        """Jobs inherit sbatch's, so no value has to be written down."""
        names = (_VARIABLES.get(name, name.upper().replace("-", "_")) for name in self.options)
        overriding = [f"SBATCH_{name}" for name in (*names, *_OURS)]  # sbatch prefers these to the script
        unset = dict.fromkeys([*filter(_INHERITED.fullmatch, os.environ), *overriding])
        return changed_environment({**unset, **self.variables})


def _executor_class() -> Any:
    try:
        from submitit import SlurmExecutor
    except ImportError:
        raise InputError(
            "Slurm needs submitit; run `pip install submitit`, or install the extra `slurm`", "--on"
        ) from None

    class Anywhere(SlurmExecutor):  # type: ignore[misc]
        @classmethod
        def affinity(cls) -> int:
            return 1  # so that `plan` can show the script on a machine with no Slurm

    return Anywhere


def _refusal(message: str) -> InputError | TransientSubmitError:
    said = "; ".join(line.removeprefix("sbatch: ").removeprefix("error: ") for line in message.splitlines())
    if _FULL.search(message) or _PASSING.search(message) or _UNEXPLAINED_POLICY.fullmatch(message):
        return TransientSubmitError(said)
    return InputError(f"Slurm refuses the job: {said}. Correct [slurm] or [resources]", "slurm")
