"""Job scripts, and handing them to sbatch."""

from __future__ import annotations

import os
import re
import shlex
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from besom.binding.templates import Template
from besom.common.errors import InputError
from besom.executors.slurm.commands import Cluster, PartitionLimits, SlurmError, call
from besom.executors.slurm.refusals import SubmitError

# Of the job that besom itself may be running in. SLURM_CONF says which cluster this is, and has to stay.
_OUTER_JOB_VARIABLES = re.compile(
    r"(SLURM_(?!CONF$|CONF_SERVER$|JWT$)|SLURMD_|SRUN_|PMIX?_|SUBMITIT_).*|(CUDA|HIP|ROCR)_VISIBLE_DEVICES"
)
# sbatch prefers its SBATCH_ variables to the script. Most are named after their options, but for these.
_VARIABLE_NAMES = {"time": "TIMELIMIT", "mem": "MEM_PER_NODE"}
_RESERVED_VARIABLES = ("ARRAY_INX", "ERROR", "EXPORT", "NO_REQUEUE", "OPEN_MODE", "OUTPUT", "WAIT")

_SBATCH_TIMEOUT_SECONDS = 300  # sbatch itself tries again for two minutes while the queue is full
# What --test-only says of a job that no node could run, and also of one whose nodes are only out of service.
_NO_NODES = re.compile(r"node configuration is not available|required node not available", re.IGNORECASE)


@dataclass(frozen=True)
class JobRequest:
    """What one kind of job asks of Slurm.

    Attributes:
        options: sbatch's long options. True stands for one that takes no value.
        python: The shell words that start Python.
        setup: Shell lines that run first.
        variables: Changes to the environment that the job inherits. None unsets.
        cluster: Where it is submitted.
        name_template: Names each trial's job, if the name holds parameters.
    """

    options: dict[str, Any]
    python: str
    setup: list[str] = field(default_factory=list)
    variables: Mapping[str, str | None] = field(default_factory=dict, repr=False)
    cluster: Cluster = field(default_factory=Cluster)
    name_template: Template | None = None

    def script(self, folder: Path, module: str, extra_options: Mapping[str, Any]) -> str:
        """Return the script of a job that runs `python -m MODULE FOLDER` in each task, and logs to that folder."""
        options = self._all_options(folder, extra_options)
        program = f"{self.python} -P -m {module} {shlex.quote(str(folder))}"

        # The warning must not kill the job before Python can catch it, and SIGTERM must leave it time to save.
        setup = ["trap '' USR2", "trap : TERM", *_watched_setup(self.setup, program)]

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
            SubmitError: Slurm has refused it, or has not answered.
        """
        script = folder / "submission.sh"  # the queue shows this path, by which the sweep finds its jobs
        script.write_bytes(os.fsencode(self.script(folder, module, extra_options)))
        answer = self._sbatch(str(script))
        submitted = re.search(r"job (\d+)", answer)
        if submitted is None:
            raise SubmitError(f"sbatch gave no job id, but {answer.strip()!r}")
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
        if mistake := self.find_mistake(folder):
            raise mistake.as_input_error()

    def find_mistake(self, folder: Path) -> SubmitError | None:
        """Try the job out without submitting it, and return Slurm's refusal if that is surely the user's mistake."""
        refusal = self._test(folder, {})
        if refusal is None or not refusal.is_final(was_accepted_before=False):
            return None
        try:
            # Otherwise the real submission decides, which counts nodes that are out of service too.
            is_sure = not _NO_NODES.search(str(refusal)) or self.cluster.has_only_working_nodes()
        except SlurmError:
            return None
        return refusal if is_sure else None

    def needs_node(self, folder: Path, node: str) -> bool:
        """Return whether Slurm says that the job could not start without a node."""
        excluded = ",".join(filter(None, [str(self.options.get("exclude", "")), node]))
        refusal = self._test(folder, {"exclude": excluded})
        return refusal is not None and bool(_NO_NODES.search(str(refusal)))

    def fits(self, limits: PartitionLimits) -> bool:
        """Return whether the job is of a size that a partition allows."""
        nodes = int(self.options["nodes"])
        cpus_per_task = str(self.options.get("cpus-per-task"))
        cpus = nodes * int(self.options["ntasks-per-node"]) * (int(cpus_per_task) if cpus_per_task.isdecimal() else 1)
        minutes = self.options.get("time", 0) if "time-min" not in self.options else 0
        is_short_enough = not isinstance(minutes, int) or minutes * 60 <= limits.seconds
        return limits.min_nodes <= nodes <= limits.max_nodes and cpus <= limits.cpus and is_short_enough

    def _test(self, folder: Path, extra_options: Mapping[str, Any]) -> SubmitError | None:
        try:
            self._sbatch("--test-only", stdin=self.script(folder, "besom", extra_options))
        except SubmitError as refusal:
            return refusal
        return None

    def _sbatch(self, argument: str, stdin: str = "") -> str:
        try:
            return call(
                "sbatch",
                argument,
                stdin=stdin,
                environment=self._environment(),
                timeout=_SBATCH_TIMEOUT_SECONDS,
                interruptible=True,
            )
        except SlurmError as error:
            raise SubmitError(str(error)) from None

    def _all_options(self, folder: Path, extra: Mapping[str, Any]) -> dict[str, Any]:
        log = folder / ("%A_%a.log" if "array" in extra else "%j.log")
        options = {"output": str(log), "open-mode": "append", "requeue": True, **self.options, **extra}
        if self.cluster.name:
            options["clusters"] = self.cluster.name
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


def _watched_setup(lines: list[str], program: str) -> list[str]:
    """The setup lines, such that the program is told the index of one that fails or ends the shell, and reports it."""
    if not lines:
        return []
    script = [
        "_besom_report() {",
        "  local status=$? line=$_besom_line",
        "  _besom_line=",
        f'  if [[ $line ]]; then set +eu; {program} "$line"; fi',
        "  return $status",
        "}",
        # An earlier line may have set an EXIT trap of its own, which must still run, and see the shell's status.
        "_besom_watch() {",
        "  _besom_line=$1",
        '  eval "set -- $(trap -p EXIT)"',
        '  [[ ${3-} == _besom_report* ]] || trap "_besom_report && :; ${3-}" EXIT',
        "}",
    ]
    for number, line in enumerate(lines):
        script.append(f"_besom_watch {number}")
        script.append(f"{{ :; {line}\n}} || {{ _besom_report; exit 1; }}")
    return [*script, "_besom_line="]


def _directive(name: str, value: Any) -> str:
    if value is True:
        return f"#SBATCH --{name}"
    return f"#SBATCH --{name}={shlex.quote(str(value))}"
