"""How the time to read a sweep grows with its reports. Prints a Markdown table, and exits with 1 above a ratio of 2.

    python benchmarks/long_sweeps.py [--trials 10000] [--reports 100 1000] [--schedule asha] [--set score=best]

The real planner and store write each folder, and one `besom run` then makes its results.db and report.
Under a schedule, `--reports` is about the mean of a trial: a full training is nine times as long, and most are stopped.
"""

from __future__ import annotations

import argparse
import random
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from besom.driver.prepare import prepare
from besom.engine.coroutines import run_coroutine
from besom.engine.planner import Planner
from besom.spec.source import Source
from besom.state import events
from besom.state.trials import Trial
from besom.store.writing import FolderWriter

SWEEP = """
function = "train.py:train"
minimize = "loss"
search = "random"
samples = {trials}
params.lr = {{ min = 1e-5, max = 1.0, dist = "loguniform" }}
params.decay = {{ min = 0.0, max = 1.0 }}
"""
COMMANDS = ("status", "best", "run")
MOST_RATIO = 2.0
FULL_TO_MEAN = 9  # with its default rungs, ASHA trains a ninth of the steps


def train(planner: Planner, trial: Trial, length: int, noise: random.Random) -> None:
    """Record one attempt, which lasts until the trial's end or until its schedule stops it."""
    configuration = trial.configuration
    now = time.time()
    planner.record(events.Launched(trial.id, now))
    level = (trial.params["decay"] - 0.3) ** 2 + trial.params["lr"]
    for step in range(1, length + 1):
        loss = level + 1 / step + noise.gauss(0, 0.001)
        planner.record(events.Reported(trial.id, now + step, step, {"loss": loss}))
        if planner.has_decisions(work_wanted=False):
            run_coroutine(planner.plan(work_wanted=False))
            if configuration.stop:
                planner.record(events.Ended(trial.id, now + step, "obeyed", "stopped"))
                return
    planner.record(events.Ended(trial.id, now + length, "finished", "done"))


def write_sweep(folder: Path, trials: int, length: int, changes: dict[str, str]) -> int:
    """Write a finished sweep, and return the number of its reports."""
    (folder / "train.py").write_text("def train(config):\n    raise AssertionError('nothing is left to run')\n")
    (folder / "sweep.toml").write_text(SWEEP.format(trials=trials))
    noise = random.Random(0)
    source = Source.from_file(folder / "sweep.toml", changes)
    with prepare(source, dir=None, workers=1) as prepared, FolderWriter(prepared.folder) as writer:
        planner = Planner(prepared.spec, writer.state, writer.append)
        planner.begin(time.time())
        planner.record(prepared.track_code(frozen=True).current())
        for _ in range(trials):
            run_coroutine(planner.plan(work_wanted=True))
            train(planner, planner.pop_ready(), length, noise)
            writer.flush()
        return sum(trial.curves["loss"].length for trial in writer.state.trials.values())


def cpu_seconds(command: str, folder: Path, changes: dict[str, str]) -> float:
    """Of the whole command, with its start-up and the processes that it starts."""
    flags = [f"--set={key}={value}" for key, value in changes.items()]
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    arguments = [sys.executable, "-m", "besom", command, "sweep.toml", *(flags if command == "run" else ())]
    subprocess.run(arguments, cwd=folder, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--trials", type=int, default=10_000)
    parser.add_argument("--reports", type=int, nargs=2, default=[100, 1000], help="for each trial")
    parser.add_argument("--schedule", nargs="?", const="asha", choices=["asha", "median"], help="by default asha")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="a key of the sweep file")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="where to leave the sweeps")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        sweeps = []
        counts = []
        for reports in options.reports:
            folder = Path(options.keep or scratch, str(reports))
            folder.mkdir(parents=True)
            changes = dict(change.split("=", 1) for change in options.set)
            length = reports
            if options.schedule:
                length *= FULL_TO_MEAN
                changes |= {"schedule.method": options.schedule, "schedule.max_step": str(length)}
            counts.append(write_sweep(folder, options.trials, length, changes))
            cpu_seconds("run", folder, changes)
            sweeps.append((folder, changes))
        sizes = " | ".join(f"{count:,} reports" for count in counts)
        print(f"| seconds of CPU | {sizes} | ratio |\n| --- | --- | --- | --- |")
        ratios = []
        for command in COMMANDS:
            rounds = [[cpu_seconds(command, *sweep) for sweep in sweeps] for _ in range(options.rounds)]
            small, large = map(statistics.median, zip(*rounds, strict=True))
            ratios.append(large / small)
            print(f"| `{command}` | {small:.2f} | {large:.2f} | {large / small:.2f} |", flush=True)
    sys.exit(max(ratios) > MOST_RATIO)


if __name__ == "__main__":
    main()
