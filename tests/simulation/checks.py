"""The promises, as checks of what besom shows against the record of what truly ran."""

import json
import math
import statistics
from collections import Counter

from store.states import from_the_journal_alone, plain

import besom
from besom.analysis.listing import plain_row
from besom.api.results import Results
from besom.state.endings import MOST_KILLS, was_killed
from simulation.record import Violation, latency_of
from simulation.scenario import MOST_LATENCY, method_of
from simulation.snapshots import check_snapshot
from simulation.world import FOLDER

UNFINISHED = ("queued", "running", "paused")


def _expect(condition, complaint):
    if not condition:
        raise Violation(complaint)


def _same(one, other):
    """Equality that tells 1 from 1.0 and "1", and takes NaN for NaN."""
    return repr(one) == repr(other)


def _is_close(one, other):
    return math.isclose(one, other) or (math.isnan(one) and math.isnan(other))


def _loss(score):
    """Return the first objective of a score."""
    return score["loss"] if isinstance(score, dict) else score


def retries(run):
    """Return whether a run has told the user to repeat the command."""
    wanted = (trial for trial in run.state.active_trials() if trial.configuration.stop is None)
    return bool(run.state.halted) or any(map(was_killed, wanted))


def check_refusal(world, refusal):
    blames_the_folder = "damaged" in str(refusal) or "cannot be read" in str(refusal)
    _expect(not blames_the_folder or world.is_told_to_wait(refusal), f"a command gave up: {refusal}")


def check_view(world, results):
    """At any moment, a score that is shown was truly reported, under the values that are shown."""
    for trial in results.trials:
        attempts = world.record.attempts.get(trial.id, [])
        for attempt in attempts:
            job = attempt.job
            _expect(
                _same(sorted(trial.params.items()), sorted(job.params.items())) and trial.seed == job.seed,
                f"other values are recorded than ran: {trial.id} shows {trial.params}, and got {job.params}",
            )
        if _loss(trial.score) is not None and trial.parent is None:
            curves = [attempt.curve() for attempt in attempts]
            scores = (_score(world, curve[:end]) for curve in curves for end in range(1, len(curve) + 1))
            is_true = any(math.isclose(_loss(trial.score), score) for score in scores)
            _expect(is_true, f"a score was never reached: {trial.id} shows {trial.score}")


def check_results(world, user, run):
    """Check the folder once the last run has ended, and return its trials."""
    results = besom.load(FOLDER.root)
    state = from_the_journal_alone(FOLDER)
    check_snapshot(world, FOLDER)
    rows = _rows(Results(state, FOLDER.root))
    _expect(rows == _rows(Results(run.state, FOLDER.root)), "replay differs from the controller's state")
    _expect(_curves(state) == _curves(run.state), "replay differs from the controller's curves")
    _expect(rows == _rows(results), "besom.load differs from replay")
    trials = {trial.id: trial for trial in [*results.trials, *results.set_aside]}
    check_view(world, results)
    _check_nothing_is_lost(world, trials)
    for trial in trials.values():
        _check_curve(world, trial, state.trials[trial.id].curves.get("loss"), trials)
        _check_state(world, trial, is_whole=run.ending.kind == "finished")
    _check_cancels(world, trials)
    if run.ending.kind == "finished":
        _check_additions(world, results)
        _check_size(world, user, results)
        _check_reps_stop_together(world, user, results, trials)
        _check_ranking(world, results, trials)
    return results.trials


def _rows(results):
    return repr([plain_row(trial) for trial in [*results.trials, *results.set_aside]])


def _curves(state):
    return plain({id: trial.curves for id, trial in state.trials.items()})


def _last_step(world):
    return world.keys.get("schedule", {}).get("max_step", world.scenario.program.epochs)


def _check_nothing_is_lost(world, trials):
    for attempt in world.record.all_attempts():
        id = attempt.job.trial
        if attempt.is_finished:
            _expect(id in trials, f"a finished trial is lost: {id} is unknown")
            # If a power cut took its launch from the journal, its file is read only when the sweep wants it again.
            if trials[id].aside and world.faults.landed["power cut"]:
                continue
            is_extended = (attempt.job.max_step or math.inf) < _last_step(world)
            may_differ = is_extended or id in world.record.cancelled
            state = trials[id].state
            _expect(may_differ or state in ("done", "diverged"), f"a finished trial is lost: {id} is {state}")


def _score(world, curve):
    """Return the score of a curve by the sweep's rule."""
    return _scored_report(world, curve)[0]


def _scored_report(world, curve):
    """Return the score of a curve, and the step of the last report that it rests on."""
    rule = world.keys.get("score", "last")
    ((rule, window),) = rule.items() if isinstance(rule, dict) else [(rule, 1)]
    losses = [loss for _, loss in curve]
    means = [(statistics.fmean(losses[: end + 1][-window:]), step) for end, (step, _) in enumerate(curve)]
    finite = [(mean, step) for mean, step in means[window - 1 :] if math.isfinite(mean)]
    if rule == "last" or not finite:
        return means[-1]
    return max(finite) if "maximize" in world.keys else min(finite)


