from functools import partial
from itertools import count
from pathlib import Path
from types import ModuleType

import pytest

import besom
from integrations.attempts import attempt, updates

pytestmark = pytest.mark.frameworks

TARGET = Path(__file__).with_name("tiny_lightning.py")


@pytest.fixture
def tiny():
    from integrations import tiny_lightning

    return tiny_lightning


@pytest.fixture
def run(tiny, tmp_path):
    numbers = count()

    def run(params, function=tiny.tune, **keys):
        return attempt(tmp_path / str(next(numbers)), function, params, "val_loss", **keys)

    return run


def test_each_epoch_reports_what_was_logged_in_it(run, tmp_path):
    done = run({"trainer": {"check_val_every_n_epoch": 2}})
    assert done.steps == [1, 2, 3, 4]
    assert [sorted(report.metrics) for report in done.reports] == [["flat"], ["flat", "val_loss"]] * 2
    assert list(tmp_path.rglob("*.ckpt")) == [done.checkpoint / "model.ckpt"]


def test_an_epoch_that_is_cut_short_counts_as_a_fraction(run):
    assert run({"trainer": {"max_steps": 6, "val_check_interval": 2}}).steps == [0.5, 1, 1.5]


def test_an_epochs_last_validation_is_reported_at_its_end(run):
    done = run({"batch_size": 2, "trainer": {"max_epochs": 1, "val_check_interval": 3}})
    assert [(report.step, "val_loss" in report.metrics) for report in done.reports] == [(0.375, True), (1, True)]


@pytest.mark.parametrize("scheduler", ["halving", "one-cycle", "plateau"])
def test_a_trial_pauses_and_resumes_at_a_validation_within_an_epoch(run, scheduler):
    params = {"scheduler": scheduler, "trainer": {"max_epochs": 3, "val_check_interval": 0.5}}
    first = run(params, until=0.5)
    second = run(params, after=first, until=1.5)
    third = run(params, after=second)
    assert (first.steps, second.steps, third.steps) == ([0.5], [1, 1.5], [2, 2.5, 3])
    assert first.updates + second.updates + third.updates == run(params).updates


@pytest.mark.parametrize("batch_size", [2, 8])
def test_a_clone_with_another_batch_size_goes_on_within_the_epoch(run, batch_size):
    params = {"trainer": {"max_epochs": 1, "val_check_interval": 0.5}}
    clone = run(params | {"batch_size": batch_size}, after=run(params, until=0.5))
    assert clone.steps == [1]
    assert [number for update in clone.updates for number in update["seen"]] == list(range(8, 16))


@pytest.mark.parametrize("scheduler", [None, "halving", "one-cycle", "plateau"])
def test_a_resumed_trial_goes_on_exactly_as_if_it_had_not_paused(run, scheduler):
    params = {"scheduler": scheduler}
    first = run(params, until=1)
    second = run(params, after=first, until=2)
    third = run(params, after=second)
    assert first.steps + second.steps + third.steps == [1, 2, 3, 4]
    assert first.updates + second.updates + third.updates == run(params).updates


def test_it_works_under_the_name_pytorch_lightning(run):
    import pytorch_lightning

    renamed = TARGET.read_text().replace("import lightning\n", "import pytorch_lightning as lightning\n")
    module = ModuleType("renamed")
    exec(renamed, vars(module))
    assert issubclass(module.Line, pytorch_lightning.LightningModule)
    first = run({"scheduler": "halving"}, module.tune, until=1)
    second = run({"scheduler": "halving"}, module.tune, after=first)
    assert (first.steps, second.steps) == ([1], [2, 3, 4])
    assert first.updates + second.updates == run({"scheduler": "halving"}).updates


def test_a_resumed_trial_does_not_repeat_its_first_shuffle(run):
    first = run({"shuffle": True}, until=1)
    second = run({"shuffle": True}, after=first, until=2)
    assert [update["seen"] for update in first.updates] != [update["seen"] for update in second.updates]


def test_a_clone_trains_with_its_own_settings_and_its_parents_weights(run):
    clone = run({"lr": 2e-3, "weight_decay": 0.2}, after=run({"lr": 1e-3}, until=1))
    assert [(update["lr"], update["weight_decay"]) for update in clone.updates[:2]] == [(2e-3, 0.2)] * 2
    assert clone.updates[0]["weight"] == run({"lr": 1e-3}).updates[4]["weight"]


