"""What besom itself costs, beside its peers: whole commands with their results on disk, in one run.

    python benchmarks/speed.py [throughput report start open growth workers idle] [--rounds 3] [--million]

Prints each figure, then each ratio against its requirement, and exits with 1 if one is missed.
"""

import argparse
import os
import pty
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil
import speed_contenders as contenders
from speed_contenders import FORK, HYDRA, ISOLATED, JOURNAL, REUSING, RUSTUNA, SQLITE
from whole_commands import ENVIRONMENT

LISTED = 10_000
IDLE_SECONDS = 20


class Ratio(NamedTuple):
    name: str
    value: float
    least: float | None = None
    most: float | None = None

    @property
    def missed(self) -> bool:
        return self.value < (self.least or 0) or (self.most is not None and self.value > self.most)


class Growth(NamedTuple):
    run: float  # ms a trial
    resume: float
    megabytes: float  # the controller's peak


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def medians(title: str, rounds: int, entrants: list[Any], figure: Callable[[Any, Path], float]) -> dict[Any, float]:
    """Each figure is taken in a new folder. Taking turns spreads any other load on the machine over all."""
    taken: dict[Any, list[float]] = {entrant: [] for entrant in entrants}
    with scratch() as root:
        for _ in range(rounds):
            for entrant in entrants:
                taken[entrant].append(figure(entrant, Path(tempfile.mkdtemp(dir=root))))
    print(f"\n{title}")
    for entrant, figures in taken.items():
        print(f"  {entrant.name:24}{statistics.median(figures):10.4g}   ({min(figures):.4g} to {max(figures):.4g})")
    return {entrant: statistics.median(figures) for entrant, figures in taken.items()}


def figures_in(folder: Path) -> list[float]:
    return [float(line) for line in (folder / "figures").read_text().split()]


def throughput(options: argparse.Namespace) -> Iterator[Ratio]:
    def rates(trials: int, entrants: list[Any]) -> dict[Any, float]:
        def per_second(entrant: Any, folder: Path) -> float:
            count = trials // 20 if entrant is HYDRA else trials
            return count / entrant.run(folder, count, options.workers).seconds

        return medians(f"Trials a second, over {trials:,}", options.rounds, entrants, per_second)

    rate = rates(options.trials, [HYDRA, SQLITE, ISOLATED, FORK])
    yield Ratio("isolated trials a second, over Optuna on SQLite", rate[ISOLATED] / rate[SQLITE], least=5)
    yield Ratio("  over a bare fork", rate[ISOLATED] / rate[FORK], least=0.25)
    for trials in (options.trials, 5 * options.trials):  # in the shorter run, start-up is a third of besom's time
        rate = rates(trials, [JOURNAL, RUSTUNA, REUSING])
        yield Ratio(
            f"{trials:,} with reuse_workers, over Optuna on its journal", rate[REUSING] / rate[JOURNAL], least=3
        )
        yield Ratio("  over Rustuna on its journal", rate[REUSING] / rate[RUSTUNA])


def report(options: argparse.Namespace) -> Iterator[Ratio]:
    def microseconds(entrant: Any, folder: Path) -> float:
        entrant.run(folder, 3, 1, contenders.REPORTING)
        return 1e6 * statistics.mean(figures_in(folder))

    cost = medians("Microseconds a report", options.rounds, [JOURNAL, ISOLATED], microseconds)
    yield Ratio("time a report, over Optuna on its journal", cost[ISOLATED] / cost[JOURNAL], most=1)


def start(options: argparse.Namespace) -> Iterator[Ratio]:
    def seconds(entrant: Any, folder: Path) -> float:
        began = entrant.run(folder, 2, 1, contenders.NOTING_THE_TIME).began
        return figures_in(folder)[1] - began  # the second trial begins once the first result is stored

    cost = medians("Seconds to the first result", 3 * options.rounds, [SQLITE, ISOLATED], seconds)
    yield Ratio("time to the first result, over Optuna on SQLite", cost[ISOLATED] / cost[SQLITE], most=1)


def open_and_list(options: argparse.Namespace) -> Iterator[Ratio]:
    def seconds(entrant: Any, _: Path) -> float:
        listing = entrant.open_and_list(root)
        if int(listing.output) != LISTED:
            sys.exit(f"{entrant.name} listed {listing.output.strip()} of {LISTED} results")
        return listing.seconds

    entrants = [JOURNAL, RUSTUNA, REUSING]
    with scratch() as root:
        for entrant in entrants:
            entrant.run(root, LISTED, options.workers)
        cost = medians(f"Seconds to open and list {LISTED:,} trials", 3 * options.rounds, entrants, seconds)
    yield Ratio("speed of opening and listing, over Optuna on its journal", cost[JOURNAL] / cost[REUSING], least=5)
    yield Ratio("  over Rustuna on its journal", cost[RUSTUNA] / cost[REUSING])


