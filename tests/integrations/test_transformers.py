from itertools import count
from pathlib import Path

import pytest

import besom
from integrations.attempts import attempt, updates

pytestmark = pytest.mark.frameworks

TARGET = Path(__file__).with_name("tiny_trainer.py")
QUARTERS = [0.25, 0.5, 0.75, 1, 1.25, 1.5, 1.75, 2]
BATCH = "per_device_train_batch_size"


@pytest.fixture
def tiny():
    from integrations import tiny_trainer

    return tiny_trainer


@pytest.fixture
def run(tiny, tmp_path):
    numbers = count()

    def run(params, function=tiny.tune, objective="eval_loss", **keys):
        return attempt(tmp_path / str(next(numbers)), function, params, objective, **keys)

    return run


@pytest.mark.parametrize(
    ("params", "steps"),
    [
        ({BATCH: 4}, QUARTERS),
        ({BATCH: 10}, QUARTERS),  # seven steps an epoch
        pytest.param({BATCH: 5, "gradient_accumulation_steps": 3}, QUARTERS, marks=pytest.mark.newest),
        ({"eval_strategy": "epoch", "eval_on_start": True}, QUARTERS),
        ({"eval_strategy": "steps", "eval_steps": 3}, QUARTERS),
        ({BATCH: 32}, [0.5, 1, 1.5, 2]),  # too few steps for four
        ({"max_steps": 5}, [0.25, 0.5, 0.625]),
    ],
)
def test_evaluations_fall_on_the_same_marks_whatever_the_batch_size(run, params, steps):
    done = run(params)
    assert done.steps == steps
    assert done.step == steps[-1]


def test_at_max_step_train_returns_and_the_next_fold_starts_afresh(run, tiny):
    def two_folds(params):
        tiny.tune({})
        tiny.tune({"learning_rate": 0.01})

    whole = run({}, two_folds, max_step=2)
    assert whole.steps == QUARTERS * 2
    for pause in (1, 2):
        first = run({}, two_folds, until=pause)
        assert first.updates + run({}, two_folds, after=first, max_step=2).updates == whole.updates


def test_a_stream_counts_as_one_epoch(run, tiny):
    def tune(params):
        tiny.train(tiny.build(params, train_dataset=tiny.Stream()), evals_per_epoch=2)

    whole, first = run({"max_steps": 6}, tune), run({"max_steps": 6}, tune, until=0.5)
    assert whole.steps == [0.5, 1]
    assert first.updates + run({"max_steps": 6}, tune, after=first).updates == whole.updates


def test_several_evaluation_sets_make_one_report(run, tiny):
    def tune(params):
        trainer = tiny.build(params, eval_dataset={"a": tiny.examples(4), "b": tiny.examples(8)})
        tiny.train(trainer)
        trainer.evaluate()

    done = run({}, tune, "eval_b_loss")
    assert done.steps == [1, 2]
    assert all({"eval_a_loss", "eval_b_loss"} <= set(report.metrics) for report in done.reports)


@pytest.mark.parametrize("pause", [0.75, 1])
@pytest.mark.parametrize(
    "more",
    [
        {"warmup_ratio": 0.2},
        pytest.param({BATCH: 5, "gradient_accumulation_steps": 3}, marks=pytest.mark.newest),
        pytest.param(
            {
                "save_only_model": True,
                "save_strategy": "best",
                "metric_for_best_model": "loss",
                "eval_strategy": "epoch",
            },
            marks=pytest.mark.newest,
        ),
    ],
)
def test_a_resumed_trial_goes_on_exactly_as_if_it_had_not_paused(run, tmp_path, pause, more):
    params = {"learning_rate": 0.01, **more}
    whole, first = run(params), run(params, until=pause)
    second = run(params, after=first)
    assert first.steps + second.steps == QUARTERS
    assert first.updates + second.updates == whole.updates
    assert second.reports[-1].metrics["eval_loss"] == whole.reports[-1].metrics["eval_loss"]
    assert not list(tmp_path.rglob("checkpoint-*"))