@pytest.mark.parametrize("scheduler", ["halving", "chained", "one-cycle", "plateau"])
@pytest.mark.parametrize("change", [{"lr": 0.03}, {"batch_size": 2}, {"batch_size": 8}])
def test_a_clone_joins_its_own_learning_rate_schedule(run, scheduler, change):
    params = {"scheduler": scheduler}
    clone, founder = run(params | change, after=run(params, until=2)), run(params | change)
    assert clone.steps == [3, 4]
    later = founder.updates[len(founder.updates) // 2 :]
    assert [update["lr"] for update in clone.updates] == pytest.approx([update["lr"] for update in later])
    assert [update["seen"] for update in clone.updates] == [update["seen"] for update in later]


def test_a_fit_resumes_without_being_given_the_checkpoint(run, tiny):
    first = run({}, until=1)
    second = run({}, partial(tiny.tune, resume=False), after=first)
    assert first.updates + second.updates == run({}).updates


@pytest.mark.parametrize(("monitors", "step"), [(True, 4), (False, 16)])
def test_the_best_checkpoint_is_the_users_own_or_else_the_latest(run, tiny, tmp_path, monitors, step):
    from lightning.pytorch.callbacks import ModelCheckpoint

    def fit_and_validate(params):
        worst = ModelCheckpoint(tmp_path / f"version_{next(versions)}", monitor="val_loss", mode="max")
        trainer = tiny.fit(params, callbacks=[worst] if monitors else [])
        trainer.validate(dataloaders=trainer.val_dataloaders, ckpt_path="best", verbose=False)
        loaded.append(tiny.torch.load(trainer.ckpt_path, weights_only=False)["global_step"])

    loaded, versions = [], count()
    first = run({}, fit_and_validate, until=1)
    attempt(tmp_path / "0", fit_and_validate, {}, "val_loss", after=first)
    assert loaded == [step]


def test_each_fold_trains_in_full_and_resumes_only_from_its_own_checkpoint(run, tiny):
    def two_folds(params):
        for lr in (0.01, 0.02):
            tiny.tune({"lr": lr})

    whole = run({}, two_folds, max_step=4)
    assert whole.steps == [1, 2, 3, 4] * 2
    first = run({}, two_folds, until=1)
    assert first.updates + run({}, two_folds, after=first, max_step=4).updates == whole.updates
    assert run({}, two_folds, after=whole, max_step=4).updates == whole.updates


def test_a_fit_that_catches_sigterm_has_not_finished(project):
    project.code(f"""
        sys.path.insert(0, {str(TARGET.parent.parent)!r})
        from integrations import tiny_lightning

        def train(config):
            def evict(module):
                if module.current_epoch == 2 and not besom.trial().checkpoint:
                    os.kill(os.getpid(), signal.SIGTERM)
            tiny_lightning.Line.on_train_epoch_start = evict
            tiny_lightning.tune({{}}, resume=False)
    """)
    project.sweep("minimize = 'val_loss'\nretries = 1\ncheckpoints.every = 1")
    assert "caught SIGTERM" in project.run().text
    (trial,) = project.results().trials
    assert (trial.state, trial.step, trial.attempts) == ("done", 4, 2)


def test_an_unedited_script_that_catches_sigterm_has_not_finished(project):
    script = """
        import lightning, signal, torch

        class Model(lightning.LightningModule):
            def training_step(self, batch):
                print("loss=1")
                signal.raise_signal(signal.SIGTERM)
            def configure_optimizers(self):
                return torch.optim.SGD([torch.ones(1, requires_grad=True)])

        lightning.Trainer(max_epochs=3, accelerator="cpu", logger=False).fit(Model(), torch.utils.data.DataLoader([0]))
    """
    project.write("train.py", script)
    project.sweep("minimize = 'loss'\nmetrics.loss = 'loss=(1)'", "command = 'python train.py'")
    assert "caught SIGTERM" in project.run(expect=1).text


def test_outside_a_sweep_it_only_trains(tiny, tmp_path):
    tiny.tune({})
    assert len(updates(tmp_path)) == 16
    assert not list(tmp_path.rglob("*.ckpt"))


@pytest.mark.parametrize(("function", "steps_per_epoch"), [("tune", 4), ("tune_on_two_ranks", 2)])
def test_asha_stops_some_trials_and_resumes_others_without_doubled_steps(function, steps_per_epoch, tiny):
    sweep = besom.Sweep(
        f"{TARGET}:{function}",
        params={"lr": [0.01, 0.1, 0.001]},
        minimize="val_loss",
        schedule={"method": "asha", "min_step": 1, "eta": 2, "max_step": 4, "promote": True},
    )
    results = sweep.run(workers=1)
    assert [trial.state for trial in results.trials] == ["stopped", "done", "stopped"]
    winner = results.trials[1]
    assert winner.attempts > 1
    for trial in results.trials:
        assert [update["step"] for update in updates(trial.dir)] == list(range(trial.step * steps_per_epoch))
    if function == "tune_on_two_ranks":
        assert (winner.dir / "second-rank.txt").read_text().split() == ["Stop"] * (winner.attempts - 1) + ["returned"]
        assert [each["weight"] for each in updates(winner.dir, 1)] == [each["weight"] for each in updates(winner.dir)]
    model = tiny.Line.load_from_checkpoint(results.export("best") / "model.ckpt")
    assert model.loss(tiny.torch.arange(16.0)).item() == pytest.approx(results.best.score)


def test_under_pbt_every_trial_uses_the_rate_that_the_sweep_records():
    schedule = {"method": "pbt", "interval": 1, "max_step": 4}
    params = {"lr": besom.loguniform(1e-3, 1e-1)}
    sweep = besom.Sweep(f"{TARGET}:tune", params=params, minimize="val_loss", samples=3, schedule=schedule)
    trials = sweep.run(workers=1).trials
    assert sorted(trial.state for trial in trials) == ["done"] * 3 + ["stopped"] * 3
    rates = {trial.id: trial.params["lr"] for trial in trials}
    assert any(trial.parent and rates[trial.parent] != rates[trial.id] for trial in trials)
    for trial in trials:
        assert {update["lr"] for update in updates(trial.dir)} == {trial.params["lr"]}
