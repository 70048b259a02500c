"""What the user does: run the sweep until it is finished, and meanwhile look at it, steer it and edit it."""

import json
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from random import Random

import besom
from besom.common.errors import InputError
from besom.driver import cancel, steer
from besom.driver.update import run_id
from besom.state.requests import EditedSweep, UpdateRequest
from besom.store.files import publish, sync
from besom.store.lease import STALE_SECONDS, live_holder
from simulation import checks
from simulation.disk import ROOT
from simulation.record import Violation
from simulation.scenario import EARLIER_RESULTS, draw_edit, draw_scenario
from simulation.world import FOLDER, World

_MOST_RUNS = 40
_MOST_EDITS = 4
_MOST_LOOKS = 5
_MOST_REQUESTS = 6
_MOST_LAST_RUNS = 6  # one may halt on failures, or fail a trial that the next tries again
_VIRTUAL_SECONDS = 50_000
_EARLIER_TABLE = b"x,loss,latency\n0.15,0.31,8.5\n0.35,0.25,6.5\n0.55,0.37,4.5\n0.75,0.66,2.5\n0.95,1.1,0.5\n"


def simulate(seed, is_traced=False):
    """Live through a seed's scenario. Return its world, and the violation if there was one."""
    scenario = draw_scenario(Random(f"scenario {seed}"))
    world = World(scenario, seed, is_traced)
    if is_traced:
        print(scenario)
    try:
        user = _live(world)
        if checks.is_reproducible(world, user):
            calm = replace(scenario, keys=world.keys, hosts=("a",), fault_budget=0, is_edited=False, is_steered=False)
            checks.check_same_results(world, user.results, _live(World(calm, seed, is_traced)).results)
    except Violation as violation:
        return world, violation
    return world, None


def _live(world):
    user = User(world)
    with world.installed():
        if not world.kernel.run(world.kernel.spawn("user", None, user.live), _VIRTUAL_SECONDS):
            raise Violation("the sweep does not end")
    return user