def growth(options: argparse.Namespace) -> Iterator[Ratio]:
    print(f"\n{'trials':>11}{'ms a trial':>12}{'ms a trial to resume':>22}{'MB':>8}{'files':>11}{'MB of disk':>12}")
    costs = {}
    for trials in (10_000, 100_000, 1_000_000)[: 2 + options.million]:
        with scratch() as folder:
            first = REUSING.run(folder, trials, options.workers)
            again = REUSING.run(folder, trials + 1, options.workers)
            blocks = [path.stat().st_blocks for path in folder.glob("sweeps/**/*")]
        cost = Growth(1e3 * first.seconds / trials, 1e3 * again.seconds / trials, max(first.megabytes, again.megabytes))
        costs[trials] = cost
        print("{:11,}{:12.3f}{:22.3f}{:8.0f}{:11,}{:12.0f}".format(trials, *cost, len(blocks), sum(blocks) / 2048))
    yield Ratio("time a trial, 100,000 trials over 10,000", costs[100_000].run / costs[10_000].run, most=1.5)
    yield Ratio("  time a trial to resume", costs[100_000].resume / costs[10_000].resume, most=1.5)
    if options.million:
        yield Ratio("  the controller's kB a trial, at a million", costs[1_000_000].megabytes * 2**20 / 1e9, most=1)


def workers(options: argparse.Namespace) -> Iterator[Ratio]:
    from speed_at_scale import simulate

    print(f"\n{'workers':>11}{'minutes':>9}{'trials':>10}{'time used':>11}{'controller busy':>17}{'best loss':>11}")
    for count, minutes, least in ((1000, 10, 0.95), (10_000, 3, 0.9)):
        usage = simulate(count, 60 * minutes)
        print(f"{count:11,}{minutes:9}{usage.trials:10,}{usage.share:11.1%}{usage.busy:17.0%}{usage.best:11.4f}")
        yield Ratio(f"share of their time that {count:,} workers train", usage.share, least)
    for name, stops_early, close_seconds, least in (
        ("asha", True, 0.0, 0.9),
        ("and a close, no schedule", False, 0.02, 0.9),
        ("and a close, asha", True, 0.02, None),
    ):
        usage = simulate(200, 600, sync_seconds=0.02, close_seconds=close_seconds, stops_early=stops_early)
        yield Ratio(f"  200 workers, 20 ms a sync, {name}", usage.share, least)


def idle(options: argparse.Namespace) -> Iterator[Ratio]:
    for place in ("a terminal", "a pipe"):
        with scratch() as folder:
            yield Ratio(f"% of a core that an idle controller uses, in {place}", _idle_share(folder, place), most=1)


def _idle_share(folder: Path, place: str) -> float:
    """With 16 trials that sleep."""

    def drain() -> None:
        with suppress(OSError):
            while os.read(ours, 1 << 16):
                pass

    (folder / "trial.py").write_text("import time\ndef trial(c):\n    open(f'up{c}', 'w')\n    time.sleep(600)")
    (folder / "sweep.toml").write_text(f'function = "trial.py:trial"\nminimize = "loss"\nparams.x = {list(range(16))}')
    ours, theirs = pty.openpty() if place == "a terminal" else os.pipe()
    threading.Thread(target=drain, daemon=True).start()
    command = [sys.executable, "-m", "besom", "run", "sweep.toml", "--workers=16"]
    environment = ENVIRONMENT | {"TERM": "xterm", "COLUMNS": "100", "LINES": "40"}
    with subprocess.Popen(command, cwd=folder, env=environment, stdout=theirs, stderr=theirs) as run:
        while len(list(folder.glob("up*"))) < 16 and run.poll() is None:
            time.sleep(0.1)
        time.sleep(3)  # for the start's last work, such as results.db
        before = sum(psutil.Process(run.pid).cpu_times()[:2])
        time.sleep(IDLE_SECONDS)
        used = sum(psutil.Process(run.pid).cpu_times()[:2]) - before
        run.terminate()
    os.close(theirs)
    return 100 * used / IDLE_SECONDS


MEASURES = {
    "throughput": throughput,
    "report": report,
    "start": start,
    "open": open_and_list,
    "growth": growth,
    "workers": workers,
    "idle": idle,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("measures", nargs="*", metavar="MEASURE", help=f"any of {', '.join(MEASURES)}; by default all")
    parser.add_argument("--trials", type=int, default=2000, help="for throughput")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--million", action="store_true", help="grow to a million trials, which takes 5 GB of disk")
    options = parser.parse_args()
    if unknown := set(options.measures) - MEASURES.keys():
        parser.error(f"no measure is called {unknown.pop()}")
    ratios = [ratio for name in options.measures or MEASURES for ratio in MEASURES[name](options)]
    print()
    for ratio in ratios:
        bound = f"at least {ratio.least:g}" if ratio.least else f"at most {ratio.most:g}" if ratio.most else ""
        print(f"{ratio.name:58}{ratio.value:8.3g}   {bound}{': MISSED' * ratio.missed}")
    sys.exit(any(ratio.missed for ratio in ratios))


if __name__ == "__main__":
    main()
