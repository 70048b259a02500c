"""The controller's side: it submits, reads the attempts' files, and now and then asks which jobs still exist."""

from __future__ import annotations

import os
import re
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from besom.common.errors import BesomError
from besom.common.units import counted
from besom.executors.backend import Note
from besom.executors.file_executor import FileExecutor, final_result
from besom.executors.protocol import PollResult
from besom.executors.slurm import job_files, waiting
from besom.executors.slurm.backoff import Backoff
from besom.executors.slurm.commands import QueueEntry, array_of
from besom.executors.slurm.queue_watcher import QueueWatcher
from besom.executors.slurm.requeue import JOB_KILLED, job_id
from besom.executors.slurm.sbatch import JobRequest
from besom.executors.slurm.submitter import Submitter
from besom.executors.workload import Workload
from besom.state.attempts import ControlMessage, Job, Outcome
from besom.store.attempt_files import AttemptReader, forbid, next_file, send_control
from besom.store.lease import age

DEFAULT_WORKERS = 8  # where trials learn from one another, or allocations are reused
# An attempt's last lines may show later than its job's end, so its job must be missed this many times.
ABSENCES = 3
# The time between looks at the files: just after one has changed, and after a long quiet.
_SHORTEST_PAUSE_SECONDS = 0.02
_LONGEST_PAUSE_SECONDS = 0.5
_LEAVING_SECONDS = 1.0  # from an attempt's end until its job has left the queue
_POOL_TRIES = 3  # how often a pool is submitted whose jobs all end before they start a trial
_OUT_OF_MEMORY = re.compile(r"memory limit|oom[-_]kill|out of memory", re.IGNORECASE)


def worker_limit(workload: Workload) -> int | None:
    """Return how many trials may run at once, or None to leave that to Slurm."""
    if workload.workers is None and (workload.reuse_workers or not workload.is_fixed):
        return DEFAULT_WORKERS
    return workload.workers


@dataclass(eq=False)
class _Attempt:
    """An attempt that has not ended."""

    trial: str
    reader: AttemptReader
    owner: str = ""  # the id of the job that is to run it, or the folder of the run whose pool is
    submission: Path | None = None  # if this run submitted a job for it
    absences: int = 0
    is_withdrawn: bool = False