def test_weights_that_were_published_under_old_names_survive_a_pause(run, tiny, tmp_path):
    from safetensors.torch import save_file

    weights = tiny.BertForSequenceClassification(tiny.config()).state_dict()
    old = {
        name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): weights[name] for name in weights
    }
    save_file(old, tmp_path / "model.safetensors", {"format": "pt"})
    params = {"pretrained": str(tmp_path), "learning_rate": 0.01}
    first = run(params, until=1)
    assert first.updates + run(params, after=first).updates == run(params).updates


def test_a_clone_trains_with_its_own_settings_and_its_parents_weights(run):
    def settings(rate, decay, dropout, beta):
        dropouts = {"hidden_dropout_prob": dropout, "attention_probs_dropout_prob": dropout}
        optimiser = {"learning_rate": rate, "weight_decay": decay, "adam_beta1": beta}
        return {"lr_scheduler_type": "constant", **dropouts, **optimiser}

    parent = run(settings(1e-3, 0.0, 0.1, 0.9), until=0.5)
    clone = run(settings(2e-3, 0.2, 0.3, 0.8), after=parent, until=1)
    descendant = run(settings(1e-3, 0.0, 0.1, 0.9), after=clone)
    for update in clone.updates[:2]:
        assert (update["lr"], update["weight_decay"], update["dropouts"]) == ([2e-3, 2e-3], [0.2, 0.0], [0.3])
        assert update["betas"] == [[0.8, 0.999]] * 2
    for update in descendant.updates[:2]:
        assert (update["lr"], update["weight_decay"], update["dropouts"]) == ([1e-3, 1e-3], [0.0, 0.0], [0.1])
    unbroken = run(settings(1e-3, 0.0, 0.1, 0.9)).updates[4]
    assert (clone.updates[0]["weights"], clone.updates[0]["moments"]) == (unbroken["weights"], 4)


