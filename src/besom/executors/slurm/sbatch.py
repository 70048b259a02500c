"""Job scripts, and handing them to sbatch."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from besom.common.errors import InputError
from besom.executors.slurm.commands import SlurmError, call

# Of the job that besom itself may be running in. SLURM_CONF says which cluster this is, and has to stay.
_OUTER_JOB_VARIABLES = re.compile(
    r"(SLURM_(?!CONF$|CONF_SERVER$|JWT$)|SLURMD_|SRUN_|PMIX?_|SUBMITIT_).*|(CUDA|HIP|ROCR)_VISIBLE_DEVICES"
)
# sbatch prefers its SBATCH_ variables to the script. Most are named after their options, but for these.
_VARIABLE_NAMES = {"time": "TIMELIMIT", "mem": "MEM_PER_NODE"}
_RESERVED_VARIABLES = ("ARRAY_INX", "CLUSTERS", "ERROR", "EXPORT", "NO_REQUEUE", "OPEN_MODE", "OUTPUT", "WAIT")

_QUEUE_FULL = re.compile(r"MaxSubmit|SubmitJob|GrpSubmit|job queue full|temporarily unable", re.IGNORECASE)
_OUTAGE = re.compile(r"timed out|temporarily|unable to contact|try again|connect failure", re.IGNORECASE)
_UNEXPLAINED_POLICY = re.compile(r"[^\n]*violates accounting/QOS policy[^\n]*")
_NODES_UNAVAILABLE = re.compile(r"down, drained or reserved|nodes are busy|partition not available", re.IGNORECASE)


class TransientSubmitError(SlurmError):
    """A refusal of a job that Slurm may take later.

    Attributes:
        full: Whether Slurm might take fewer jobs at once.
    """

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.full = not _OUTAGE.search(message) or bool(_QUEUE_FULL.search(message))


@dataclass(frozen=True)
class JobRequest:
    """What one kind of job asks of Slurm.

    Attributes:
        options: sbatch's long options. True stands for one that takes no value.
        python: The shell words that start Python.
        setup: Shell lines that run first.
        variables: Changes to the environment that the job inherits. None unsets.
    """

    options: dict[str, Any]
    python: str
    setup: list[str] = field(default_factory=list)
    variables: Mapping[str, str | None] = field(default_factory=dict, repr=False)

    def script(self, folder: Path, module: str, extra_options: Mapping[str, Any]) -> str:
        """Return the script of a job that runs `python -m MODULE FOLDER` in each task, and logs to that folder."""
        options = self._all_options(folder, extra_options)
        program = f"{self.python} -P -m {module} {shlex.quote(str(folder))}"

        # The warning must not kill the job before Python can catch it, and SIGTERM must leave it time to save.
        setup = ["trap '' USR2", "trap : TERM"]
        for number, line in enumerate(self.setup):  # the program is told which line failed, and reports it
            setup.append(f"{{ :; {line}\n}} || {{ {program} {number}; exit 1; }}")

        srun = ["srun", "--export=ALL", "--kill-on-bad-exit=1"]
        if "cpus-per-task" in options:
            srun.append(f"--cpus-per-task={options['cpus-per-task']}")
        srun += ["bash", "-c", f'trap "" USR2; exec {program}']

        sections = [
            ["#!/bin/bash"],
            ["# Parameters", *(_directive(name, options[name]) for name in sorted(options))],
            ["# setup", *setup],
            # A trial that asks submitit.JobEnvironment for its rank or its nodes needs this variable.
            ["# command", "export SUBMITIT_EXECUTOR=slurm", shlex.join(srun)],
        ]
        return "\n\n".join("\n".join(lines) for lines in sections) + "\n"

    def submit(self, folder: Path, module: str, extra_options: Mapping[str, Any]) -> str:
        """Submit the job of `script`, and return its id.

        Raises:
            TransientSubmitError: Slurm may take it later.
            InputError: Slurm refuses it.
        """
        script = folder / "submission.sh"  # the queue shows this path, by which the sweep finds its jobs
        script.write_bytes(os.fsencode(self.script(folder, module, extra_options)))
        # There is no time-out, since sbatch itself waits and tries again while the queue is full.
        answer = subprocess.run(
            ["sbatch", script], env=self._environment(), capture_output=True, text=True, errors="replace", check=False
        )
        if answer.returncode:
            raise _refusal(answer.stderr.strip())
        submitted = re.search(r"job (\d+)", answer.stdout)
        if submitted is None:
            raise _refusal(f"sbatch gave no job id, but {answer.stdout.strip()!r}")
        script.rename(folder / f"{submitted[1]}_submission.sh")
        return submitted[1]

    def check(self, folder: Path) -> None:
        """Raise an InputError for what could never run. sbatch itself accepts some of it, to wait for ever."""
        if shutil.which("sbatch") is None:
            raise InputError("sbatch is not on PATH; run this on the cluster's login node, or use --on local", "--on")
        for line in self.setup:
            try:
                call("bash", "-n", stdin=line)
            except SlurmError as error:
                message = f"`{line}` is not a whole shell command ({error}); keep each in one item"
                raise InputError(message, "slurm.setup") from None
        try:
            call("sbatch", "--test-only", stdin=self.script(folder, "besom", {}), environment=self._environment())
        except SlurmError as error:
            refusal = _refusal(str(error))
            if isinstance(refusal, InputError) and not _NODES_UNAVAILABLE.search(str(error)):
                raise refusal from None

    def _all_options(self, folder: Path, extra: Mapping[str, Any]) -> dict[str, Any]:
        log = folder / ("%A_%a.log" if "array" in extra else "%j.log")
        options = {"output": str(log), "open-mode": "append", "requeue": True, **self.options, **extra}
        if "dependency" in extra and "dependency" in self.options:
            options["dependency"] = f"{self.options['dependency']},{extra['dependency']}"
        return options

    def _environment(self) -> dict[str, str]:
        """Jobs inherit sbatch's, so no value has to be written down."""
        names = [_VARIABLE_NAMES.get(name, name.upper().replace("-", "_")) for name in self.options]
        overriding = {f"SBATCH_{name}" for name in (*names, *_RESERVED_VARIABLES)}
        inherited = {
            name: value
            for name, value in os.environ.items()
            if name not in overriding and not _OUTER_JOB_VARIABLES.fullmatch(name)
        }
        changed = {**inherited, **self.variables}
        return {name: value for name, value in changed.items() if value is not None}


def _directive(name: str, value: Any) -> str:
    if value is True:
        return f"#SBATCH --{name}"
    return f"#SBATCH --{name}={shlex.quote(str(value))}"


def _refusal(message: str) -> InputError | TransientSubmitError:
    reasons = "; ".join(line.removeprefix("sbatch: ").removeprefix("error: ") for line in message.splitlines())
    if _QUEUE_FULL.search(message) or _OUTAGE.search(message) or _UNEXPLAINED_POLICY.fullmatch(message):
        return TransientSubmitError(reasons)
    return InputError(f"Slurm refuses the job: {reasons}. Correct [slurm] or [resources]", "slurm")
