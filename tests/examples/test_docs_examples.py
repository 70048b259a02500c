"""Every block of the manual is run, or planned if it needs a cluster or a download. A new page needs no new test."""

import ast
import re

import pytest

import besom
from examples.manual import DOCS, PAGES, blocks, name_of
from examples.reader import Reader


def check_tutorial(project, printed):
    results = project.results()
    assert "stopped" in project.states()
    assert {trial.params["width"] for trial in results.set_aside} == {16}
    assert [winner.state for winner in results.winners] == ["confirmed"] * 2
    assert results.best.score < 0.2


def check_readme(project, printed):
    assert project.results().best.score < 1e-3


def check_checkpoints(project, printed):
    for folder in ("sweeps/sweep", "sweeps/shell"):
        best = besom.load(folder).best
        assert best.step == 9 and best.checkpoint is not None
    assert (project.root / "best-model/state.json").is_file()


def check_stopping(project, printed):
    assert "rungs 1, 3" in project.besom("plan", "sweep.toml").text
    assert "stopped" in project.states()


def check_ask_and_tell(project, printed):
    plain, scheduled = map(ast.literal_eval, printed)
    assert plain == pytest.approx({"x": 0.3, "y": 0}, abs=0.03)
    assert scheduled == pytest.approx({"x": 0.3}, abs=0.05)


def check_prediction(project, printed):
    value, low, high = map(float, printed[0].split())
    assert low < value < high and value == pytest.approx(0.5 / 4096, rel=0.2)


def check_searcher(project, printed):
    assert ast.literal_eval(printed[0]) == pytest.approx({"x": 0.3}, abs=0.03)


def check_evo(project, printed):
    weights, mean = ([float(number) for number in re.findall(r"\d+\.\d*", text)] for text in printed)
    assert weights == pytest.approx([1] * 12, abs=0.05)
    assert mean == pytest.approx([2.5] * 2, abs=0.05)


def check_targets(project, printed):
    project.sweep("minimize = 'val_loss'\nparams.lr = 0.2")
    project.run()
    assert project.results().best.step == 5


def check_hydra(project, printed):
    odd_folder = project.root / "données (a, b)"
    project.run("--dir", odd_folder)
    assert sorted(trial.score for trial in besom.load(odd_folder).trials) == [1.01, 1.1, 2.01, 2.1]


def check_several_ranks(project, printed):
    assert project.results().best.score == 2


def check_steering(project, printed):
    states = {trial.params["lr"]: trial.state for trial in project.results().trials}
    assert (states[10], states[0.05]) == ("stopped", "stopped") and 0.01 not in states
    assert "takes 1 added configuration" in project.besom("status", "sweep.toml").out


def check_training_longer(project, printed):
    assert {trial.step for trial in project.results().trials if trial.state == "done"} == {27}
    assert project.results().best.params["lr"] == 0.1


def check_plugins(project, printed):
    assert min(trial.step for trial in besom.load("sweeps/fallen").trials) < 10
    assert [len(besom.load(f"sweeps/{name}").trials) for name in ("local", "serial")] == [6, 2]
    files = (project.root / "sweeps/jsonl/tracking/jsonl").iterdir()
    assert [len(file.read_text().splitlines()) for file in files] == [10, 10]


def check_limits_and_costs(project, printed):
    results = project.results()
    assert 250 < results.best.params["width"] <= 320
    assert 100 < sum(trial.metrics["gpu_minutes"] for trial in results.trials) <= 120


def check_earlier_results(project, printed):
    assert len(project.results().set_aside) == 4
    assert project.results().best.score <= besom.load("sweeps/last-week").best.score * 1.01


#: What some pages claim, beyond that their code runs.
CHECKS = {
    "README": check_readme,
    "tutorial": check_tutorial,
    "contributing/extend": check_plugins,
    "how-to/ask-and-tell": check_ask_and_tell,
    "how-to/checkpoints": check_checkpoints,
    "how-to/earlier-results": check_earlier_results,
    "how-to/limits-and-costs": check_limits_and_costs,
    "how-to/from-hydra": check_hydra,
    "how-to/predict": check_prediction,
    "how-to/several-gpus": check_several_ranks,
    "how-to/steer": check_steering,
    "how-to/stop-early": check_stopping,
    "how-to/train-longer": check_training_longer,
    "how-to/write-a-searcher": check_searcher,
    "reference/evo": check_evo,
    "reference/targets": check_targets,
}


def marks(page):
    """Choose the suite that has what the page's code needs."""
    code = "".join(block.text for block in blocks(page) if block.language != "text")
    if re.search(r"import wandb|besom run [^#\n]*--on ray|\bwandb = |\bmlflow = ", code):
        return [pytest.mark.clusters]
    if re.search(r"(import|from) (torch|lightning|transformers)\b", code):
        return [pytest.mark.frameworks]
    return []


@pytest.mark.parametrize(
    "page", [pytest.param(page, id=name_of(page), marks=marks(page)) for page in PAGES if blocks(page)]
)
def test_a_reader_can_follow_the_page(project, page, request, monkeypatch):
    if request.node.get_closest_marker("clusters"):
        request.getfixturevalue("offline")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    reader = Reader(project, page)
    reader.read()
    for folder in project.root.glob("sweeps/*"):
        assert [trial.error for trial in besom.load(folder).trials if trial.state == "failed"] == []
    if name_of(page) in CHECKS:
        CHECKS[name_of(page)](project, reader.printed)


def test_each_check_has_its_page():
    assert [name for name in CHECKS if name != "README" and not (DOCS / f"{name}.md").is_file()] == []
