"""`besom init` on Optuna objectives. Optuna itself says what the right space is."""

import importlib.util
import textwrap
import tomllib

import optuna
import pytest

import besom
from besom.binding.suggestions import plain_choices
from besom.spec.starter.optuna.study import is_objective, study_settings
from besom.spec.starter.optuna.writing import objective_starter

OBJECTIVES = {
    "ranges": """
        HIGH = 2**7
        def objective(trial):
            trial.suggest_float("lr", 1e-5, 1e-1, log=True)
            trial.suggest_float("drop", 0.1, 0.5, step=0.1)
            trial.suggest_float("shifted", 0.05, 0.5, step=0.1)
            trial.suggest_float("whole bounds", -1, high=1)
            trial.suggest_int("depth", 3, 9, step=2)
            trial.suggest_int("model.width", 16, HIGH, step=16)
            trial.suggest_int(name="trees", low=1, high=HIGH, log=True)
            trial.suggest_loguniform("old", 1e-3, 1)
            trial.suggest_discrete_uniform("older", 0, 1, 0.25)
            trial.suggest_categorical("mixed", [None, True, 2, 0.5, 'a "b"'])
            trial.suggest_categorical("objects", [(8, 8), (4,), max, {"min": 1}])
    """,
    "branches": """
        def objective(trial):
            param = {"booster": trial.suggest_categorical("booster", ["tree", "linear", "dart"])}
            if param["booster"] == "tree" or param["booster"] == "dart":
                param["depth"] = trial.suggest_int("depth", 1, 9)
                if param["depth"] > 6 and not trial.suggest_categorical("exact", [True, False]):
                    trial.suggest_int("bins", 8, 64)
            elif (alpha := trial.suggest_float("alpha", 0, 1)) * 2 < 0.8:
                trial.suggest_float("ratio", 0, 1)
            match param.get("booster"):
                case "dart":
                    trial.suggest_float("drop", 0, 1)
                case _:
                    return 0
            trial.suggest_float("skip", 0, 1)
    """,
    "loops": """
        def objective(trial):
            n = trial.suggest_int("n_layers", 1, 4)
            for i in range(n):
                trial.suggest_int(f"units_{i}", 4, 128, log=True)
                if i == 0:
                    continue
                if trial.suggest_categorical("norm_%d" % i, ["none", "batch"]) != "none":
                    trial.suggest_float("momentum_{}".format(i), 0.5, 1)
            [trial.suggest_float("skip_" + str(i), 0, 1) for i in range(n - 1)]
            for name, high in {"a": 1, "b": 2}.items():
                trial.suggest_float(name, 0, high)
            for i in range(3):
                if trial.suggest_categorical(f"last_{i}", [False, True]):
                    break
    """,
    "helpers": """
        class Net:
            def __init__(self, trial, prefix="net"):
                self.trial = trial
                self.prefix = prefix
                self.deep = trial.suggest_categorical("deep", [True, False])
            def build(self):
                return self.trial.suggest_int(f"{self.prefix}_depth", 2, 9) if self.deep else 1
        def sgd(t):
            return {"momentum": t.suggest_float("momentum", 0, 1)}
        SPACES = {"sgd": sgd, "adam": lambda t: {"beta": t.suggest_float("beta", 0.8, 1)}}
        def choose(trial):
            return trial.suggest_categorical("optimizer", list(SPACES))
        def tune(trial, scale):
            def rate(name):
                return trial.suggest_float(f"{name}_lr", scale / 100, scale, log=True)
            name = choose(trial)
            SPACES[name](trial)
            rate(name)
            Net(trial).build()
        objective = partial(tune, scale=0.5)
    """,
    "ranges that vary": """
        def objective(trial):
            most = trial.suggest_int("most", 2, 20)
            trial.suggest_int("least", 1, most // 2)
            if trial.suggest_categorical("optimizer", ["adam", "sgd"]) == "adam":
                trial.suggest_float("lr", 1e-5, 1e-3, log=True)
            else:
                trial.suggest_float("lr", 1e-3, 1, log=True)
            for i in range(trial.suggest_int("n-blocks", 1, 1)):
                trial.suggest_int(f"block {i}", 1, 3)
    """,
}


def starter(tmp_path, source):
    file = tmp_path / "tune.py"
    file.write_text("import optuna\nfrom functools import partial\n" + textwrap.dedent(source))
    spec = importlib.util.spec_from_file_location("tune", file)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    assert is_objective(str(file), "objective")
    found = objective_starter(module.objective, study_settings(str(file), "objective", vars(module)))
    return tomllib.loads(found.text), " ".join(found.warnings), module.objective


class CheckingTrial(optuna.trial.FixedTrial):
    """Fails if it lacks a value, or has one that Optuna would not suggest."""

    def _suggest(self, name, distribution):
        if isinstance(distribution, optuna.distributions.CategoricalDistribution):
            index = plain_choices(distribution.choices).index(self.given(name))
            self._params[name] = distribution.choices[index]
        else:
            assert distribution._contains(self._params[name]), (name, self._params)
            assert isinstance(self._params[name], int) == isinstance(distribution, optuna.distributions.IntDistribution)
        return super()._suggest(name, distribution)

    def given(self, name):
        if name not in self._params:  # a table, which a job has flattened
            return {"min": self._params.pop(f"{name}.min")}
        return self._params[name]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", OBJECTIVES)
