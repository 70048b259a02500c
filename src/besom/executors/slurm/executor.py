"""The controller's side: it submits, reads the attempts' files, and now and then asks which jobs still exist."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from besom.common.errors import BesomError
from besom.executors.file_executor import FileExecutor, final_result
from besom.executors.protocol import PollResult
from besom.executors.slurm import commands, job_files
from besom.executors.slurm.requeue import JOB_KILLED, job_id
from besom.executors.slurm.sbatch import JobRequest
from besom.executors.slurm.submitter import Submitter
from besom.state.attempts import ControlMessage, Job, Outcome
from besom.store.attempt_files import AttemptReader, forbid, next_file, send_control
from besom.store.lease import age

# An attempt's last lines may show later than its job's end, so its job must be missed this many times.
ABSENCES = 3
_LOOK_SECONDS = (0.02, 0.5)  # between looks at the files: after news, and after a long quiet
_ROOM_SECONDS = 1.0  # from an attempt's end until its job has left the queue
_FRUITLESS_ROUNDS = 3
_OUT_OF_MEMORY = re.compile(r"memory limit|oom[-_]kill|out of memory", re.IGNORECASE)


@dataclass(eq=False)
class _Attempt:
    trial: str
    reader: AttemptReader
    holder: str = ""  # the id of the job that is to run it, or the folder of the run whose pool is
    submission: Path | None = None  # if this run submitted a job for it
    absences: int = 0


class SlurmExecutor(FileExecutor):
    def __init__(
        self,
        request: JobRequest,
        run: Path,
        slots: int,
        workers: int | None,
        pooled: bool,
        poll_seconds: float,
        note: Callable[[str], None],
    ) -> None:
        """Up to `slots` attempts wait or run, and up to `workers` of them run."""
        super().__init__()
        self._run, self._slots, self._workers, self._pooled = run, slots, workers, pooled
        self._poll_seconds, self._note = poll_seconds, note
        self._submitter = Submitter(request, run, note)
        self._attempts: dict[str, _Attempt] = {}
        self._backlog: dict[str, Job] = {}
        self._going_on: dict[str, _Attempt] = {}  # ended, and their jobs will begin the next attempt
        self._unwanted: set[str] = set()
        self._queue = commands.queue(run.parent)
        self._asked = self._stirred = time.monotonic()
        self._submit_at, self._fruitless, self._deaf = 0.0, 0, False

    @property
    def free_slots(self) -> int:
        return max(self._slots - len(self._attempts), 0)

    @property
    def at_limit(self) -> bool:
        return self._submitter.refused

    def submit_all(self) -> bool:
        """Submit all that is left, behind the jobs of earlier runs. Returns whether every attempt then has a job."""
        earlier = set(self._inherited) - self._unwanted if self._workers else set()
        self._submitter.after = set(map(commands.array_of, earlier))
        self._submit()
        holders = self._holders()
        return all(attempt.holder in holders for attempt in self._attempts.values())

    def check_queue(self) -> None:
        """Ask now, for a run that will not stay to see that its jobs can never start."""
        self._refresh()

    def start(self, job: Job) -> None:
        attempt = self._attempts[job.trial] = _Attempt(job.trial, AttemptReader(job.file))
        earlier = self._going_on.pop(job.trial, None)
        send_control(
            job.file, ControlMessage("run", job.until)
        )  # so that the file is there before the trial looks for it
        if earlier and self._has_own_job(earlier):
            attempt.holder = earlier.holder
        elif self._pooled:
            attempt.holder = str(self._run)
            job_files.append_jobs(self._run / job_files.POOL_JOBS, [job])
        elif not os.path.exists(job.file):
            self._backlog[job.trial] = job

    def adopt(self, trial: str, file: str, records_seen: int) -> None:
        holder = self._ticketed.get(trial, "")
        if not holder:
            forbid(file)
        self._attempts[trial] = _Attempt(trial, AttemptReader(file, records_seen), holder)

    def forgo(self, trial: str) -> None:
        earlier = self._going_on.pop(trial)
        if forbid(file := next_file(earlier.reader.path)):
            self._dismiss(earlier)
        else:
            send_control(file, ControlMessage("pause", within=0))

    def send_control(self, trial: str, message: ControlMessage) -> None:
        attempt = self._attempts[trial]
        if message.action == "run" or not self._take_back(attempt):
            send_control(attempt.reader.path, message)
        self._stirred = time.monotonic()

    def withdraw(self) -> None:
        """Take back every attempt that has not begun."""
        for attempt in self._attempts.values():
            self._take_back(attempt)

    def poll(self, seconds: float) -> list[PollResult]:
        self._submit()
        pause = max((time.monotonic() - self._stirred) / 10, _LOOK_SECONDS[0], len(self._attempts) / 20_000)
        self._wait(min(seconds, pause, _LOOK_SECONDS[1]))
        return [news for news in self.catch_up() if news.records or news.outcome or news.claim]

    def catch_up(self) -> list[PollResult]:
        refreshed = time.monotonic() - self._asked >= self._poll_seconds and self._refresh()
        holders = self._holders()
        # One listing in place of a look for each file; and NFS does not remember the names that it lacks.
        shards = {os.path.dirname(each.reader.path) for each in self._attempts.values() if not each.reader.claim}
        present = {f"{shard}/{name}" for shard in shards if os.path.isdir(shard) for name in os.listdir(shard)}
        return [self._read(attempt, present, holders, refreshed) for attempt in list(self._attempts.values())]

    def close(self) -> None:
        commands.cancel(self._unwanted)
        if not self._attempts:
            pool = [entry.id for entry in self._queue.values() if self._is_own_pool(entry)]
            commands.cancel(pool, only_pending=True)
        busy = {job_files.run_of(entry.submission) for entry in self._queue.values()} if self._attempts else set()
        for payload in self._run.parent.glob(f"*/{job_files.PAYLOAD}"):
            if payload.parent not in busy:
                payload.unlink(missing_ok=True)
        super().close()

    @cached_property
    def _ticketed(self) -> dict[str, str]:
        """The holders of the trials that earlier runs submitted. Jobs that wait with other settings are replaced."""

        @cache
        def is_outdated(run: Path) -> bool:
            return job_files.read_settings(run).request != job_files.read_settings(self._run).request

        @cache
        def trials_in(file: Path) -> list[str]:
            return [job.trial for job in job_files.follow_jobs(file).read()]

        holders: dict[str, str] = {}
        pools: set[Path] = set()
        for entry in self._queue.values():
            run = job_files.run_of(entry.submission)
            if job_files.is_controller(entry.submission):
                continue
            if entry.state == "PENDING" and is_outdated(run):
                self._unwanted.add(entry.id)
            elif not job_files.is_pool(entry.submission):
                for trial in trials_in(entry.submission / job_files.ARRAY_JOBS)[entry.element : entry.element + 1]:
                    holders[trial] = entry.id
            elif run not in pools:
                pools.add(run)
                holders = dict.fromkeys(trials_in(run / job_files.POOL_JOBS), str(run)) | holders
        return holders

    @property
    def _inherited(self) -> list[str]:
        """The jobs of earlier runs that take up workers."""
        entries = (entry for entry in self._queue.values() if not job_files.is_controller(entry.submission))
        return [entry.id for entry in entries if job_files.run_of(entry.submission) != self._run]

    def _holders(self) -> set[str]:
        submissions = {entry.submission for entry in self._queue.values()}
        return {*self._queue, *(str(job_files.run_of(each)) for each in submissions if job_files.is_pool(each))}

    def _is_own_pool(self, entry: commands.QueueEntry) -> bool:
        return self._pooled and job_files.run_of(entry.submission) == self._run

    def _has_own_job(self, attempt: _Attempt) -> bool:
        entry = self._queue.get(attempt.holder)
        return entry is not None and not job_files.is_pool(entry.submission)

    def _take_back(self, attempt: _Attempt) -> bool:
        """Returns false if it has begun."""
        if not forbid(attempt.reader.path):
            return False
        self._backlog.pop(attempt.trial, None)
        self._dismiss(attempt)
        return True

    def _dismiss(self, attempt: _Attempt) -> None:
        if self._has_own_job(attempt):
            self._unwanted.add(attempt.holder)

    def _refresh(self) -> bool:
        self._asked = time.monotonic()
        try:
            self._queue, self._deaf = commands.queue(self._run.parent), False
        except commands.SlurmError as error:
            if not self._deaf:
                self._note(f"Slurm's queue cannot be read ({error}); trials go on, and besom will ask again")
            self._deaf = True
            return False
        self._submit_at = 0.0
        if stuck := [entry for entry in self._queue.values() if entry.is_stuck]:
            self.withdraw()
            self._unwanted.update(entry.id for entry in stuck)
            raise stuck[0].refusal()
        return True

    def _submit(self) -> None:
        commands.cancel(self._unwanted)
        for id in self._unwanted:
            self._queue.pop(id, None)
        self._unwanted.clear()
        if time.monotonic() < self._submit_at:
            return
        self._submitter.refused = False
        if self._pooled:
            self._fill_pool()
        elif self._backlog:
            held = 0 if self._submitter.after else len(self._attempts) - len(self._backlog)
            room = max(self._workers - held, 0) if self._workers and held else None
            for job, entry in self._submitter.arrays(list(self._backlog.values())[:room], self._workers):
                del self._backlog[job.trial]
                self._queue[entry.id] = entry
                self._attempts[job.trial].holder, self._attempts[job.trial].submission = entry.id, entry.submission
        if self._submitter.refused:
            self._submit_at = time.monotonic() + self._poll_seconds

    def _fill_pool(self) -> None:
        assert self._workers
        own = {id for id, entry in self._queue.items() if self._is_own_pool(entry)}
        busy = {attempt.holder for attempt in self._attempts.values()}
        waiting = sum(attempt.holder == str(self._run) for attempt in self._attempts.values())
        others = 0 if self._submitter.after else len(self._inherited)
        size = min(self._workers - len(own) - others, waiting - len(own - busy))
        if size > 0 and self._fruitless >= _FRUITLESS_ROUNDS * size:
            log = job_files.log_tail(max(self._run.glob("[0-9]*/*"), key=lambda folder: int(folder.name)))
            raise BesomError(f"Slurm's jobs keep ending before they start a trial. The latest one's log ends:\n{log}")
        for entry in self._submitter.pool(size) if size > 0 else ():
            self._queue[entry.id] = entry
            self._fruitless += 1

    def _read(self, attempt: _Attempt, present: set[str], holders: set[str], refreshed: bool) -> PollResult:
        reader, trial = attempt.reader, attempt.trial
        if reader.claim is None and reader.path not in present:
            orphaned = attempt.holder not in holders and attempt.holder != str(self._run) and trial not in self._backlog
            if not orphaned:
                return PollResult(trial, [])
            forbid(reader.path, self._why_vanished(attempt) if attempt.submission else None)
        known, records = reader.claim is not None, reader.read()
        if reader.claim and not known:
            attempt.holder, self._fruitless = job_id(reader.claim.job.allocation), 0
        if records or reader.closed or (reader.claim and not known):
            self._stirred = time.monotonic()
        if not reader.closed and not self._is_abandoned(attempt, refreshed, first_look=not known):
            return PollResult(trial, records, claim=None if known else reader.claim)
        del self._attempts[trial]
        self._backlog.pop(trial, None)
        self._submit_at = min(self._submit_at, time.monotonic() + _ROOM_SECONDS)
        news = final_result(trial, reader, records)
        if reader.outcome is None:
            requeued = attempt.holder in self._queue and self._queue[attempt.holder].state == "PENDING"
            outcome = Outcome(time.time(), "preempted", JOB_KILLED) if requeued else self._why_vanished(attempt)
            news = news._replace(outcome=outcome, again=requeued)
        if news.again or reader.again:
            self._going_on[trial] = attempt
        return news._replace(again=trial in self._going_on)

    def _is_abandoned(self, attempt: _Attempt, refreshed: bool, first_look: bool) -> bool:
        reader, entry = attempt.reader, self._queue.get(attempt.holder)
        if not (reader.claim and reader.claim.job.allocation):  # it is another executor's
            return not reader.is_supervised()
        away = entry is None or entry.state == "PENDING"
        attempt.absences = attempt.absences + refreshed if away else 0
        with suppress(OSError):
            if away and first_look and age(Path(reader.path)) > max(ABSENCES * self._poll_seconds, 30):
                return True
        return attempt.absences >= ABSENCES

    def _why_vanished(self, attempt: _Attempt) -> Outcome:
        log = job_files.log_tail(attempt.submission, attempt.holder) if attempt.submission else ""
        if _OUT_OF_MEMORY.search(log):
            return Outcome(time.time(), "memory", "out of memory: Slurm ended its job (resources.memory)", log)
        last_line = log.strip().rpartition("\n")[2][:300]
        error = ": ".join(filter(None, (f"its Slurm job {attempt.holder} ended without a word", last_line)))
        return Outcome(time.time(), "lost", error, log)