class SlurmExecutor(FileExecutor):
    """The `DetachableExecutor` whose attempts run in Slurm jobs.

    Args:
        request: What the jobs ask for.
        run: The run's folder, with its settings.
        workload: The sweep's trials. All of a fixed sweep are queued at once, and of any other as many as may run.
        is_detached: Whether the run only submits a fixed sweep, and then leaves. It starts no trial of any other.
        poll_seconds: The time between queries of the queue.
        note: Shows the user a line.

    Attributes:
        queue: The sweep's jobs.
    """

    def __init__(
        self,
        request: JobRequest,
        run: Path,
        workload: Workload,
        is_detached: bool,
        poll_seconds: float,
        note: Note,
    ) -> None:
        super().__init__()
        self.queue = QueueWatcher(request, run, poll_seconds, note)
        self._cluster = request.cluster
        self._run = run
        self._is_detached = is_detached
        self._workers = worker_limit(workload)  # how many attempts may run, unless that is left to Slurm
        self._slots = sys.maxsize  # how many may wait or run
        if not workload.is_fixed:
            self._slots = 0 if is_detached else self._workers or 0
        self._pooled = workload.reuse_workers  # or else each attempt has a job of its own
        self._poll_seconds = poll_seconds
        self._submitter = Submitter(request, run, poll_seconds, note)
        self._repairs = Backoff(poll_seconds, note)
        self._attempts: dict[str, _Attempt] = {}
        self._unsubmitted: dict[str, Job] = {}
        self._unplaced: list[_Attempt] = []  # adopted before the queue could be read
        self._going_on: dict[str, _Attempt] = {}  # ended, and their jobs will begin the next attempt
        self._to_cancel: set[str] = set()
        self._last_change = time.monotonic()
        self._pool_jobs_without_trial = 0  # submitted since a trial last began
        if self.queue.refresh():
            self._cluster.release(entry.id for entry in self.queue.trial_jobs if waiting.needs_release(entry))

    @property
    def free_slots(self) -> int:
        """The number of attempts that may be started now."""
        return max(self._slots - len(self._attempts), 0)

    @property
    def at_limit(self) -> bool:
        """Whether the queue holds all the jobs that it may."""
        return self._submitter.at_limit

    def submit_all(self) -> bool:
        """Submit all that is left, behind the jobs that there are. Return whether every attempt then has a job."""
        earlier = {entry.id for entry in self.queue.trial_jobs if not self._is_own_pool(entry)} - self._to_cancel
        self._submitter.after = set(map(array_of, earlier)) if self._workers else set()
        self._submit()
        owners = self._owners_in_queue()
        return all(attempt.owner in owners for attempt in self._attempts.values())

    def check_queue(self) -> None:
        """Raise an InputError if Slurm will never start the jobs, for a run that will not stay to see that."""
        if self.queue.refresh():
            self._refuse_hopeless()
            self.queue.note_unusual_reasons()

    def start(self, job: Job) -> None:
        """Leave an attempt to the job that ran the one before it, to the pool, or to the next submission."""
        attempt = _Attempt(job.trial, AttemptReader(job.file))
        self._attempts[job.trial] = attempt
        earlier = self._going_on.pop(job.trial, None)
        send_control(job.file, ControlMessage("run", job.until))  # so the file is there before the trial looks for it
        if earlier and self._has_own_job(earlier):
            attempt.owner = earlier.owner
        elif self._pooled:
            attempt.owner = str(self._run)
            job_files.append_jobs(self._run / job_files.POOL_JOBS, [job])
        elif earlier and not self.queue.is_known:
            self._unplaced.append(attempt)
        elif not os.path.exists(job.file):
            self._unsubmitted[job.trial] = job

    def adopt(self, trial: str, file: str, records_seen: int) -> None:
        """Take over an attempt that an earlier run launched, with its job if that is still in the queue."""
        attempt = _Attempt(trial, AttemptReader(file, records_seen))
        self._attempts[trial] = attempt
        if self.queue.is_known:
            self._place(attempt)
        else:
            self._unplaced.append(attempt)

    def resize(self, workload: Workload) -> list[str]:
        """Let more attempts run at once, or fewer. From then on it queues only as many as may run."""
        old = self._workers
        new = worker_limit(workload)
        if new == old:
            if not workload.is_fixed:  # which it may have been
                self.clear_queue()
            return []
        # An array keeps the limit that it was submitted with, so the jobs that wait behind either limit are replaced.
        self._withdraw_beyond(min(old or sys.maxsize, new or sys.maxsize))
        self._workers = new
        self._slots = new or sys.maxsize
        return [f"It has {counted(new, 'worker')} now" if new else "Slurm decides now how many trials run at once"]

    def clear_queue(self) -> bool:
        """Take back the attempts that wait only for one of the run's workers. Return whether the next goes first.

        Jobs that wait for the cluster keep their places, which may have taken hours to earn.
        """
        if self._is_detached or self._workers is None:
            return not self._attempts
        self._withdraw_beyond(self._workers)
        self._slots = self._workers
        return True

    def forgo(self, trial: str) -> None:
        """Keep a trial's job from beginning its next attempt, or else end that attempt."""
        earlier = self._going_on.pop(trial)
        file = next_file(earlier.reader.path)
        if forbid(file):
            self._cancel_own_job(earlier)
        else:
            send_control(file, ControlMessage("pause", within=0))

    def send_control(self, trial: str, message: ControlMessage) -> None:
        """Write a message for an attempt, or withdraw one that has not begun."""
        attempt = self._attempts[trial]
        if message.action == "run" or not self._withdraw(attempt):
            send_control(attempt.reader.path, message)
        self._last_change = time.monotonic()

    def withdraw(self) -> None:
        """Take back every attempt that has not begun."""
        for attempt in self._attempts.values():
            self._withdraw(attempt)

    def poll(self, seconds: float) -> list[PollResult]:
        """Submit what is due, wait briefly, and return what the attempts have written."""
        self._submit()
        quiet_seconds = time.monotonic() - self._last_change
        pause = max(quiet_seconds / 10, _SHORTEST_PAUSE_SECONDS, len(self._attempts) / 20_000)
        self._wait(min(seconds, pause, _LONGEST_PAUSE_SECONDS))
        return [result for result in self.catch_up() if result.records or result.outcome or result.claim]

    def catch_up(self) -> list[PollResult]:
        """Read every attempt now, and the queue too if that is due."""
        refreshed = self.queue.is_due and self.queue.refresh()
        if refreshed:
            self._act_on_queue()
        owners = self._owners_in_queue()
        # One listing in place of a look for each file; and NFS does not remember the names that it lacks.
        shards = {os.path.dirname(each.reader.path) for each in self._attempts.values() if not each.reader.claim}
        present = {f"{shard}/{name}" for shard in shards if os.path.isdir(shard) for name in os.listdir(shard)}
        return [self._read(attempt, present, owners, refreshed) for attempt in list(self._attempts.values())]

    def close(self) -> None:
        """Cancel the jobs that have nothing to do, and delete the pickles that no job needs."""
        entries = self.queue.entries.values()
        self._cluster.cancel(self._to_cancel)
        if not self._attempts:
            self._cluster.cancel([entry.id for entry in entries if self._is_own_pool(entry)], only_pending=True)
        busy_runs = {job_files.run_of(entry.submission) for entry in entries} if self._attempts else set()
        is_sure = not self._attempts or (self.queue.is_known and not self._submitter.awaits_queue)
        for payload in self._run.parent.glob(f"*/{job_files.PAYLOAD}"):
            if is_sure and payload.parent not in busy_runs:
                payload.unlink(missing_ok=True)
        self._submitter.reset()
        self.queue.close()
        super().close()

    # Which job runs which attempt.

    def _place(self, attempt: _Attempt) -> None:
        """Find the job of an adopted attempt. With none, the attempt must not start."""
        attempt.owner = self._earlier_owners.get(attempt.trial, "")
        if not attempt.owner:
            forbid(attempt.reader.path)

    @cached_property
    def _earlier_owners(self) -> dict[str, str]:
        """The owners of the trials that earlier runs submitted. Jobs that wait with other settings are replaced."""

        @cache
        def is_outdated(submission: Path) -> bool:
            return not job_files.has_same_request(self._run, submission)

        trials_in = cache(job_files.trials_in)
        owners: dict[str, str] = {}
        pools: set[Path] = set()
        for entry in self.queue.trial_jobs:
            run = job_files.run_of(entry.submission)
            if waiting.needs_replacement(entry) or (entry.is_pending and is_outdated(entry.submission)):
                self._to_cancel.add(entry.id)
            elif not job_files.is_pool(entry.submission):
                for trial in trials_in(entry.submission / job_files.ARRAY_JOBS)[entry.element : entry.element + 1]:
                    owners[trial] = entry.id
            elif run not in pools:
                pools.add(run)
                owners = dict.fromkeys(trials_in(run / job_files.POOL_JOBS), str(run)) | owners
        return owners

    def _owners_in_queue(self) -> set[str]:
        submissions = {entry.submission for entry in self.queue.entries.values()}
        pools = {str(job_files.run_of(submission)) for submission in submissions if job_files.is_pool(submission)}
        return pools.union(self.queue.entries)

    def _is_own_pool(self, entry: QueueEntry) -> bool:
        return self._pooled and job_files.run_of(entry.submission) == self._run

    def _has_own_job(self, attempt: _Attempt) -> bool:
        entry = self.queue.entries.get(attempt.owner)
        return entry is not None and not job_files.is_pool(entry.submission)

    def _withdraw(self, attempt: _Attempt) -> bool:
        """Keep an attempt from starting. Return false if it has begun."""
        if not forbid(attempt.reader.path):
            return False
        attempt.is_withdrawn = True
        self._unsubmitted.pop(attempt.trial, None)
        self._cancel_own_job(attempt)
        return True

    def _withdraw_beyond(self, count: int) -> None:
        """Take back the attempts that have not begun, from the last, until so many are left."""
        live = [attempt for attempt in self._attempts.values() if not attempt.is_withdrawn]
        surplus = len(live) - count
        for attempt in reversed(live):
            if surplus > 0 and self._withdraw(attempt):
                surplus -= 1

    def _cancel_own_job(self, attempt: _Attempt) -> None:
        if self._has_own_job(attempt):
            self._to_cancel.add(attempt.owner)

    def _assign(self, job: Job, entry: QueueEntry) -> None:
        del self._unsubmitted[job.trial]
        self.queue.entries[entry.id] = entry
        attempt = self._attempts[job.trial]
        attempt.owner = entry.id
        attempt.submission = entry.submission

    # What a fresh look at the queue calls for.

    def _act_on_queue(self) -> None:
        for attempt in self._unplaced:
            if attempt.reader.claim is None:
                self._place(attempt)
        self._unplaced.clear()
        self._find_unanswered()
        self._submitter.expect_room(0.0)
        self._refuse_hopeless()
        self.queue.note_unusual_reasons()
        self._repair_held()

    def _find_unanswered(self) -> None:
        """Take up the jobs that Slurm took although sbatch failed, and cancel those that were submitted again."""
        self._submitter.awaits_queue = False
        found = {}
        for entry in self.queue.trial_jobs:
            jobs = self._submitter.unanswered.get(entry.submission)
            if not jobs:
                continue
            job = jobs[entry.element]
            attempt = self._attempts.get(job.trial)
            if self._unsubmitted.get(job.trial) == job:
                self._assign(job, entry)
                found[entry.id] = job
            elif attempt and attempt.owner != entry.id and self._has_own_job(attempt) and not os.path.exists(job.file):
                self._cluster.cancel([entry.id], only_pending=True)
        self._submitter.name_jobs(found)

    def _refuse_hopeless(self) -> None:
        hopeless = self.queue.find_hopeless()
        if hopeless:
            self.withdraw()
            self._to_cancel.update(entry.id for entry in self.queue.trial_jobs if entry.is_pending)
            raise waiting.never_starts_error(hopeless)

    def _repair_held(self) -> None:
        """Release or replace the jobs that Slurm has held after a fault, ever less often if that does not help."""
        to_release = [entry for entry in self.queue.trial_jobs if waiting.needs_release(entry)]
        to_replace = {entry.id: entry for entry in self.queue.trial_jobs if waiting.needs_replacement(entry)}
        if not (to_release or to_replace) or self._repairs.seconds_left:
            return
        self._repairs.fail("besom releases or replaces the jobs that Slurm has held")
        self._cluster.release(entry.id for entry in to_release)
        for attempt in self._attempts.values():
            if attempt.owner in to_replace:
                self._withdraw(attempt)  # the controller then launches its trial anew
        self._to_cancel.update(to_replace)
        self._pool_jobs_without_trial -= sum(map(self._is_own_pool, to_replace.values()))

    # Submitting.

    def _submit(self) -> None:
        self._cluster.cancel(self._to_cancel)
        for id in self._to_cancel:
            self.queue.entries.pop(id, None)
        self._to_cancel.clear()
        if not self.queue.is_known:
            return
        if self._pooled:
            self._fill_pool()
        elif not self._unsubmitted:
            self._submitter.reset()
        elif self._submitter.is_ready:
            submitted = 0 if self._submitter.after else len(self._attempts) - len(self._unsubmitted)
            room = max(self._workers - submitted, 0) if self._workers and submitted else None
            jobs = list(self._unsubmitted.values())[:room]
            for job, entry in self._submitter.submit_arrays(jobs, self._workers):
                self._assign(job, entry)

    def _fill_pool(self) -> None:
        assert self._workers
        trial_jobs = self.queue.trial_jobs
        own = {entry.id for entry in trial_jobs if self._is_own_pool(entry)}
        busy = {attempt.owner for attempt in self._attempts.values()}
        unserved = sum(attempt.owner == str(self._run) for attempt in self._attempts.values())
        others = 0 if self._submitter.after else len(trial_jobs) - len(own)
        size = min(self._workers - len(own) - others, unserved - len(own - busy))
        if size <= 0:
            self._submitter.reset()
            return
        if not self._submitter.is_ready:
            return
        if self._pool_jobs_without_trial >= _POOL_TRIES * size:
            logs = sorted(self._run.glob("[0-9]*/[0-9]*/*.log"), key=os.path.getmtime)
            log = job_files.log_tail(logs[-1].parent) if logs else ""
            raise BesomError(f"Slurm's jobs keep ending before they start a trial. The latest one's log ends:\n{log}")
        for entry in self._submitter.submit_pool(size):
            self.queue.entries[entry.id] = entry
            self._pool_jobs_without_trial += 1

    # Reading the attempts.

    def _read(self, attempt: _Attempt, present: set[str], owners: set[str], refreshed: bool) -> PollResult:
        reader = attempt.reader
        trial = attempt.trial
        if reader.claim is None and reader.path not in present:
            has_job = attempt.owner in owners or attempt.owner == str(self._run)
            if has_job or trial in self._unsubmitted or not self.queue.is_known:
                return PollResult(trial, [])
            forbid(reader.path, self._why_vanished(attempt) if attempt.submission else None)
        had_begun = reader.claim is not None
        records = reader.read()
        new_claim = None if had_begun else reader.claim
        if new_claim:
            attempt.owner = job_id(new_claim.job.allocation)
            self._unsubmitted.pop(trial, None)  # Slurm took a job for it without saying so
            self._pool_jobs_without_trial = 0
            self._repairs.reset()
        if records or reader.closed or new_claim:
            self._last_change = time.monotonic()
        if not reader.closed and not self._is_abandoned(attempt, refreshed, first_look=not had_begun):
            return PollResult(trial, records, claim=new_claim)
        return self._end(attempt, final_result(trial, reader, records))

    def _end(self, attempt: _Attempt, result: PollResult) -> PollResult:
        del self._attempts[attempt.trial]
        self._unsubmitted.pop(attempt.trial, None)
        self._submitter.expect_room(_LEAVING_SECONDS)
        again = attempt.reader.again
        if attempt.reader.outcome is None:
            entry = self.queue.entries.get(attempt.owner)
            is_requeued = entry is not None and entry.is_pending
            outcome = Outcome(time.time(), "preempted", JOB_KILLED) if is_requeued else self._why_vanished(attempt)
            result = result._replace(outcome=outcome)
            again = again or is_requeued
        if again:
            self._going_on[attempt.trial] = attempt
        return result._replace(again=again)

    def _is_abandoned(self, attempt: _Attempt, refreshed: bool, first_look: bool) -> bool:
        reader = attempt.reader
        if not (reader.claim and reader.claim.job.allocation):  # it is another executor's
            return not reader.is_supervised()
        entry = self.queue.entries.get(attempt.owner)
        is_absent = self.queue.is_known and (entry is None or entry.is_pending)
        attempt.absences = attempt.absences + refreshed if is_absent else 0
        with suppress(OSError):
            if is_absent and first_look and age(Path(reader.path)) > max(ABSENCES * self._poll_seconds, 30):
                return True
        return attempt.absences >= ABSENCES

    def _why_vanished(self, attempt: _Attempt) -> Outcome:
        log = job_files.log_tail(attempt.submission, attempt.owner) if attempt.submission else ""
        if _OUT_OF_MEMORY.search(log):
            return Outcome(time.time(), "memory", "out of memory: Slurm ended its job (resources.memory)", log)
        error = f"its Slurm job {attempt.owner} ended without a word"
        if last_line := log.strip().rpartition("\n")[2][:300]:
            error += f": {last_line}"
        return Outcome(time.time(), "lost", error, log)
