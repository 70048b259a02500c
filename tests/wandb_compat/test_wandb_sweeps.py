"""Running W&B sweep files with targets that do not need the wandb client."""

import signal

import pytest

from support import snapshot, wait_until

CURVES = {1: [5, 5, 5, 5], 2: [6, 4, 4, 9], 3: [1, 7, 0, 0], 4: [9, 9, 9, 9], 5: [5, 5, 3, 3]}


@pytest.mark.parametrize(("strict", "stops"), [("true", {3: (2, 7, 5), 4: (2, 9, 5)}), ("false", {4: (2, 9, 5)})])
def test_bands_stop_by_wandbs_rule_and_record_why(project, strict, stops):
    project.code(f"""
        def train(config):
            for loss in {CURVES}[config["x"]]:
                besom.report(loss=loss)
    """)
    project.write(
        "sweep.yaml",
        f"""
        method: grid
        metric: {{name: loss}}
        parameters: {{x: {{min: 1, max: 5}}}}
        early_terminate: {{type: hyperband, max_iter: 6, s: 1, strict: {strict}}}
        """,
    )
    project.besom("run", "sweep.yaml", "--function", "train.py:train", "--workers", 1)
    trials = {trial.params["x"]: trial for trial in project.results().trials}
    assert {x for x, trial in trials.items() if trial.state == "stopped"} == stops.keys()
    for x, (rung, value, cutoff) in stops.items():
        assert f"loss was {value} at rung {rung}; the cutoff was {cutoff}" in str(trials[x].stop)
    assert (trials[2].step, trials[2].score) == (4, 4)


def test_a_search_goes_on_until_it_is_stopped_or_reaches_its_target(project):
    project.code("def train(config): note(1); return config['x']")
    head = "function: train.py:train\nmethod: random\nparameters: {x: {min: 0.0, max: 1.0}}\n"
    project.write("sweep.yaml", head + "metric: {name: loss}")
    process = project.start("run", "sweep.yaml", "--workers", 1)
    wait_until(lambda: len(project.calls()) > 120)
    process.send_signal(signal.SIGINT)
    assert process.wait() == 130
    project.write("sweep.yaml", head + "name: aim/high\nmetric: {name: gain, goal: maximize, target: 0.9}")
    project.besom("run", "sweep.yaml", "--workers", 1)
    scores = [trial["score"] for trial in project.besom("results", "sweeps/aim-high", "--format", "json").json()]
    assert [score >= 0.9 for score in scores] == [False] * (len(scores) - 1) + [True]


TYPED = {"flag": False, "none": None, "sizes": [1, 2], "lr": 1e-4, "opt": {"beta": 0.9}}
READERS = {
    "[python, train.py, '${args}', '${envvar:SOME_TOKEN}']": """
        import argparse, ast
        parser = argparse.ArgumentParser()
        for name in ("flag", "none", "sizes", "lr", "opt"):
            parser.add_argument("--" + name, type=ast.literal_eval)
        known, rest = parser.parse_known_args()
        assert rest == [os.environ["SOME_TOKEN"]]
        note(vars(known))
    """,
    "[python, train.py, '${args_json_file}']": "note(json.load(open(sys.argv[1])))",
    "python train.py {overrides}": """
        import hydra, omegaconf

        @hydra.main(config_path=".", config_name="config", version_base=None)
        def main(config):
            note(omegaconf.OmegaConf.to_container(config))

        main()
    """,
}


@pytest.mark.parametrize("command", READERS)
def test_values_arrive_with_their_types_and_no_variable_is_stored(project, monkeypatch, command):
    monkeypatch.setenv("SOME_TOKEN", "hunter2hunter2")
    project.code(READERS[command])
    project.write("config.yaml", "{flag: true, none: 1, sizes: [], lr: 1, opt: {beta: 0}}")
    project.write(
        "sweep.yaml",
        f"""
        method: grid
        command: {command}
        parameters:
          flag: {{value: False}}
          none: {{value: null}}
          sizes: {{values: [[1, 2]]}}
          lr: {{value: 1e-4}}
          opt: {{parameters: {{beta: {{value: 0.9}}}}}}
        """,
    )
    project.besom("run", "sweep.yaml")
    assert project.calls() == [TYPED]
    assert project.calls()[0]["flag"] is False
    assert not [file for file, data in snapshot(project.folder).items() if b"hunter2" in data]
