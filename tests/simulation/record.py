"""The user's program, and the record of what it truly did. besom neither writes nor reads this record."""

import json
import math
import re
import zlib
from dataclasses import dataclass, field
from pathlib import Path

from besom.runner.reporter import Reporter
from besom.runner.stop import Stop
from besom.store.outages import is_folders_fault

_SYNCED_SECONDS = 1.1  # besom promises that a longer attempt survives a power cut
_REPORT = re.compile(rb'{"type":"report".*"saves":true}\n')
_SAVED = re.compile(rb'{"type":"saved".*]]}\n')


class Violation(Exception):
    """A promise is broken."""


class ProgramError(Exception):
    """What the user's program raises on purpose."""


@dataclass(eq=False)
class Attempt:
    """One life of the program.

    Attributes:
        identity: What makes two trials the same experiment, without resort to besom's ids where that is possible.
        history: The trial, step and loss of each step behind its weights, with those that its checkpoint held.
        saved_step: That of its newest checkpoint which besom has confirmed.
        has_trained: Whether its loop ran to the end.
        is_finished: Whether besom has confirmed that too, so that it must never be lost or run again.
        is_closed: Whether its supervisor is done with it.
    """

    job: object
    process: object
    identity: tuple
    revision: str
    began: float
    history: list = field(default_factory=list)
    saved_step: int = 0
    has_trained: bool = False
    has_raised: bool = False
    has_ended_well: bool = False
    is_finished: bool = False
    is_closed: bool = False
    seconds: float = 0.0

    def curve(self):
        """Return the steps and losses that this trial itself has trained, in this attempt and those before."""
        return [(step, loss) for trial, step, loss in self.history if trial == self.job.trial]


def next_loss(program, params, seed, step, loss):
    """Each loss depends on all the steps before, so a step that is skipped or trained twice shows in all the later."""
    if step > 1 and params["x"] < program.diverges_below:
        return math.nan
    noise = zlib.crc32(repr((params["x"], seed, step)).encode()) / 2**32
    return loss / 2 + (params["x"] - 0.3) ** 2 + params["width"] / 100 + noise / 10


def latency_of(params):
    return 10 * (1 - params["x"])


class Record:
    """Runs the program, and checks the promises that can be broken at the moment when an attempt starts."""

    def __init__(self, world):
        self.attempts = {}  # by the trial's id, oldest first
        self.jobs = {}  # by the trial's id: the numbers of the attempts that were sent to a supervisor
        self.cancelled = {}  # by the trial's id: whether the user was told that it is cancelled
        self.added = {}  # by x: whether the user was told that it is added
        self.has_seen_failure = False
        self._world = world
        self._kernel = world.kernel
        self._program = world.scenario.program
        self._by_identity = {}

    def all_attempts(self):
        return [attempt for attempts in self.attempts.values() for attempt in attempts]

    def run_attempt(self, job, run):
        """Do what a worker does with a function, for a job that `run` has sent."""
        process = self._kernel.process
        is_clone = run.clones and job.trial  # a clone may have the parameters and the seed of another trial
        identity = (run.version, repr(sorted(job.params.items())), job.seed, is_clone)
        attempt = Attempt(job, process, identity, run.revision, began=self._kernel.now)
        reporter = Reporter(job, process.parent.pid)
        try:
            self._train(attempt, reporter)
            reporter.finish()
            reporter.end("finished")
            attempt.is_finished = self._says_finished(job.file)  # unless its supervisor had just ended it
            attempt.has_ended_well = True
        except Stop:
            attempt.has_ended_well = True
        except (ProgramError, OSError) as error:
            attempt.has_raised = isinstance(error, ProgramError)
            reporter.end("killed" if is_folders_fault(job.file, str(error)) else "error", str(error))
        attempt.seconds = self._kernel.now - attempt.began

    def on_closed(self, job):
        for attempt in self.attempts.get(job.trial, ()):
            attempt.is_closed |= attempt.job.attempt == job.attempt

    def after_power_cut(self, host):
        """Forgive the losses that the manual admits: those of attempts that were brief, or not yet closed."""
        for attempt in self.all_attempts():
            is_safe = self._world.disk.is_network or (attempt.is_closed and attempt.seconds > _SYNCED_SECONDS)
            if attempt.process.host == host and not is_safe:
                attempt.is_finished &= self._says_finished(attempt.job.file)
                attempt.saved_step = 0
                attempt.has_ended_well &= attempt.is_finished

    def has_unsaved_report(self):
        """Return whether any attempt's file has more whole reports than checkpoints."""
        files = (self._world.disk.peek(attempt.job.file) for attempt in self.all_attempts())
        return any(len({*_REPORT.findall(data)}) > len({*_SAVED.findall(data)}) for data in files)

    def _says_finished(self, file):
        _, _, outcomes = self._world.disk.peek(file).partition(b'{"type":"outcome"')
        line, end, _ = outcomes.partition(b"\n")
        return bool(end) and line.endswith(b'"cause":"finished"}')

    def _train(self, attempt, reporter):
        job = attempt.job
        program = self._program
        if job.checkpoint:
            attempt.history = self._restore(job)
        self._check_start(attempt)
        self.attempts.setdefault(job.trial, []).append(attempt)
        self._by_identity.setdefault(attempt.identity, []).append(attempt)
        saved = []

        def save(folder):
            (folder / "weights").write_text(json.dumps(attempt.history))
            saved.append(len(attempt.history))

        for step in range(len(attempt.history) + 1, int(job.max_step or program.epochs) + 1):
            self._kernel.sleep(program.step_seconds * (0.5 + job.params["x"]))
            if step == 2 and job.params["x"] > program.raises_above:
                raise ProgramError(f"x is {job.params['x']}")
            loss = next_loss(program, job.params, job.seed, step, attempt.history[-1][2] if step > 1 else 1.0)
            attempt.history.append((job.trial, step, loss))
            metrics = {"loss": loss, "latency": latency_of(job.params), "flops": step * (1 + job.params["x"])}
            try:
                reporter.report(metrics, step, save if program.saves else None)
            except Stop:
                attempt.saved_step = max(saved, default=0)
                raise
            attempt.saved_step = max(saved, default=0)
        attempt.has_trained = True

    def _restore(self, job):
        try:
            history = [tuple(entry) for entry in json.loads(Path(job.checkpoint, "weights").read_text())]
        except (OSError, ValueError) as error:
            raise Violation(f"{job.trial} was given a checkpoint that is not whole: {error!r}") from None
        if len(history) != job.step:
            raise Violation(f"{job.trial} resumes at step {job.step}, from a checkpoint of step {len(history)}")
        return history

    def _check_start(self, attempt):
        job = attempt.job
        name = f"attempt {job.attempt} of {job.trial}"
        if self.cancelled.get(job.trial):
            raise Violation(f"a cancelled trial went on: {name}")
        # Once it is done, it keeps only the checkpoint of its score, and goes on from there if max_step is raised.
        may_go_back = self._world.keys.get("score", "last") != "last" and self._world.scenario.is_edited
        for earlier in self._by_identity.get(attempt.identity, ()):
            if earlier.process.is_alive:
                raise Violation(f"two attempts of a trial ran at once: {name}, and attempt {earlier.job.attempt}")
            if earlier.is_finished and (job.max_step or 0) <= (earlier.job.max_step or 0):
                raise Violation(f"a finished trial ran again: {name}, after attempt {earlier.job.attempt}")
            if len(attempt.history) < earlier.saved_step and not may_go_back:
                raise Violation(f"saved work was repeated: {name} starts before step {earlier.saved_step}")
