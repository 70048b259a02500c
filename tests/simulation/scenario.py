"""What a seed draws: the sweep, the user's program, the disk and the kinds of fault. Also the edits of a sweep."""

from copy import deepcopy
from dataclasses import dataclass

from simulation.disk import ROOT

EARLIER_RESULTS = f"{ROOT}/earlier.csv"
MOST_LATENCY = 6.5
# Each of these tables gives the weights with which its entries are drawn.
FAULT_KINDS = {
    "crash": 8,
    "power cut": 4,
    "full disk": 4,
    "doubled append": 4,
    "preemption": 2,
    "interrupt": 2,
    "second controller": 2,
    "frozen controller": 1,
    "lost job": 1,
    "doubled job": 2,
    "harmed snapshot": 6,
}
# The searchers and schedules that fit a model are drawn less often, since they take most of the time.
_SEARCHERS = {"grid": 6, "random": 6, "quasirandom": 3, "tpe": 3, "cmaes": 2, "bayes": 1}
_SCHEDULES = {None: 14, "asha": 8, "hyperband": 3, "bohb": 2, "median": 3, "pbt": 5, "plateau": 3, "auto": 1}
_CHANCES = {"checkpoints": 0.6, "score": 0.25, "require": 0.08, "cost": 0.08, "learn_from": 0.06}  # of each key
_BRIEF_TRIALS = 130


@dataclass(frozen=True)
class Program:
    """The user's training.

    Attributes:
        epochs: How far it trains without a schedule.
        step_seconds: About how long a step takes.
        saves: Whether it offers checkpoints.
        raises_above: It raises at its second step if x is above this.
        diverges_below: It reports NaN from its second step on if x is below this.
    """

    epochs: int
    step_seconds: float
    saves: bool
    raises_above: float = 1.0
    diverges_below: float = 0.0


@dataclass(frozen=True)
class Scenario:
    """All that is fixed before a simulation starts.

    Attributes:
        keys: The sweep, as it is first written.
        hosts: With more than one, the disk is a network's.
        is_brief: Whether the trials are so brief and many that they are sent to the workers ahead.
        slow_calls: The share of calls that take long enough for other processes to run.
        fault_rates: For each kind of process, the chance of a fault at one of its writes.
        snapshot_events: After how many events a snapshot is written.
        inline_reports: The longest curve that a snapshot holds in its state, and not in a file of curves.
        configurations_in_memory: How many of the newest are never paged out.
    """

    keys: dict
    program: Program
    workers: int
    hosts: tuple
    is_brief: bool
    is_edited: bool
    is_steered: bool
    slow_calls: float
    fault_kinds: tuple
    fault_rates: dict
    fault_budget: int
    snapshot_events: int
    inline_reports: int
    configurations_in_memory: int


def _weighted(random, weights):
    return random.choices(list(weights), list(weights.values()))[0]