def _true_curve(world, trial):
    """Return what the trial's latest attempt that got so far had trained, up to the step that the trial shows."""
    curves = [attempt.curve() for attempt in reversed(world.record.attempts.get(trial.id, []))]
    curve = next((curve for curve in curves if curve and curve[-1][0] >= (trial.step or 0)), [])
    return [(step, loss) for step, loss in curve if step <= (trial.step or 0)]


def _check_curve(world, trial, curve, trials):
    """Each step stands once and in order, with the loss that was trained, and the checkpoint holds those weights."""
    shown = [(int(step), loss) for step, loss in zip(curve.steps, curve.values, strict=True)] if curve else []
    true = _true_curve(world, trial)
    if trial.parent and not true:  # it has not trained, so it has at most its parent's last loss
        inherited = [entry for attempt in world.record.attempts[trial.parent] for entry in attempt.history]
        _expect(
            {*map(repr, shown)} <= {repr(entry[1:]) for entry in inherited}, f"a clone's curve is false: {trial.id}"
        )
        return
    _expect(_same(shown, true), f"a curve is not what was trained: {trial.id} shows {shown}, and trained {true}")
    if not true:
        return
    score, scored_step = _scored_report(world, true)
    shown_score = math.nan if _loss(trial.score) is None else _loss(trial.score)
    _expect(_is_close(shown_score, score), f"a score is false: {trial.id} has {trial.score}, not {score}")
    history = next(each.history for each in reversed(world.record.attempts[trial.id]) if each.curve())
    ancestors = [id for id, _, _ in history if id != trial.id]
    _expect(_descends(trial, ancestors, trials), f"a parent is false: {trial.id} has {trial.parent}, not {ancestors}")
    if trial.checkpoint:
        weights = (trial.checkpoint / "weights").read_text()
        is_right = weights.endswith(json.dumps([trial.id, scored_step, dict(true)[scored_step]]) + "]")
        _expect(is_right, f"a checkpoint does not hold the weights that earned the score: {trial.id} has {weights!r}")
    elif trial.state == "done" and world.scenario.program.saves:
        last = world.record.attempts[trial.id][-1]
        is_excused = last.process in world.warned or not last.is_finished
        _expect(is_excused, f"a finished trial has no checkpoint: {trial.id}")


def _descends(trial, ancestors, trials):
    """Return whether the trial's weights come from its parent. A parent that never trained passes on its own."""
    parent = trial.parent
    while parent and ancestors and parent != ancestors[-1] and parent not in ancestors:
        parent = trials[parent].parent
    return parent == (ancestors[-1] if ancestors else None)


def _check_state(world, trial, is_whole):
    attempts = world.record.attempts.get(trial.id, [])
    _expect(trial.state != "running", f"a trial stays running: {trial.id}")
    if is_whole and not trial.aside:
        _expect(trial.state not in UNFINISHED, f"a trial is left unfinished: {trial.id} is {trial.state}")
    schedule = method_of(world.keys, "schedule")
    if trial.state == "done":
        _expect(attempts, f"a trial is done that never ran: {trial.id}")
        _expect(schedule == "plateau" or attempts[-1].has_trained, f"a trial is done that was cut short: {trial.id}")
        revision = attempts[-1].revision
        _expect(trial.revision == revision, f"other code is recorded than ran: {trial.id} has {trial.revision}")
    if trial.state == "stopped":
        _expect(schedule or trial.id in world.record.cancelled, f"a trial is stopped for no reason: {trial.id}")
    if trial.state == "failed" and not any(attempt.has_raised for attempt in attempts):
        # Only its own misfortune may fail a trial, and only when that has come several times.
        numbers = range(1, max(world.record.jobs.get(trial.id, [0])) + 1)
        struck = set(numbers) - {attempt.job.attempt for attempt in attempts if attempt.has_ended_well}
        is_tried_again = not (trial.aside or schedule)  # a schedule may have stopped its other reps meanwhile
        _expect(
            len(struck) >= (MOST_KILLS if is_tried_again else 1),
            f"a sound trial has failed: {trial.id}, with {trial.error}",
        )


def _check_cancels(world, trials):
    for id, is_confirmed in world.record.cancelled.items():
        state = trials[id].state if id in trials else "unknown"
        _expect(not is_confirmed or state in ("stopped", "diverged"), f"a cancel is lost: {id} is {state}")


def _check_additions(world, results):
    for x, is_confirmed in world.record.added.items():
        found = [trial for trial in [*results.trials, *results.set_aside] if trial.params["x"] == x]
        own = [trial for trial in found if not (trial.confirmation or trial.parent)]
        _expect(own or not is_confirmed, f"an addition is lost: x = {x}")
        _expect(not own or is_confirmed is not False, f"an addition that was refused has run: x = {x}")
        for trial in own:
            is_stopped = trial.state == "stopped" and trial.id not in world.record.cancelled
            _expect(not is_stopped, f"an addition was stopped early: {trial.id}")