def test_each_configuration_holds_exactly_what_the_objective_then_asks_for(tmp_path, name):
    table, warnings, objective = starter(tmp_path, OBJECTIVES[name])
    assert "only running" not in warnings
    optimizer = besom.Optimizer(table["params"], where=table.get("where"), samples=150, search="random")
    names = set()
    while job := optimizer.ask():
        trial = CheckingTrial(dict(job.params))
        objective(trial)
        assert trial.params.keys() == trial._params.keys()
        names |= trial.params.keys()
    assert names == table["params"].keys()


def test_the_file_reads_plainly(tmp_path):
    params = starter(tmp_path, OBJECTIVES["loops"])[0]["params"]
    assert params["units_0"] == {"min": 4, "max": 128, "dist": "logint"}
    assert params["units_2"]["when"] == "n_layers >= 3"
    assert params["momentum_1"]["when"] == "n_layers >= 2 and norm_1 == 'batch'"


def test_steps_keep_all_their_values(tmp_path):
    params = starter(tmp_path, OBJECTIVES["ranges"].replace("trial.suggest_loguniform", "print"))[0]["params"]
    assert params["depth"] == {"choice": [3, 5, 7, 9], "ordered": True}
    assert params["shifted"]["choice"] == [0.05, 0.15, 0.25, 0.35, 0.45]
    assert params["drop"] == {"min": 0.1, "max": 0.5, "quantum": 0.1}


def test_what_only_a_run_can_tell_is_pointed_out(tmp_path):
    table, warnings, _ = starter(
        tmp_path,
        """
        def objective(trial):
            data = open("missing").read()
            trial.suggest_int("features", 1, len(data))
            limit = 3
            if data:
                limit = 5
                trial.suggest_float("x", 0, 1)
            trial.suggest_int("y", 0, limit)
            return 1, 2
        """,
    )
    assert table["params"] == {"x": {"min": 0.0, "max": 1.0}}
    assert "'features', 1, len(data)" in warnings and "'y', 0, limit" in warnings
    assert table["minimize"] == ["value_0", "value_1"] and "does not show the study's direction" in warnings


@pytest.mark.parametrize(
    ("study", "steps", "expected"),
    [
        ("", "range(1000)", {"minimize": "value", "schedule": {"method": "median", "max_step": 1000}}),
        (
            "direction=optuna.study.StudyDirection.MAXIMIZE, pruner=optuna.pruners.HyperbandPruner()",
            "range(1, 28)",
            {"maximize": "value", "schedule": {"method": "asha", "max_step": 27}},
        ),
        ("direction='maximize', pruner=optuna.pruners.NopPruner()", "range(5)", {"maximize": "value"}),
        ("directions=['maximize', 'minimize']", "[0]", {"maximize": ["value_0"], "minimize": ["value_1"]}),
    ],
)
def test_the_study_gives_direction_size_and_schedule(tmp_path, study, steps, expected):
    source = f"""
        N = 7
        def objective(trial):
            for step in {steps}:
                trial.report(trial.suggest_float("x", 0, 1), step)
                if trial.should_prune():
                    raise optuna.TrialPruned()
        if __name__ == "__main__":
            study = optuna.create_study({study})
            study.optimize(objective, n_trials=N)
    """
    table, warnings, _ = starter(tmp_path, source)
    assert table == expected | {"samples": 7, "params": {"x": {"min": 0.0, "max": 1.0}}}
    assert not warnings


def test_a_vast_range_is_written_if_a_file_can_hold_it_and_else_named(tmp_path):
    source = """
        def objective(trial):
            trial.suggest_int("seed", 0, 2**64)
            trial.suggest_int("odd", 1, 2**64, step=2)
            trial.suggest_int("endless", 0, 1e999)
            trial.suggest_categorical("any", range(2**64))
            for step in range(2**64):
                pass
    """
    table, warnings, _ = starter(tmp_path, source)
    assert table["params"] == {"seed": {"min": 0, "max": 2**64}}
    assert "'odd'" in warnings and "'endless'" in warnings and "'any'" in warnings


@pytest.mark.parametrize("body", ["trial['lr']", "trial.get('lr')"])
def test_a_config_that_is_called_trial_is_no_objective(tmp_path, body):
    (tmp_path / "train.py").write_text(f"import optuna\ndef train(trial): return {body}")
    assert not is_objective(str(tmp_path / "train.py"), "train")


def test_a_script_without_a_main_guard_neither_trains_nor_opens_its_storage(project):
    project.write("package/__init__.py", "")
    project.code(
        """
        import optuna
        def objective(trial: optuna.Trial):
            note("trained")
            return trial.suggest_float("x", 0, 1)
        study = optuna.create_study(direction="maximize", storage="sqlite:///study.db")
        study.optimize(objective, n_trials=3)
        print(study.best_params)
        """,
        name="package/tune.py",
    )
    assert "warning" not in project.besom("init", "package.tune:objective").text
    assert project.calls() == []
    project.run("--set", "search=random")
    results = project.results()
    assert len(project.calls()) == 3 and results.best.score == max(trial.params["x"] for trial in results.trials)
    assert not (project.root / "study.db").exists()
