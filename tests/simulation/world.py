"""besom's own processes, started in the simulated system.

The controller, the planner, the store, the local executor, the supervisor and the reporter are the real ones. What is
left out is the import of the user's code, the terminal, results.db and the report.
"""

import json
import sys
import traceback
from contextlib import ExitStack, contextmanager
from copy import copy
from dataclasses import dataclass
from functools import lru_cache, partial
from random import Random
from types import SimpleNamespace

from schedule.simulation import spec_of

from besom.common.errors import BesomError, InputError, Problems
from besom.driver import control, write_results
from besom.driver.earlier.sources import read_earlier_results
from besom.driver.update import run_id
from besom.engine.request_handler import Update
from besom.executors.local import executor as local_executor
from besom.executors.local.slots import Slots
from besom.executors.workload import TrialResources
from besom.runner import trial_folders
from besom.runner.channel import Channel, Target
from besom.runner.children import Child
from besom.runner.supervisor import Supervisor
from besom.state.events import CodeSeen
from besom.store import writing
from besom.store.folder import SweepFolder
from besom.store.lease import live_holder
from besom.store.outages import is_disk_outage
from besom.store.snapshot import curves
from besom.store.writing import FolderWriter
from simulation.disk import ROOT, Disk
from simulation.faults import Faults
from simulation.file_calls import FileCalls
from simulation.kernel import START, Kernel
from simulation.process_calls import ProcessCalls, socket_pair
from simulation.record import Record, Violation
from simulation.scenario import method_of
from simulation.snapshots import Vandal, check_snapshot

FOLDER = SweepFolder(f"{ROOT}/sweep")
_RESOURCES = TrialResources(cpus=None, gpus=None, memory=None, nodes=1, ranks=1, timeout=None)
_JOBS_BEFORE_AHEAD = 45
#: The only reasons for which a command may give up. Any other, such as a damaged journal, is a violation.
_FAIR_REFUSALS = ("is already running", "took this sweep over", "No space left on device", "no sweep has run here")


@lru_cache(maxsize=8)
def _spec(text):
    return spec_of(**json.loads(text))


def _load(text):
    """Return the sweep that has these keys, with its earlier results."""
    spec = copy(_spec(text))
    problems = Problems()
    read_earlier_results(spec, FOLDER, problems)
    problems.raise_any()
    return spec


@dataclass
class Run:
    """One `besom run`. `ending` is its `RunOutcome`, if it lived to return one."""

    keys: dict
    revision: str
    process: object = None
    state: object = None
    ending: object = None
    jobs: int = 0

    @property
    def version(self):
        return self.keys.get("version", "")

    @property
    def clones(self):
        return method_of(self.keys, "schedule") == "pbt"


class _Unheard:
    """Stands in for the terminal and for results.db."""

    def __init__(self, world=None):
        self.estimator = self
        self._world = world

    def note(self, text):
        if self._world:
            self._world.trace("note:", text)

    def update(self, state, events):
        if self._world and state.counts["failed"]:
            self._world.record.has_seen_failure = True

    def close(self, *_):
        pass

    publish = set_budget = close