def _check_size(world, user, results):
    """The sweep has the cells, samples and reps that it asks for, each once."""
    keys = world.keys
    own = [
        trial
        for trial in results.trials
        if not (trial.confirmation or trial.parent or trial.params["x"] in world.record.added)
    ]
    if method_of(keys, "schedule") == "pbt":  # a clone that lost its parent's checkpoint counts as a founder
        return
    names = Counter((trial.params["width"], trial.params["x"], trial.rep) for trial in own)
    _expect(max(names.values(), default=1) == 1, f"a trial stands twice: {names.most_common(1)}")
    _expect({width for width, _, _ in names} == set(keys["params"]["width"]), "the cells are not those of the sweep")
    for width in keys["params"]["width"]:
        values = {x for each, x, _ in names if each == width}
        if "samples" in keys:
            may_have_more = "range" in user.edits  # those that come back into the range are kept
            count = min(len(values), keys["samples"]) if may_have_more else len(values)
            is_right = count <= keys["samples"] if "budget" in keys else count == keys["samples"]
            _expect(is_right, f"a cell has the wrong number of samples: {len(values)}")
            _expect(max(values) <= keys["params"]["x"]["max"], "a trial outside the range is not set aside")
        else:
            _expect(values == set(keys["params"]["x"]), f"the grid is not that of the sweep: {values}")
    reps = keys.get("reps", 1)
    for trial in own:
        _expect(trial.rep < reps, f"a rep that was removed is not set aside: {trial.id}")
        if trial.state == "done" and "schedule" not in keys:
            missing = [rep for rep in range(reps) if (trial.params["width"], trial.params["x"], rep) not in names]
            _expect(not missing, f"a rep is missing: {trial.id} lacks {missing}")


def _aggregate(world, values):
    return statistics.median(values) if world.keys.get("aggregate") == "median" else statistics.fmean(values)


def _check_reps_stop_together(world, user, results, trials):
    """They are stopped by one decision, which rests on the aggregate of what they truly reported."""
    for configuration in results.ranking:
        reps = [trials[id] for id in configuration.trials if id not in world.record.cancelled]
        stops = [trial.stop for trial in reps if trial.stop]
        _expect(len({*map(repr, stops)}) <= 1, f"reps were stopped apart: {stops}")
        is_plain = not user.edits and len(stops) == len(configuration.trials) and not reps[0].parent
        if is_plain and stops[0]["value"] is not None:
            # A rep that has trained again since may not have got so far, so its earlier attempts count too.
            curves = [max((each.curve() for each in world.record.attempts[rep.id]), key=len) for rep in reps]
            true = _aggregate(world, [_score(world, curve[: int(stops[0]["step"])]) for curve in curves])
            _expect(math.isclose(stops[0]["value"], true), f"reps were not judged together: {stops[0]}, not {true}")


def _check_ranking(world, results, trials):
    complete = []
    for configuration in results.ranking:
        if configuration.state == "complete":
            true = _aggregate(world, [_loss(trials[id].score) for id in configuration.trials])
            _expect(math.isclose(_loss(configuration.score), true), f"an aggregate is false: {configuration}")
            is_feasible = "require" not in world.keys or latency_of(configuration.params) <= MOST_LATENCY
            _expect(configuration.feasible == is_feasible, f"a bound is misjudged: {configuration}")
            if is_feasible:
                complete.append(true)
    if complete and "confirm" not in world.keys:
        best = max(complete) if "maximize" in world.keys else min(complete)
        _expect(math.isclose(_loss(results.best.score), best), f"the winner is false: {results.best}, not {best}")


def is_reproducible(world, user):
    """Return whether the sweep must have the results that it has without faults."""
    keys = world.keys
    is_adaptive = keys.get("search") not in (None, "random", "quasirandom")
    is_adaptive |= not keys.keys().isdisjoint(("schedule", "confirm", "cost", "learn_from"))
    # A trial that cannot pause trains on while no controller judges it, and the schedule then knows more of it.
    if keys.get("cost") == "seconds" or ("schedule" in keys and not world.scenario.program.saves):
        return False
    # A member whose report outlived its checkpoint is cloned from the checkpoint before.
    if method_of(keys, "schedule") == "pbt" and world.record.has_unsaved_report():
        return False
    if world.record.added or world.record.cancelled or any(trial.state == "failed" for trial in user.results):
        return False
    if is_adaptive:
        # A trial that is killed counts as failed until the next run, and the search goes on without its result.
        return world.scenario.workers == 1 and not user.edits and not world.record.has_seen_failure
    return "search" in keys and set(user.edits) <= {"more"}


def check_same_results(world, struck, calm):
    def summary(trials):
        # One that was stopped may have run ahead while no controller could tell it.
        return {repr((each.id, each.params, each.seed, each.state, each.stop or each.score)) for each in trials}

    differences = sorted(summary(struck) ^ summary(calm))
    _expect(not differences, f"the results differ from those without faults: {differences}")
