"""`hyperparameter_search` in place of the Trainer's own."""

import pytest

import besom

pytestmark = pytest.mark.frameworks


@pytest.fixture
def build():
    from transformers import BertForSequenceClassification, Trainer, TrainingArguments

    from integrations import tiny_trainer as tiny

    def model_init(trial):
        config = tiny.config()
        if trial is not None and not isinstance(trial, dict):
            config.hidden_dropout_prob = trial.suggest_float("dropout", 0.2, 0.4)
        return BertForSequenceClassification(config)

    def build(model_init=model_init, examples=32, **keys):
        arguments = TrainingArguments(**tiny.DEFAULTS | keys)
        data = {"train_dataset": tiny.examples(examples), "eval_dataset": tiny.examples(8)}
        return Trainer(model_init=model_init, args=arguments, **data)

    return build


def search(*arguments, **keys):
    from besom.integrations.transformers import hyperparameter_search

    return hyperparameter_search(*arguments, **keys)


def optuna_space(trial):
    values = {"learning_rate": trial.suggest_float("lr", 1e-3, 1e-1, log=True)}
    if trial.suggest_categorical("warm", [True, False]):
        values["warmup_steps"] = 2 * trial.suggest_int("half", 1, 2)
    return values


def test_the_best_run_is_what_the_trainers_own_search_gets_with_those_values(build):
    import optuna

    trainer = build()
    best = search(trainer, optuna_space, n_trials=2, n_jobs=2)
    assert {"lr", "warm", "dropout"} <= best.hyperparameters.keys()
    assert ("half" in best.hyperparameters) == best.hyperparameters["warm"]
    assert best.objective == min(trial.metrics["eval_loss"] for trial in best.run_summary.trials)
    assert trainer.args.learning_rate == 5e-5 and trainer.model is not None

    fixed = optuna.samplers.PartialFixedSampler(best.hyperparameters, optuna.samplers.RandomSampler())
    theirs = build(save_strategy="no", eval_strategy="epoch").hyperparameter_search(
        optuna_space, n_trials=1, backend="optuna", sampler=fixed
    )
    assert best.objective == pytest.approx(theirs.objective, rel=1e-4)


def test_a_repeated_call_finds_its_results_unless_the_trainer_differs(build):
    from besom.integrations.transformers._search_identity import trainer_digest

    class Tokenized:
        def __init__(self, last_label):
            self.tokens = [[1] * 500] * 300
            self.labels = [0] * 299 + [last_label]

        def __len__(self):
            return 300

        def __getitem__(self, index):
            return {"input_ids": self.tokens[index], "labels": self.labels[index]}

    def digest(attributes=(), **keys):
        trainer = build(**keys)
        vars(trainer).update(attributes)
        return trainer_digest(trainer)

    assert digest() == digest(output_dir="other")
    others = [{"compute_loss_func": max}, {"train_dataset": Tokenized(0)}, {"train_dataset": Tokenized(1)}]
    assert len({digest(), digest(examples=33), digest(weight_decay=0.1), *map(digest, others)}) == 6


def test_a_pbt_scheduler_clones_and_mutates_only_what_it_names(build):
    from ray import tune
    from ray.tune.schedulers import PopulationBasedTraining

    def hp_space(_):
        return {"learning_rate": 0.01, "weight_decay": tune.uniform(0, 0.3), "seed": tune.uniform(1, 40)}

    scheduler = PopulationBasedTraining(
        time_attr="training_iteration",
        perturbation_interval=1,
        mode="max",
        hyperparam_mutations={"learning_rate": tune.loguniform(1e-3, 1e-1)},
    )
    best = search(
        build(), hp_space, lambda metrics: -metrics["eval_loss"], 2, "maximize", scheduler=scheduler, n_jobs=2
    )
    trials = {trial.id: trial for trial in best.run_summary.trials}
    (clone,) = (trial for trial in trials.values() if trial.parent)
    parent = trials[clone.parent]
    assert (clone.state, clone.step) == ("done", 2)
    assert {name for name, value in clone.params.items() if value != parent.params[name]} == {"learning_rate"}
    assert best.objective < 0 and type(best.hyperparameters["seed"]) is int


def test_several_directions_give_the_pareto_front(build):
    def objectives(metrics):
        return metrics["epoch"], metrics["eval_loss"]

    (only,) = search(build(), optuna_space, objectives, n_trials=1, direction=["maximize", "minimize"])
    assert only.objective == [2, only.run_summary.trials[0].metrics["eval_loss"]]


def test_ray_tunes_objects_are_read():
    from ray import tune
    from ray.tune import schedulers

    from besom.integrations.transformers import _ray_tune

    tables = [
        (tune.randint(1, 5), {"min": 1, "max": 4, "dist": "int"}),
        (tune.qrandint(8, 64, 8), {"min": 8, "max": 64, "dist": "int", "quantum": 8}),
        (tune.qloguniform(0.1, 10, 0.1), {"min": 0.1, "max": 10, "dist": "loguniform", "quantum": 0.1}),
        (tune.randn(1, 2), {"dist": "normal", "mean": 1, "std": 2}),
        (tune.choice([1, "a"]), {"choice": [1, "a"]}),
        (tune.grid_search([1, 2]), {"grid": [1, 2]}),
        ([1, 2], {"value": [1, 2]}),
    ]
    assert [_ray_tune.parameter("x", value, False) for value, _ in tables] == [table for _, table in tables]
    asha = schedulers.ASHAScheduler(max_t=8, grace_period=2, reduction_factor=2)
    assert _ray_tune.schedule(asha, 3, 4, "minimize") == {"method": "asha", "max_step": 2, "eta": 2, "min_step": 0.5}
    bohb = schedulers.HyperBandForBOHB(reduction_factor=3)
    assert _ray_tune.schedule(bohb, 9, 1, "minimize") == {"method": "bohb", "max_step": 9, "eta": 3, "min_step": 1}


def test_what_would_silently_do_nothing_or_the_opposite_is_refused(build):
    from ray import tune
    from ray.tune.schedulers import ASHAScheduler
    from transformers import BertForSequenceClassification

    from integrations.tiny_trainer import config

    trainer = build(lambda: BertForSequenceClassification(config()))
    for space, keys, message in [
        ({"learning_rat": tune.uniform(0, 1)}, {}, "did you mean 'learning_rate'"),
        ({"learning_rate": tune.sample_from(lambda config: 1)}, {}, "declared in advance"),
        ({"learning_rate": tune.uniform(0, 1)}, {"scheduler": ASHAScheduler(mode="max")}, "make them agree"),
    ]:
        with pytest.raises(besom.InputError, match=message):
            search(trainer, lambda _, space=space: space, **keys)
