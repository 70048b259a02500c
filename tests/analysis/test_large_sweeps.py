"""What is said and shown about sweeps of many trials, whose states are made in memory."""

import json
import random
import re

from rich.console import Console

from besom.analysis.findings import SweepAnalysis
from besom.dashboard.markup import tag
from besom.dashboard.page import ShownSweep, offline_page
from besom.state import events
from besom.state.attempts import Objective
from besom.state.scoring import rank_key
from besom.state.sweep_state import SweepState
from besom.terminal.columns import Column, fitted

LOSS = [Objective("loss")]


def studied(values, train, objectives=LOSS):
    """A trial for each value of x. It fails if `train` gives no metrics."""
    state = SweepState()
    state.apply(events.Defined(0.0, events.Definition("large", objectives=objectives, varying=["x"])))
    for number, x in enumerate(values):
        trial, now = f"{number:08x}", float(number)
        state.apply(events.Configured(number, {}, {"x": x}, {"x": x}))
        state.apply(events.TrialAdded(trial, number, 0, 0, f"x={x}"))
        state.apply(events.Launched(trial, now))
        if metrics := train(x):
            state.apply(events.Reported(trial, now, None, metrics))
            state.apply(events.Ended(trial, now + 1, "finished", "done"))
        else:
            state.apply(events.Ended(trial, now + 1, "error", "failed", "too high"))
    return SweepAnalysis(state)


def embedded(study):
    return json.loads(re.search(rb'id="data">(.*?)</script>', offline_page([ShownSweep("", study)]))[1])["sweeps"][0]


def test_a_file_holds_every_trial_up_to_a_limit_and_then_the_best_and_the_failures(monkeypatch):
    study = studied(range(3000), lambda x: None if x % 1000 == 999 else {"loss": x})
    assert len(embedded(study)["trials"]) == 3000
    monkeypatch.setattr("besom.dashboard.page._MOST_TRIALS", 500)
    sweep = embedded(study)
    assert [trial["scores"] for trial in sweep["trials"][:500]] == [[x] for x in range(500)]
    assert [trial["why"] for trial in sweep["trials"][500:]] == ["too high"] * 3
    assert sweep["summary"]["omitted"] == 3000 - 503


def test_the_whole_pareto_front_is_in_the_page():
    study = studied(range(1000), lambda x: {"loss": x, "gain": x - x % 2}, [*LOSS, Objective("gain", maximize=True)])
    sweep = embedded(study)
    assert [each["number"] for each in sweep["configurations"] if each.get("wins")] == list(range(0, 1000, 2))
    table = sweep["summary"]["leaders"]["table"]
    assert len(table["rows"]) + table["more"] == 500


def test_among_many_failures_the_advice_names_the_sharpest_cut():
    study = studied(range(10_000), lambda x: None if x >= 7000 else {"loss": x})
    assert [each.text for each in study.findings.advice if each.kind == "failures"] == [
        "Trials fail or diverge where x >= 7001"
    ]


def test_the_ranking_and_the_front_agree_with_their_definitions():
    rng = random.Random(0)
    for count in (2, 3):
        objectives = [Objective(name, maximize=name == "b") for name in "abc"[:count]]
        points = [{"a": rng.randrange(20), "b": rng.randrange(20), "c": rng.randrange(20)} for _ in range(300)]
        points = [p if abs(p["a"] + p["c"] - p["b"] - 12) < 6 else None for p in points]
        study = studied(range(300), points.__getitem__, objectives)
        keys = {each.configuration: rank_key(each.score, study.definition) for each in study.planned}
        assert [each.configuration for each in study.ranked] == sorted(keys, key=keys.get)
        distinct = set(keys.values())
        front = [
            key
            for key in distinct
            if not any(all(map(float.__le__, map(float, other), key)) for other in distinct - {key})
        ]
        assert [keys[each.configuration] for each in study.winners] == sorted(
            key for key in keys.values() if key in front
        )


def test_columns_are_dropped_and_then_cut_to_fit():
    def lines(width):
        columns = [Column("name", ["猫猫猫", "dog"], essential=True, numeric=False), Column("legs", ["4", "4"])]
        console = Console(width=80)
        with console.capture() as captured:
            console.print(fitted(columns, width, ["", ""]))
        return captured.get().splitlines()

    assert lines(12) == ["name    legs", "猫猫猫     4", "dog        4"]
    assert lines(5) == ["name ", "猫猫…", "dog  ", "no room for legs; choose with `columns`"]


def test_markup_escapes_text_and_attributes_but_not_markup():
    assert tag("p", "<i>", tag("b", "&"), data_name='"') == '<p data-name="&quot;">&lt;i&gt;<b>&amp;</b></p>'