def draw_scenario(random):
    hosts = random.choice([("a",), ("a",), ("a", "b")])
    is_brief = random.random() < 0.02
    if is_brief:
        keys = {"minimize": "loss", "params": {"x": {"min": 0.0, "max": 1.0}, "width": [1]}}
        keys |= {"search": "random", "samples": _BRIEF_TRIALS}
        program = Program(epochs=1, step_seconds=0.001, saves=False)
    else:
        keys = _draw_keys(random)
        program = Program(
            epochs=random.choice([1, 2, 4]),
            # Only trials that last for minutes are still there when another host takes the sweep over.
            step_seconds=20.0 if len(hosts) > 1 and random.random() < 0.1 else random.choice([0.01, 0.1, 0.1, 0.4]),
            saves=random.random() < 0.75 or method_of(keys, "schedule") == "pbt",
            raises_above=random.choice([1.0, 1.0, 1.0, 0.85]),
            diverges_below=random.choice([0.0, 0.0, 0.0, 0.12]),
        )
    # Leaving some kinds out lets the others reach states that they would otherwise never live to see.
    kinds = [_weighted(random, FAULT_KINDS) for _ in range(random.choice([2, 4, 8, 16]))]
    if len(hosts) > 1:
        kinds += ["late visibility"] * (len(kinds) // 2)
    snapshot_events = random.choice([12, 30, 60] if "harmed snapshot" in kinds else [30, 20_000])
    rate = random.choice([0.02, 0.05, 0.1, 0.15])
    return Scenario(
        keys=keys,
        program=program,
        workers=random.choice([1, 1, 2, 3, 4]),
        hosts=hosts,
        is_brief=is_brief,
        is_edited=random.random() < 0.5,
        is_steered=random.random() < 0.5,
        slow_calls=random.choice([0.0, 0.003] if is_brief else [0.0, 0.01, 0.05]),
        fault_kinds=tuple(kinds),
        fault_rates={"controller": rate, "command": rate, "supervisor": 1.5 * rate, "trial": 1.5 * rate, "user": 0.0},
        fault_budget=random.choice([15, 60, 150]),
        snapshot_events=10 * snapshot_events if is_brief else snapshot_events,
        inline_reports=random.choice([1, 1, 2, 8]),
        configurations_in_memory=random.choice([1, 10_000]),
    )


def _draw_keys(random):
    searcher = _weighted(random, _SEARCHERS)
    schedule = _weighted(random, _SCHEDULES)
    if schedule in ("bohb", "pbt", "auto") or (schedule == "hyperband" and searcher == "grid"):
        searcher = "auto" if schedule == "bohb" else "random"
    keys = {random.choice(["minimize", "minimize", "maximize"]): "loss"}
    keys["params"] = {"width": random.choice([[1], [1], [1, 2]]), "rate": 1.0, "label": "1"}
    if searcher == "grid":
        keys["params"]["x"] = [0.1, 0.3, 0.5, 0.7, 0.9][: random.randint(2, 5)]
    else:
        keys["params"]["x"] = {"min": 0.0, "max": 1.0}
        keys |= {"search": searcher, "samples": random.randint(4, 7), "seed": random.randrange(1000)}
    keys["reps"] = random.choice([1, 1, 2, 3] if len(keys["params"]["width"]) == 1 else [1, 1, 2])
    if schedule == "pbt":
        keys["reps"] = 1
    if schedule:
        keys["schedule"] = _draw_schedule(random, schedule)
    options = {
        "score": ["best", "best", {"last": 2}, {"best": 2}],
        "require": [f"latency <= {MOST_LATENCY}"],
        "cost": ["flops", "flops", "seconds"],
        "aggregate": ["median"],
        "retries": [1],
        "paired_seeds": [False],
        "checkpoints": [{"every": 1}, {"every": 2, "keep": 2}],
    }
    takes_several = schedule in (None, "asha", "auto") and searcher in ("grid", "random", "quasirandom", "bayes")
    if takes_several and random.random() < 0.2:
        keys.pop("maximize", None)
        keys["minimize"] = ["loss", "latency"]
    elif schedule != "pbt":
        options["confirm"] = [{"top": 2, "reps": 2}]
    if searcher != "grid":
        options["learn_from"] = [EARLIER_RESULTS]
    for key, values in options.items():
        if random.random() < _CHANCES.get(key, 0.15):
            keys[key] = random.choice(values)
    if keys.get("cost") == "flops" and searcher != "grid" and random.random() < 0.6:
        keys["budget"] = {"cost": 30 * keys["reps"]}
    return keys


def _draw_schedule(random, method):
    schedule = {"method": method, "max_step": 4}
    if method in ("asha", "hyperband", "bohb", "auto"):
        schedule |= {"min_step": 1, "eta": 2}
    if method == "asha" and random.random() < 0.3:
        schedule["promote"] = False
    if method in ("median", "pbt"):
        schedule |= {"min_step": 1, "interval": 1}
    if method == "plateau":
        schedule |= {"patience": 1, "min_delta": 0.1}
    return schedule


def method_of(keys, key):
    value = keys.get(key)
    return value["method"] if isinstance(value, dict) else value


def draw_edit(random, keys, is_running):
    """Return the name of an edit, and the sweep with it. A running sweep keeps its `version`."""
    keys = deepcopy(keys)
    params = keys["params"]
    edits = ["more", "more", "cells", "reps", "range", "longer"] + ([] if is_running else ["version"])
    edit = random.choice(edits)
    if edit == "cells":
        params["width"] = random.choice([[1], [2], [1, 2], [2, 1]])
    elif edit == "reps" and method_of(keys, "schedule") != "pbt":
        keys["reps"] = random.choice([1, 2])
    elif edit == "version":
        keys["version"] = random.choice(["", "2"])
    elif edit == "longer" and "schedule" in keys:
        keys["schedule"]["max_step"] = min(keys["schedule"]["max_step"] + 2, 8)
    elif isinstance(params["x"], list):
        edit = "grid"
        params["x"] = random.sample([0.1, 0.2, 0.3, 0.5, 0.7, 0.9], random.randint(2, 5))
    elif edit == "range":
        params["x"]["max"] = random.choice([0.6, 1.0])
    else:
        edit = "more"
        keys["samples"] += 1
    return edit, keys