@pytest.mark.parametrize("change", [{"learning_rate": 3e-3}, {"warmup_ratio": 0.5}, {BATCH: 4}, {BATCH: 16}])
def test_a_clone_joins_its_own_learning_rate_schedule(run, change):
    params = {"learning_rate": 1e-3, "warmup_ratio": 0.1, "lr_scheduler_type": "cosine"}
    clone, founder = run(params | change, after=run(params, until=0.5)), run(params | change)
    rates = [update["lr"] for update in founder.updates]
    assert [update["lr"] for update in clone.updates] == rates[len(rates) // 4 :]


def test_a_trainer_that_builds_its_own_model_can_be_cloned(run, tiny):
    def tune(params):
        args, config = tiny.route(params, tiny.config(), lr_scheduler_type="constant", **tiny.DEFAULTS)
        data = {"train_dataset": tiny.examples(64), "eval_dataset": tiny.examples(8)}
        trainer = tiny.Trainer(args=args, model_init=lambda: tiny.BertForSequenceClassification(config), **data)
        trainer.add_callback(tiny.Probe(trainer.model))
        tiny.train(trainer)

    clone = run({"learning_rate": 2e-3}, tune, after=run({"learning_rate": 1e-3}, tune, until=1))
    assert [(update["step"], update["lr"][0]) for update in clone.updates[:2]] == [(8, 2e-3), (9, 2e-3)]


def test_a_clone_keeps_the_cuts_that_a_plateau_made(run, tiny):
    def tune(params):
        tiny.train(tiny.build(params, compute_metrics=lambda _: {"flat": 1.0}), evals_per_epoch=4)

    params = {
        "lr_scheduler_type": "reduce_lr_on_plateau",
        "lr_scheduler_kwargs": {"patience": 0, "factor": 0.5},
        "metric_for_best_model": "flat",
        "eval_strategy": "epoch",
    }
    parent = run(params | {"learning_rate": 1e-3}, tune, until=0.75)
    clone = run(params | {"learning_rate": 4e-3}, tune, after=parent)
    assert [update["lr"][0] for update in clone.updates[:3]] == pytest.approx([1e-3, 1e-3, 5e-4])


@pytest.mark.parametrize(("before", "after", "repeated"), [(8, 16, 0), (16, 4, 0), (8, 10, 2)])
def test_a_changed_batch_size_keeps_the_epoch(run, before, after, repeated):
    parent = run({BATCH: before}, until=0.5)
    clone = run({BATCH: after}, after=parent)
    assert clone.steps == QUARTERS[2:]
    seen = [number for update in parent.updates + clone.updates for number in update["seen"]]
    assert len(seen) == 2 * 64 + repeated
    assert set(seen[:-64]) == set(seen[-64:]) == set(range(64))


def test_a_clone_leaves_its_parents_checkpoint_as_it_was(run):
    parent = run({}, until=0.5)
    before = {file.name: file.read_bytes() for file in parent.checkpoint.iterdir()}
    run({BATCH: 16, "save_total_limit": 1}, after=parent)
    assert {file.name: file.read_bytes() for file in parent.checkpoint.iterdir()} == before


def test_other_callbacks_hear_of_a_stop(run, tiny):
    trainers = []

    def tune(params):
        trainers.append(tiny.build(params))
        tiny.train(trainers[0])
        pytest.fail("a trial that is stopped must not go on to the code after its training")

    assert len(run({}, tune, until=1).updates) == 8
    assert trainers[0].pop_callback(tiny.Probe).has_ended


def test_outside_a_sweep_it_trains_evaluates_and_saves_as_the_arguments_say(tiny, tmp_path):
    trainer = tiny.build({"output_dir": "out", "save_strategy": "epoch"})
    tiny.train(trainer, evals_per_epoch=4)
    assert [entry["epoch"] for entry in trainer.state.log_history if "eval_loss" in entry] == QUARTERS
    assert {path.name for path in (tmp_path / "out").iterdir()} == {"checkpoint-8", "checkpoint-16"}


@pytest.mark.parametrize(
    ("params", "keys", "evals", "message"),
    [
        ({}, {}, 0.25, "evals_per_epoch: it must be a whole number"),
        ({}, {"eval_dataset": None}, 1, "no eval_dataset"),
        ({"auto_find_batch_size": True}, {}, 1, "turn it off"),
    ],
)
def test_what_cannot_work_is_refused(tiny, params, keys, evals, message):
    with pytest.raises(besom.InputError, match=message):
        tiny.train(tiny.build(params, **keys), evals_per_epoch=evals)


def test_under_pbt_every_trial_uses_the_values_that_the_sweep_records():
    params = {
        "lr_scheduler_type": "constant",
        "learning_rate": besom.loguniform(1e-3, 3e-2),
        "weight_decay": besom.uniform(0.0, 0.3),
        "hidden_dropout_prob": besom.uniform(0.0, 0.3),
        BATCH: {"choice": [4, 8, 16]},
    }
    schedule = {"method": "pbt", "interval": 0.5, "max_step": 2}
    sweep = besom.Sweep(f"{TARGET}:tune", params=params, minimize="eval_loss", samples=4, schedule=schedule)
    trials = sweep.run(workers=1).trials
    assert sorted(trial.state for trial in trials) == ["done"] * 4 + ["stopped"] * 3
    assert sum(trial.parent is not None for trial in trials) == 3
    for trial in trials:
        taken = updates(trial.dir)
        for update in taken:
            assert update["lr"][0] == trial.params["learning_rate"]
            assert update["weight_decay"] == [trial.params["weight_decay"], 0.0]
            assert trial.params["hidden_dropout_prob"] in update["dropouts"]
        end = round(trial.step * 64 / trial.params[BATCH])
        assert [update["step"] for update in taken] == list(range(taken[0]["step"] if trial.parent else 0, end))


@pytest.mark.newest
def test_two_ranks_pause_resume_and_finish_together():
    sweep = besom.Sweep(
        f"{TARGET}:tune_on_two_ranks",
        params={"learning_rate": [1e-3, 1e-2], "ddp_backend": "gloo"},
        minimize="eval_loss",
        schedule={"method": "asha", "min_step": 0.5, "eta": 2, "max_step": 3, "promote": True},
    )
    results = sweep.run(workers=1)
    assert {trial.state for trial in results.trials} == {"done", "stopped"}
    winner = next(trial for trial in results.trials if trial.state == "done")
    assert winner.attempts > 1
    assert (winner.dir / "second-rank.txt").read_text().split() == ["Stop"] * (winner.attempts - 1) + ["returned"]
    first, second = updates(winner.dir, 0), updates(winner.dir, 1)
    assert [update["step"] for update in first] == list(range(8))
    assert [update["weights"] for update in first] == [update["weights"] for update in second]
    assert {"rng_state_0.pth", "rng_state_1.pth"} <= {file.name for file in winner.checkpoint.iterdir()}
