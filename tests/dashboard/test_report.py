"""The report without a browser: what it holds, notebooks, and selecting results."""

import json
import re
from base64 import b64decode

import pytest

import besom
from besom.analysis.findings import SweepAnalysis
from besom.dashboard.page import ShownSweep, offline_page
from besom.dashboard.summary import summary_of
from support import REPOSITORY

GRID = "minimize = 'loss'\nreps = 2\nparams = { a = [1, 2, 3], kind = ['x', 'y'] }"
CODE = """
def train(config):
    assert config != {"a": 3, "kind": "y"}
    for step in (1, 2):
        besom.report(step=step, loss=config["a"] / step + besom.trial().rep, size=-config["a"])
"""


def details(page):
    return json.loads(re.search(rb'id="details">(.*?)</script>', page)[1])[0]


@pytest.mark.parametrize(
    ("code", "keys", "exit", "said", "figures"),
    [
        ("raise OSError", "minimize = 'loss'\nreps = 2", 1, "Every trial failed", ["timeline"]),
        ("besom.report(a=1); besom.report(a=2)", "", 0, "has no objective", ["curves:a"]),
        ("return float('nan')", "minimize = 'loss'", 0, "No configuration has a result yet", []),
        (
            "return 1e308 * config['a']",
            "minimize = 'loss'\nparams.a = [-1, 0, 1]",
            0,
            "Winner of each",
            ["progress", "parameter:a", "timeline"],
        ),
    ],
)
def test_run_writes_a_page_with_only_what_applies(project, code, keys, exit, said, figures):
    project.code(f"def train(config): {code}")
    project.sweep(keys)
    assert "The report is sweeps/sweep/report.html" in project.run(expect=exit).out
    assert said in (project.folder / "report.html").read_text()
    assert list(project.results().figures) == figures


def test_a_sweep_with_no_trials(project):
    project.write("sweeps/sweep/besom.json", '{"format": 1}')
    project.besom("report", project.folder)
    assert "No trial has run yet" in (project.folder / "report.html").read_text()


def test_a_log_that_links_outside_the_folder_stays_out_of_the_page(project):
    project.sweep("", "command = 'echo hello'")
    project.run()
    log = project.results().trials[0].dir / "attempt-1.log"
    log.unlink()
    log.symlink_to(project.write("private.txt", "my own secret"))
    project.besom("report", "sweep.toml")
    assert "my own secret" not in (project.folder / "report.html").read_text()


def test_a_file_thins_long_curves_but_keeps_their_ends_and_all_of_the_best(monkeypatch):
    monkeypatch.setattr("besom.dashboard.curves._POINTS_IN_A_FILE", 10_000)
    schedule = {"method": "median", "max_step": 100, "min_step": 100}
    params = {"x": besom.uniform(0, 1)}
    optimizer = besom.Optimizer(params, minimize="loss", search="random", samples=200, schedule=schedule)
    while job := optimizer.ask():
        for step in range(1, 101):
            optimizer.tell(job, step=step, loss=job.params["x"] + 1 / step)
    packed = details(offline_page([ShownSweep("", SweepAnalysis(optimizer.results._state))]))["curves"]
    steps = [list(memoryview(b64decode(packed["steps"][curve[2]])).cast("d")) for curve in packed["curves"]]
    assert steps == [list(range(1, 101))] * 20 + [[*range(1, 100, 2), 100]] * 180
    assert packed["curves"][0][0] == optimizer.results.best.trials[0]


@pytest.mark.parametrize(("widths", "plots"), [([16, 64], 0), ([16, 64, 256], 1)])
def test_two_cells_get_no_plot_of_a_trend(widths, plots):
    params = {"width": widths, "lr": besom.loguniform(1e-4, 1)}
    optimizer = besom.Optimizer(params, minimize="loss", search="quasirandom", samples=4)
    while job := optimizer.ask():
        optimizer.tell(job, loss=abs(job.params["lr"] * job.params["width"] - 1))
    assert len(summary_of(SweepAnalysis(optimizer.results._state))["trends"]) == plots


def test_advice_has_no_placeholder_for_the_user_to_fill_in():
    sources = (REPOSITORY / "src/besom/analysis").rglob("*.py")
    edits = [edit for source in sources for edit in re.findall(r"edit=.*", source.read_text())]
    assert edits and not [edit for edit in edits if re.search(r"\b(DIR|FILE)\b", edit)]


def test_notebooks_get_a_table_and_each_figure(project):
    project.code(CODE)
    project.sweep(GRID.replace("'x'", "'<b>'"))
    project.run(expect=1)
    results = project.results()
    assert "<td>&lt;b&gt;</td>" in results._repr_html_() and "95% interval" in results._repr_html_()
    named = [trace.name for trace in results.figures["curves:loss"].data if trace.legendrank]
    assert named[-1] == f"#1 {results.trials[0].name}"
    lines = [trace for trace in results.figures["parameter:a"].data if trace.mode == "lines+markers"]
    assert [(trace.name, trace.x, trace.y) for trace in lines] == [
        ("kind=&lt;b&gt;", (1, 2, 3), (1, 1.5, 2)),
        ("kind=y", (1, 2), (1, 1.5)),
    ]


def test_results_can_be_filtered_and_sorted(project):
    project.code(CODE)
    project.sweep(GRID)
    project.run(expect=1)
    rows = project.trials("--where", "kind == 'x' and loss > 1", "--sort", "-loss")
    assert [row["score"] for row in rows] == [2.5, 2, 1.5, 1.5]
    assert [row["score"] for row in project.trials("--sort", "-score")][-3:] == [0.5, None, None]
    assert len(project.trials("--curves", "--where", "a == 1 and rep == 0")) == 2 * 2 * 2
    table = project.besom("results", "sweep.toml", "--where", "kind == 'x'", "--sort", "size").out
    assert re.findall(r"(\d) .* (\d) +x ", table) == [("5", "3"), ("3", "2"), ("1", "1")]
    assert "did you mean 'loss'" in project.besom("results", "sweep.toml", "--sort", "los", expect=2).err
    assert "--where" in project.besom("results", "sweep.toml", "--where", "kind > 1", expect=2).err