class World:
    """One sweep folder, with the hosts that work on it.

    Attributes:
        keys: The sweep as it is now written.
        workers: What the user now passes to `--workers`.
        revision: That of the user's code now.
        look: Reads the sweep as `besom status` does, and checks what it shows.
    """

    def __init__(self, scenario, seed, is_traced=False):
        self.scenario = scenario
        self.is_traced = is_traced
        self.keys = scenario.keys
        self.workers = scenario.workers
        self.revision = "1"
        self.look = None
        self.runs = {}  # by process, oldest first
        self.warned = set()  # the processes that have printed a warning
        self.random = Random(f"world {seed}")
        self.kernel = Kernel(self._on_error)
        self.disk = Disk(self.kernel, self.random, is_network=len(scenario.hosts) > 1)
        self.faults = Faults(self, self.random)
        self.record = Record(self)
        self.vandal = Vandal(self.disk, FOLDER.snapshot, self.random)
        self.snapshots_compared = 0

    def trace(self, *words):
        if self.is_traced:
            print(f"{self.kernel.now - START:10.4f} {self.kernel.process}:", *words)

    @contextmanager
    def installed(self):
        """Have Python's calls reach this world in place of the real one."""
        replacements = [
            *FileCalls(self.kernel, self.disk, self.faults).replacements(),
            *ProcessCalls(self.kernel, self.random).replacements(),
            (local_executor, "ForkServer", lambda *_: _ForkServer(self)),
            (control, "_open_progress", lambda spec: _Unheard(self)),
            (control, "Database", lambda folder, note, state: _Unheard()),
            (control, "UpdateTaker", lambda setup, folder, executor, code: partial(self._take_update, executor)),
            (writing, "SNAPSHOT_EVENTS", self.scenario.snapshot_events),
            (writing, "SNAPSHOT_EVENTS_PER_TRIAL", 0),
            (writing, "_NEGLIGIBLE_EVENTS", 0),
            (curves, "MOST_INLINE", self.scenario.inline_reports),
            (writing, "CONFIGURATIONS_IN_MEMORY", self.scenario.configurations_in_memory),
            (trial_folders, "_ALWAYS_KEPT", 0),
            (sys, "stderr", SimpleNamespace(write=self._warn)),
            (write_results, "write_results", lambda folder: None),
        ]
        with ExitStack() as stack:
            for owner, name, replacement in replacements:
                stack.callback(setattr, owner, name, getattr(owner, name))
                setattr(owner, name, replacement)
            yield

    @contextmanager
    def one_moment(self):
        """Have the calls of the running process take no time, so that two readings see the same disk."""
        seconds = self.kernel.call_seconds
        self.kernel.call_seconds = 0.0
        try:
            yield
        finally:
            self.kernel.call_seconds = seconds

    def start_snapshot_check(self):
        delay = self.random.choice([0.0, 0.0, 1.0, 5.0])
        self.kernel.spawn("command", self.any_host(), partial(check_snapshot, self, FOLDER, delay))

    def any_host(self):
        return self.random.choice(self.scenario.hosts)

    def live_controllers(self):
        return [process for process in self.kernel.processes.values() if process.role == "controller"]

    def is_told_to_wait(self, error):
        """Return whether a refusal rightly blames late visibility. If it does not pass, the last runs will say so."""
        return self.disk.is_network and "another host's write is still on its way" in str(error)

    def may_strike(self):
        """Brief trials are spared until they are sent ahead, or no run would get so far."""
        return not self.scenario.is_brief or next(reversed(self.runs.values())).jobs > _JOBS_BEFORE_AHEAD

    def start_run(self, delay=0.0):
        """Start `besom run` on any host, with the sweep and the code as they are now."""
        run = Run(self.keys, self.revision)
        run.process = self.kernel.spawn("controller", self.any_host(), partial(self._control, run, self.workers, delay))
        self.runs[run.process] = run
        return run

    def _control(self, run, workers, delay):
        self.kernel.sleep(delay)
        self.trace(f"besom run --workers {workers}, at revision {run.revision}:", run.keys)
        spec = _load(json.dumps(run.keys))
        code = CodeSeen(run.revision, {})

        def open_executor(epoch, note):
            slots = Slots(devices=[None] * workers, threads=1, notes=[])
            executor = local_executor.LocalExecutor(Target("train.py:train"), slots, ROOT, str(FOLDER.root), {})
            executor.may_start_ahead = spec.is_fixed
            return executor

        with FolderWriter(FOLDER) as writer:
            run.state = writer.state
            ending = control.run_controller(spec, writer, open_executor, lambda: code, self.kernel.now, setup=None)
        run.ending = ending
        self.trace("the run has ended:", ending.kind, ending.notes)

    def _take_update(self, executor, id, request):
        holder = live_holder(FOLDER.journal)
        if holder is None or request.run != run_id(holder):
            raise InputError("the update was meant for an earlier run")
        spec = _load(request.sweep.saved_run)
        workload = SimpleNamespace(is_fixed=spec.is_fixed, workers=request.workers, resources=_RESOURCES)
        executor.resize(workload)
        return Update(spec, [])

    def _warn(self, text):
        self.warned.add(self.kernel.process)
        self.trace("to its log:", repr(text))

    def _on_error(self, process, error):
        self.trace("it dies of", repr(error))
        if isinstance(error, Violation):
            self.kernel.fail(error)
        elif isinstance(error, BesomError):
            if not (any(reason in str(error) for reason in _FAIR_REFUSALS) or self.is_told_to_wait(error)):
                self.kernel.fail(Violation(f"a {process.role} gave up: {error}"))
        elif not is_disk_outage(error):  # which the command line reports in a line
            self.kernel.fail(
                Violation(f"a {process.role} crashed: {error!r}\n{''.join(traceback.format_exception(error))}")
            )


class _Supervisor(Supervisor):
    def __init__(self, channel, start, record):
        super().__init__(channel, start)
        self._record = record

    def _run(self, job):
        ran = super()._run(job)
        if ran:
            self._record.on_closed(job)
        return ran


class _ForkServer:
    """Starts real supervisors, whose workers run the program of the record."""

    def __init__(self, world):
        self._world = world
        self._kernel = world.kernel
        self._run = world.runs[world.kernel.process]

    def new_supervisor(self):
        process, socket = self._start_supervisor()
        socket.intercept = partial(self._on_message, process)
        return Channel(socket)

    def is_alive(self):
        return True

    def log_tail(self):
        return ""

    def close(self):
        pass

    def _start_supervisor(self):
        def serve():
            _Supervisor(Channel(theirs), self._start_worker, self._world.record).serve()

        process = self._kernel.spawn("supervisor", self._kernel.process.host, serve)
        ours, theirs = socket_pair(self._kernel, self._kernel.process, process)
        return process, ours

    def _start_worker(self, job, release_supervisor):
        supervisor = self._kernel.enter()
        attempt = partial(self._world.record.run_attempt, job, self._run)
        return Child(self._kernel.spawn("trial", supervisor.host, attempt, parent=supervisor).pid)

    def _on_message(self, supervisor, data):
        jobs = [message["job"] for message in map(json.loads, data.splitlines()) if "job" in message]
        for job in jobs:
            self._world.record.jobs.setdefault(job["trial"], set()).add(job["attempt"])
        self._run.jobs += len(jobs)
        return self._world.faults.on_jobs(data, supervisor, self._send_elsewhere) if jobs else data

    def _send_elsewhere(self, data, delay):
        """Give the same jobs to a supervisor that the controller does not know of."""

        def deliver():
            self._kernel.sleep(delay)
            _, socket = self._start_supervisor()
            socket.sendall(data)

        self._kernel.spawn("fault", self._kernel.process.host, deliver)