class User:
    """Lives in a process that no fault strikes, and starts the others.

    Attributes:
        edits: The names of the edits that have been made.
        results: The trials at the end, as `besom.load` gives them.
    """

    def __init__(self, world):
        self.edits = []
        self.results = None
        self._world = world
        self._kernel = world.kernel
        self._random = world.random
        self._record = world.record
        self._looks = 0
        world.look = self._look
        self._requests = 0

    def live(self):
        publish(Path(EARLIER_RESULTS), _EARLIER_TABLE)
        sync(ROOT)
        self._run_among_faults()
        self._world.faults.left = 0
        self._wait_for(lambda: not self._others("controller", "command", "fault") and not self._world.disk.is_full())
        last = self._run_to_the_end()
        self._wait_for(lambda: not self._others("supervisor", "trial"), 2 * STALE_SECONDS, "a process is left")
        self.results = self._as_command(partial(checks.check_results, self._world, self, last), last.process.host)
        if self.results is None:
            raise Violation("the results cannot be read")
        attempts = len(self._record.all_attempts())
        self._run_to_the_end()
        if last.ending.kind == "finished" and len(self._record.all_attempts()) > attempts and not checks.retries(last):
            raise Violation("a finished sweep ran more trials when its command was repeated")

    def _run_among_faults(self):
        scenario = self._world.scenario
        pace = min(10 * scenario.program.step_seconds, 10.0)
        for _ in range(_MOST_RUNS):
            run = self._world.start_run()
            pause = pace
            while self._world.live_controllers():
                self._kernel.sleep(self._random.expovariate(1 / pause))
                pause = min(pause * 1.2, 10.0)
                if self._random.random() < 0.3:
                    self._act()
            if self._world.faults.left <= 0:
                return
            if run.ending and self._random.random() < 0.3:  # the journal has them by now
                Path(EARLIER_RESULTS).unlink(missing_ok=True)
            if run.ending and run.ending.kind in ("finished", "halted") and not self._edit(is_running=False):
                return
            if self._random.random() < 0.2:
                self._act()
            if self._random.random() < 0.05:
                self._edit(is_running=False)
            is_refused = run.state is None  # by a lease that looks alive, or by a full disk
            self._kernel.sleep(self._random.choice([1.0, 20.0, 70.0] if is_refused else [0.0, 0.0, 0.1, 2.0, 70.0]))

    def _run_to_the_end(self):
        for _ in range(_MOST_LAST_RUNS):
            run = self._world.start_run()
            self._wait_for(lambda run=run: not run.process.is_alive)
            if run.ending is None:
                self._kernel.sleep(STALE_SECONDS + 1)  # as the refusal advises
            elif not checks.retries(run):
                return run
        if run.ending is None:
            raise Violation("the repeated command is refused for good")
        return run

    def _others(self, *roles):
        return [process for process in self._kernel.processes.values() if process.role in roles]

    def _wait_for(self, condition, seconds=_VIRTUAL_SECONDS, complaint="the sweep does not end"):
        deadline = self._kernel.now + seconds
        while not condition():
            if self._kernel.now > deadline:
                raise Violation(complaint)
            self._kernel.sleep(max(self._world.scenario.program.step_seconds, 0.5))

    def _as_command(self, function, host):
        process = self._kernel.spawn("command", host, function)
        self._wait_for(lambda: not process.is_alive)
        return process.result

    def _edit(self, is_running):
        """Edit the sweep file, and perhaps the code. Return false if the user makes no more edits."""
        world = self._world
        if not world.scenario.is_edited or len(self.edits) >= _MOST_EDITS:
            return False
        edit, world.keys = draw_edit(self._random, world.keys, is_running)
        self.edits.append(edit)
        world.workers = self._random.choice([world.workers, 1, 3])
        if not is_running and self._random.random() < 0.5:
            world.revision = str(int(world.revision) + 1)
        return True

    def _act(self):
        """Start a command beside whatever runs."""
        commands = [self._look] if self._looks < _MOST_LOOKS else []
        if self._world.scenario.is_steered and self._requests < _MOST_REQUESTS:
            commands += [self._add, self._cancel_trial, self._update, self._cancel_sweep]
        if not commands:
            return
        command = self._random.choice(commands)
        self._looks += command == self._look
        self._requests += command != self._look
        self._kernel.spawn("command", self._world.any_host(), command)

    def _look(self):
        checks.check_view(self._world, besom.load(FOLDER.root))
        self._world.start_snapshot_check()

    def _add(self):
        FOLDER.require()
        x = 0.2001 + self._requests / 20 + self._random.random() / 1000
        self._world.trace("besom add", x)
        self._record.added[x] = None
        try:
            reply = steer.add(FOLDER, {"x": repr(x), "width": "1"})
        except InputError as refusal:
            self._world.trace("it is refused:", refusal)
            self._record.added[x] = False
            checks.check_refusal(self._world, refusal)
        else:
            self._world.trace(reply)
            self._record.added[x] = True

    def _cancel_trial(self):
        unfinished = [trial.id for trial in besom.load(FOLDER.root).trials if trial.state in checks.UNFINISHED]
        if not unfinished:
            return
        trial = self._random.choice(unfinished)
        self._world.trace("besom cancel", trial)
        self._record.cancelled.setdefault(trial, False)
        try:
            reply = steer.cancel_trials(FOLDER, [trial])
        except InputError as refusal:
            self._world.trace("it is refused:", refusal)
            checks.check_refusal(self._world, refusal)
        else:
            self._world.trace(reply)
            self._record.cancelled[trial] |= reply.lines[0].startswith("Cancelled")

    def _cancel_sweep(self):
        FOLDER.require()
        self._world.trace("besom cancel")
        cancel.cancel(FOLDER)

    def _update(self):
        holder = live_holder(FOLDER.journal)
        run = next(
            (run for process, run in self._world.runs.items() if holder and process.pid == holder.process.pid), None
        )
        if run and run.version == self._world.keys.get("version", "") and self._edit(is_running=True):
            self._world.trace("besom run --update", self._world.keys)
            sweep = EditedSweep(saved_run=json.dumps(self._world.keys), fixed_keys={})
            with suppress(InputError):  # the next run takes the edit
                steer.send(FOLDER, UpdateRequest(run_id(holder), sweep, self._world.workers))
