"""The report without a browser: what it holds, its server, notebooks, and selecting results."""

import json
import re
from http.client import HTTPConnection

import psutil
import pytest

import besom
from besom.analysis.findings import SweepAnalysis
from besom.dashboard.page import content, page

GRID = "minimize = 'loss'\nreps = 2\nparams = { a = [1, 2, 3], kind = ['x', 'y'] }"
CODE = """
def train(config):
    assert config != {"a": 3, "kind": "y"}
    for step in (1, 2):
        besom.report(step=step, loss=config["a"] / step + besom.trial().rep, size=-config["a"])
"""


def figure_names(project):
    return re.findall(r'data-name="([^"]+)"', (project.folder / "report.html").read_text())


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
    assert figure_names(project) == figures


def test_a_sweep_with_no_trials(project):
    project.write("sweeps/sweep/besom.json", '{"format": 1}')
    project.besom("report", project.folder)
    assert "No trial has run yet" in (project.folder / "report.html").read_text()


def test_a_log_that_links_outside_the_folder_stays_out_of_the_page(project):
    project.sweep("", "command = 'true'")
    project.run()
    log = project.results().trials[0].dir / "attempt-1.log"
    log.unlink()
    log.symlink_to(project.write("private.txt", "my own secret"))
    project.besom("report", "sweep.toml")
    assert "my own secret" not in (project.folder / "report.html").read_text()


def test_the_page_of_a_large_sweep_is_thinned_and_says_so():
    params = {"x": besom.uniform(0, 1), "y": besom.loguniform(1e-3, 1)}
    schedule = {"method": "median", "max_step": 100, "min_step": 100}
    optimizer = besom.Optimizer(params, minimize="loss", search="random", samples=2000, schedule=schedule)
    while job := optimizer.ask():
        for step in range(1 if job.params["x"] < 0.05 else 97, 101):
            optimizer.tell(job, step=step, loss=job.params["x"] + 1 / step)
    body = content(SweepAnalysis(optimizer.results._state), None, running=False)
    assert b"Thinned to 300 of 2,000 curves" in body and b"Each is thinned to 60 points" in body
    assert len(page("large", body)) + 4 * len(body) < 15e6


def test_notebooks_get_a_table_and_each_figure(project):
    project.code(CODE)
    project.sweep(GRID.replace("'x'", "'<b>'"))
    project.run(expect=1)
    results = project.results()
    assert "<td>&lt;b&gt;</td>" in results._repr_html_() and "95% interval" in results._repr_html_()
    assert list(results.figures) == figure_names(project)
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


def test_the_server_answers_only_its_own_name_with_only_the_page(project):
    project.sweep("", "command = 'true'")
    project.run()
    server = project.start("report", "sweep.toml", "--serve")
    port = int(re.search(r"localhost:(\d+)", server.stdout.readline())[1])

    def ask(method, path, **headers):
        connection = HTTPConnection("127.0.0.1", port)
        connection.request(method, path, headers=headers)
        with connection.getresponse() as answer:
            return answer.status, answer.read().decode()

    status, text = ask("GET", "/")
    assert status == 200 and json.loads(re.search(r'id="data">(.*?)</script>', text)[1])["trials"]["total"] == 1
    assert ask("GET", "/", Host="example.invalid")[0] == ask("GET", "/", Host="localhost.example.invalid")[0] == 403
    assert [ask("GET", path)[0] for path in ("/results.db", "/../sweep.toml", "/report.html")] == [404] * 3
    assert ask("POST", "/")[0] == 501
    assert [each.laddr.ip for each in psutil.Process(server.pid).net_connections() if each.status == "LISTEN"] == [
        "127.0.0.1"
    ]
