import numpy as np
import pytest
from search.driving import bowl, search, unit_params

import besom

XY = unit_params("xy")


def answering(answer):
    """The search table of a searcher whose proposals are answer(history)."""

    class Searcher:
        def __init__(self, cube):
            pass

        def propose(self, history, rng):
            return answer(history)

    return {"method": Searcher}


def test_the_first_candidate_that_is_new_and_allowed_is_taken():
    candidates = [{"x": 0.25, "y": 0.25}, [0.9, 0.9], np.array([0.5, 0.75]), {"y": 0.125}]
    asked = search(XY, bowl, 5, where="x < 0.8", search=answering(lambda _: besom.Proposal(candidates)))
    assert [(p["x"], p["y"]) for p in asked[:3]] == [(0.25, 0.25), (0.5, 0.75), (0.5, 0.125)]
    assert len({p["x"] for p in asked[2:]}) == 3  # quasirandom points follow


def test_an_exhaustive_proposal_ends_the_search():
    proposal = besom.Proposal([[0.1, 0.1], [0.2, 0.2]], exhaustive=True)
    assert len(search(XY, bowl, 5, search=answering(lambda _: proposal))) == 2


def test_a_searcher_can_wait_and_finish():
    def answer(history):
        if history.pending.any():
            return besom.NoProposal.WAIT
        return besom.NoProposal.FINISHED if len(history.points) == 2 else besom.Proposal([])

    optimizer = besom.Optimizer(XY, minimize="loss", search=answering(answer))
    for _ in range(2):
        job = optimizer.ask()
        assert optimizer.ask() is None
        optimizer.tell(job, loss=1.0)
    assert optimizer.ask() is None


def test_the_history_holds_signed_aggregates_their_variances_and_the_memo():
    seen = []

    def answer(history):
        seen.append(history)
        return besom.Proposal([[len(seen) / 8]], memo=("call", len(seen)))

    optimizer = besom.Optimizer({"x": besom.uniform(0, 8)}, maximize="gain", reps=2, search=answering(answer))
    for gain in (1.0, 5.0, 2.0, float("nan"), 7.0):
        optimizer.tell(optimizer.ask(), gain=gain)
    optimizer.ask(), optimizer.ask()
    assert (seen[0].memo, seen[-1].memo) == (None, ["call", 3])
    np.testing.assert_array_equal(seen[-1].points[:, 0], [1 / 8, 2 / 8, 3 / 8])
    np.testing.assert_array_equal(seen[-1].losses[:, 0], [-3, np.inf, np.nan])
    assert seen[-1].variances[0, 0] == pytest.approx(4)


def test_the_history_says_how_far_a_stopped_trial_got():
    seen, reached = [], {}
    schedule = {"method": "asha", "max_step": 9, "min_step": 1}
    watching = answering(lambda history: seen.append((history, list(reached.values()))) or besom.Proposal([]))
    optimizer = besom.Optimizer(XY, minimize="loss", samples=15, schedule=schedule, search=watching)
    while job := optimizer.ask():
        reached[job.trial] = job.until
        optimizer.tell(job, loss=bowl(job.params))
    history, steps = seen[-1]
    assert len(set(steps)) > 1
    assert history.progress * 9 == pytest.approx(steps)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (None, "return besom.Proposal"),
        ([[0.5, 0.5]], "return besom.Proposal"),
        (besom.Proposal([0.5, 0.5]), "for each of x, y"),
        (besom.Proposal([[0.5]]), "for each of x, y"),
        (besom.Proposal([["a", "b"]]), "for each of x, y"),
        (besom.Proposal([{"x": 7.0}]), "within their ranges"),
        (besom.Proposal([{"z": 0.5}]), "for each of x, y"),
        (besom.Proposal([[0.5, 0.5]], memo=np.zeros(2)), "memo is not JSON"),
    ],
)
def test_a_bad_answer_is_explained(answer, message):
    with pytest.raises(besom.BesomError, match=message):
        search(XY, bowl, 1, search=answering(lambda _: answer))


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"method": "nowhere.py:Searcher"}, "nowhere.py"),
        ({"method": dict}, "a class with a method propose"),
        (answering(print) | {"options": {"step": 1}}, "unexpected keyword argument 'step'"),
    ],
)
def test_a_bad_searcher_is_refused_at_once(table, message):
    with pytest.raises(besom.InputError, match=message):
        besom.Optimizer(XY, minimize="loss", search=table)
