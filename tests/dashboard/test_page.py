"""report.html in real Chromium, by what a user does."""

import math
import re
from xml.etree import ElementTree

import pytest

import besom
from besom.analysis.findings import SweepAnalysis
from besom.dashboard.page import ShownSweep, write_comparison, write_report
from dashboard_user import choose, column, drag, expect, figure, figure_names, middle, tick, ticks
from support import STEPPER, Project

pytestmark = [pytest.mark.frameworks, pytest.mark.newest]
MARKUP = "</script><img src=x onerror=alert(1)><b>{{js}}"
GRID = """
def train(config):
    print(*range(30), f"log of {config['kind']}", sep="\\n")
    if config["lr"] == 100 and config["kind"] != "plain":
        raise MemoryError(f"{besom.trial().rep + 1} GiB are missing")
    for step in (1, 2, 3):
        floor = abs(config["lr"] - 1) + (config["kind"] != "plain") + besom.trial().rep / 10
        besom.report(step=step, loss=floor + 3 / step, size=config["lr"] * step)
"""


@pytest.fixture(scope="module")
def grid(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("grid"))
    project.code(GRID)
    project.sweep(f"minimize = 'loss'\nreps = 2\n[params]\nlr = [0.1, 1, 10, 100]\nkind = ['plain', '{MARKUP}']\nn = 7")
    project.run(expect=1)
    return project


@pytest.fixture
def page(grid, tab):
    tab.goto((grid.folder / "report.html").as_uri())
    return tab


def selection(tab):
    return expect(tab.get_by_label("Selection", exact=True))


def show(tab, optimizer, folder):
    tab.goto(write_report(SweepAnalysis(optimizer.results._state), folder).as_uri())


def test_the_filter_a_brush_and_a_pick_each_narrow_everything(page):
    expect(page.locator(".in-common")).to_contain_text("the best 3 configurations")
    page.get_by_label("Filter").fill("lr >= 10 and kind == 'plain'")
    expect(column(page, "lr")).to_have_text(["10", "10", "100", "100"])
    expect(page.locator(".in-common")).to_contain_text("always plain")
    expect(figure(page, "heat").locator("canvas + svg text")).to_have_text(["100", "10.1"])
    expect(figure(page, "curves").locator(".legend")).to_contain_text("#5 lr10_kind-plain")
    expect(page.locator(".failures")).to_contain_text("None of the selected trials failed")
    page.get_by_label("Filter").fill("lr = 10")
    expect(page.get_by_role("alert")).to_have_text("The filter is not applied: cannot read = here; compare with ==")
    page.get_by_role("button", name="Clear selection").click()

    parallel = figure(page, "parallel")
    x, top = middle(parallel.locator("text", has_text=re.compile("^lr$")))
    drag(page, (x, top + 10), (x, top + 140))
    selection(page).to_have_text("8 of 16 trials")
    page.get_by_role("button", name="2 failed").click()
    expect(column(page, "state")).to_have_text(["failed"] * 2)
    page.get_by_role("button", name="Clear selection").click()

    plot = figure(page, "parameter:lr")
    y = tick(plot, "y", "10")
    drag(page, (tick(plot, "x", "10") - 20, y - 30), (tick(plot, "x", "10") + 20, y + 30))
    expect(column(page, "lr")).to_have_text(["10"] * 4)
    page.get_by_role("button", name="Clear selection").click()

    curves = figure(page, "curves")
    y = tick(curves, "y", "100")
    drag(page, (tick(curves, "x", "2") + 20, y + 20), (tick(curves, "x", "2") + 60, y - 20))
    expect(column(page, "lr")).to_have_text(["100"] * 2)
    page.get_by_role("button", name="2 picked trials").click()

    expect(page.locator(".failures li")).to_have_text([re.compile("2 failed.*MemoryError: . GiB are missing")])
    page.locator(".failures").get_by_role("button", name="Select").click()
    selection(page).to_have_text("2 of 16 trials")


def test_a_point_names_its_trial_and_opens_it_and_text_stays_text(page, grid):
    trial = next(each for each in grid.results().trials if each.score == 11 and each.params["kind"] == MARKUP)
    plot = figure(page, "scatter")
    choose(plot, "y", "kind")
    choose(plot, "x", "loss")
    page.get_by_label("Filter").fill(f"id == '{trial.id}'")
    selection(page).to_have_text("1 of 16 trials")
    figure(page, "scatter").get_by_role("application").press("ArrowRight")
    page.evaluate("dispatchEvent(new Event('scroll'))")  # as comes late when the focus has scrolled the page
    expect(page.get_by_role("tooltip")).to_contain_text(trial.name)
    page.mouse.click(*middle(plot.locator("canvas + svg path")))

    sheet = page.get_by_role("dialog")
    expect(sheet.get_by_role("heading", level=2)).to_have_text(trial.name)
    expect(sheet.get_by_label("Parameters").locator("dd")).to_have_text(["10", MARKUP, "7"])
    expect(sheet.locator("figure:has(canvas) h3")).to_have_text(["loss", "size"])
    expect(sheet.get_by_label("Attempts")).to_contain_text("finished after")
    expect(sheet.locator("pre")).to_contain_text(f"29\nlog of {MARKUP}")
    expect(sheet.locator(".cut")).to_contain_text("the first 23 bytes are left out")
    expect(sheet.get_by_role("button", name="Queue a variant")).to_have_count(0)
    assert page.locator("#app img, #app b").count() == 0
    page.keyboard.press("Enter")
    expect(sheet).to_have_count(0)


def test_the_table_sorts_and_compares_by_keyboard_and_the_address_keeps_the_view(page):
    page.get_by_label("Filter").fill("rep == 0 and kind == 'plain'")
    for _ in range(2):
        page.locator(".trials").get_by_role("button", name="lr", exact=True).press("Enter")
    expect(column(page, "lr")).to_have_text(["100", "10", "1", "0.1"])
    page.locator(".trials tbody tr").first.focus()
    for key in ("Space", "End", "Space", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_role("dialog", name="Trial")).to_contain_text("lr0.1_")
    page.keyboard.press("Escape")
    expect(page.locator(".trials tbody tr").last).to_be_focused()
    page.get_by_role("button", name="Compare 2").click()

    page.wait_for_url(re.compile("compare=1"))
    page.reload()
    sheet = page.get_by_role("dialog", name="Comparison")
    expect(sheet.get_by_label("Parameters that differ").locator("tr")).to_have_text([re.compile("differ"), "lr1000.1"])
    expect(sheet.locator("figure").first.locator(".legend li")).to_have_count(2)
    expect(column(page, "lr")).to_have_text(["100", "10", "1", "0.1"])


def saved(page, plot):
    with page.expect_download() as download:
        plot.get_by_label("Save as SVG").click()
    return download.value.path().read_text()


def test_curves_zoom_smooth_and_save_for_a_white_page(page):
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(15, 18, 23)")
    curves = figure(page, "curves")
    drawing = saved(page, curves)
    elements = list(ElementTree.fromstring(drawing).iter())
    assert next(each for each in elements if each.tag.endswith("rect")).get("fill") == "#ffffff"
    assert "#181c23" not in drawing and "#e8ebf0" not in drawing and "<image" not in drawing
    assert any((each.text or "").startswith("#1 lr1_kind-plain") for each in elements)
    bands = [each for each in elements if each.get("d", "").endswith("Z")]
    assert len(bands) == 7

    expect(curves.get_by_role("button", name="log y")).to_have_attribute("aria-pressed", "true")
    curves.get_by_label("Drag to zoom").click()
    x = tick(curves, "x", "2")
    y = tick(curves, "y", "10")
    drag(page, (x, y - 14), (x, y - 4))
    expect(curves.get_by_role("button", name="Reset zoom")).to_be_visible()
    assert len(ticks(curves, "y")) >= 3 and 10 < min(ticks(curves, "y")) < max(ticks(curves, "y")) < 15
    curves.get_by_role("button", name="Reset zoom").click()

    page.get_by_label("Filter").fill("lr == 10 and kind == 'plain' and rep == 0")
    choose(curves, "metric", "size")
    curves.get_by_label("smoothing").fill("0.5")
    figure(page, "curves").get_by_role("application").press("ArrowRight")
    page.keyboard.press("Tab")
    page.mouse.move(tick(curves, "x", "3"), tick(curves, "y", "25") + 8)
    expect(page.get_by_role("tooltip")).to_contain_text("size24.29")  # (30 + 20/2 + 10/4) / (1 + 1/2 + 1/4)
    choose(curves, "against", "time")
    expect(curves).to_contain_text("seconds of training")


def test_back_closes_a_trial_and_its_neighbours_follow_the_table(page):
    page.get_by_label("Filter").fill("kind == 'plain' and rep == 0")
    selection(page).to_have_text("4 of 16 trials")
    page.locator(".trials tbody tr").first.click()
    sheet = page.get_by_role("dialog")
    sheet.get_by_label("Next trial").click()
    page.keyboard.press("Enter")
    expect(sheet.get_by_role("heading", level=2)).to_have_text("lr10_kind-plain_r0")
    sheet.get_by_label("Lineage and reps").get_by_role("button").click()
    expect(sheet.get_by_role("heading", level=2)).to_have_text("lr10_kind-plain_r1")
    expect(sheet.get_by_label("Close")).to_be_focused()
    page.go_back()
    expect(sheet).to_have_count(0)
    selection(page).to_have_text("4 of 16 trials")


def test_any_metric_gets_an_axis_to_brush_and_curves_beside_the_others(page):
    parallel = figure(page, "parallel")
    parallel.get_by_role("button", name="Axes").click()
    parallel.get_by_role("checkbox", name="size").check()
    parallel.get_by_role("checkbox", name="kind").uncheck()
    titles = parallel.locator("text[font-weight]")
    expect(titles).to_have_text(["lr", "size", "loss"])
    x, top = middle(titles.nth(1))
    drag(page, (x, top + 10), (x, top + 50))
    expect(column(page, "size")).to_have_text(["300"] * 2)
    figure(page, "curves").get_by_role("button", name="All metrics").click()
    assert 100 <= min(ticks(figure(page, "curves:size"), "y")) <= 150


def test_it_fits_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 700})
    page.reload()
    column(page, "name").first.evaluate("cell => cell.closest('.card').scrollIntoView()")
    expect(column(page, "loss").first).to_be_in_viewport(ratio=1)
    for name in figure_names(page):
        figure(page, name)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.locator(".leaders tbody tr").first.click()
    assert page.get_by_role("dialog").evaluate("sheet => sheet.scrollWidth") == 360


def test_a_population_beside_another_sweep_with_its_own_columns(project, grid, tab):
    project.code(STEPPER)
    project.sweep("""
        minimize = 'loss'
        samples = 4
        schedule = { method = 'pbt', max_step = 10, interval = 5 }
        columns = { x = 'offset' }
        params = { x = { min = 0.0, max = 1.0 }, n = 8 }
    """)
    project.run()
    clone = next(each for each in project.results().trials if each.parent)
    tab.goto((project.folder / "report.html").as_uri() + f"#trial={clone.id}")
    expect(tab.get_by_label("Lineage and reps")).to_contain_text("until step 5")
    expect(tab.get_by_role("dialog")).to_contain_text(re.compile(r"checkpoint(none is kept|.*step-10)"))
    tab.keyboard.press("Escape")
    tab.get_by_role("button", name="1 stopped").click()
    tab.locator(".trials tbody tr").click()
    expect(tab.locator(".why")).to_contain_text("Why it stopped: ")
    tab.keyboard.press("Escape")
    figure(tab, "lineage")
    figure(tab, "schedule:x")
    assert "offset" in tab.locator(".trials th").all_text_contents()
    assert "offset" in tab.locator(".leaders th").all_text_contents()

    assert "sweeps/sweep/comparison.html" in project.besom("report", "sweep.toml", grid.folder).out
    tab.goto((project.folder / "comparison.html").as_uri())
    expect(tab.locator(".winners h3")).to_contain_text(["Best configurations", "Winner of each cell"])
    expect(column(tab, "kind").last).to_be_visible()  # the `columns` of one sweep hide nothing of the other's
    tab.locator(".chips").get_by_role("button", name="grid").click()
    expect(column(tab, "n")).to_have_text(["7"] * 16)
    assert [name for name in figure_names(tab) if name.startswith("schedule:")] == ["schedule:x"]


def test_no_trial_of_a_large_sweep_is_out_of_reach_and_the_front_is_whole(tab, tmp_path):
    optimizer = besom.Optimizer({"x": list(range(2500))}, minimize="loss", maximize="gain")
    while job := optimizer.ask():
        optimizer.tell(job, loss=job.params["x"], gain=job.params["x"])
    show(tab, optimizer, tmp_path)
    expect(figure(tab, "pareto")).to_contain_text("The front has 2,500")
    tab.locator(".trials tbody tr").first.press("End")
    expect(column(tab, "x").last).to_have_text("2499")
    expect(column(tab, "x").last).to_be_in_viewport()
    tab.locator(".trials .scroll").evaluate("box => box.scrollTop = box.scrollHeight / 2")
    expect(column(tab, "x").get_by_text("1255", exact=True)).to_be_in_viewport()


def test_a_grid_has_one_front_and_either_objective_can_be_plotted(tab, tmp_path):
    optimizer = besom.Optimizer({"a": [1, 2], "b": [1, 2], "c": [1, 2]}, minimize=["loss", "size"])
    while job := optimizer.ask():
        a, b, c = (job.params[name] for name in "abc")
        optimizer.tell(job, loss=100 * c + 10 * b + a, size=10 * b + a - 5 * c)
    show(tab, optimizer, tmp_path)
    expect(tab.locator(".leaders td:first-child")).to_have_text(["1", "5"])
    expect(tab.locator(".in-common h3")).to_have_text("What the 2 configurations of the front have in common")
    expect(figure(tab, "pareto")).to_contain_text("The front has 2 selected")
    choose(tab, "plot", "size")
    expect(figure(tab, "heat").locator("canvas + svg text")).to_have_text(["12", "11", "2", "1"])
    expect(figure(tab, "parameter:a:size")).to_contain_text("size")


def test_sweeps_with_different_objectives_have_no_front_and_an_accuracy_no_log_axis(tab, tmp_path):
    sweeps = []
    for name, goal in [("one", {"maximize": "accuracy"}), ("other", {"minimize": "loss"})]:
        optimizer = besom.Optimizer({"x": [0.01, 0.8, 0.9]}, **goal)
        while job := optimizer.ask():
            optimizer.tell(job, accuracy=job.params["x"], loss=1 / job.params["x"])
        sweeps.append(ShownSweep(name, SweepAnalysis(optimizer.results._state)))
    tab.goto(write_comparison(sweeps, tmp_path).as_uri())
    expect(figure(tab, "progress").get_by_role("button", name="log y")).to_have_attribute("aria-pressed", "false")
    choose(tab, "plot", "loss")
    expect(figure(tab, "progress:loss").get_by_role("button", name="log y")).to_have_attribute("aria-pressed", "true")
    expect(column(tab, "loss (last)").first).to_have_text("1.1111")
    assert "pareto" not in figure_names(tab)


def test_a_parameter_that_few_of_the_best_have_is_not_said_to_be_shared(tab, tmp_path):
    params = {"x": besom.uniform(0, 1), "rare": {"min": 0.0, "max": 1.0, "when": "x > 0.6 or x < 0.1"}}
    starts = [{"x": x / 10 + 0.05} | ({"rare": x / 10 + 0.0123} if x in (0, 7, 8) else {}) for x in (0, 1, 2, 7, 8)]
    optimizer = besom.Optimizer(params, minimize="y", search={"method": "random", "start": starts}, samples=5)
    while job := optimizer.ask():
        optimizer.tell(job, y=-job.params["x"] / 7e3 if job.params["x"] < 0.5 else 1.0)
    show(tab, optimizer, tmp_path)
    expect(tab.locator(".in-common dd > span:first-child")).to_have_text(["0.05 to 0.25", "0.0123; absent in 2 of 3"])
    expect(tab.locator(".in-common .shared")).to_have_text(["0.05 to 0.25"])
    assert ticks(figure(tab, "parameter:x"), "x") == [0.2, 0.4, 0.6, 0.8]
    cut_short = "cells => cells.filter(cell => cell.scrollWidth > cell.clientWidth).map(cell => cell.textContent)"
    assert tab.locator(".trials td.numeric").evaluate_all(cut_short) == []


def test_confirmations_and_a_diverged_rep_count_as_in_the_results(project, tab):
    project.code("""
        def train(config):
            for step in (1, 2, 3):
                has_blown_up = config["x"] == 0 and besom.trial().rep == 1 and step == 3
                besom.report(step=step, **{"val/loss": float("nan") if has_blown_up else config["x"] + 1 / step})
    """)
    project.sweep("minimize = 'val/loss'\nreps = 2\nparams.x = [0, 1, 2]\nconfirm = { top = 1, reps = 1 }")
    project.run()
    tab.goto((project.folder / "report.html").as_uri())
    ranks = zip(column(tab, "x").all_text_contents(), column(tab, "#").all_text_contents(), strict=True)
    assert list(ranks) == [("1", "1"), ("2", "2"), *[("1", "")] * 2, *[("2", "")] * 2, *[("0", "")] * 2]
    curves = figure(tab, "curves")
    expect(curves).to_contain_text("dashed where a rep is missing")
    assert saved(tab, curves).count("stroke-dasharray") == 1
    tab.get_by_label("Filter").fill("val/loss < 1")
    expect(tab.get_by_role("alert")).to_contain_text('write val/loss as metrics["val/loss"]')
    tab.get_by_label("Filter").fill('metrics["val/loss"] < 1')
    selection(tab).to_have_text("1 of 8 trials")
    tab.locator(".trials tbody tr").click()
    expect(tab.locator(".why")).to_have_text("Not ranked: another rep of its configuration diverged")


def test_an_empty_sweep_and_a_failed_one_say_so(project, tab):
    project.write("sweeps/empty/besom.json", '{"format": 1}')
    project.besom("report", "sweeps/empty")
    tab.goto((project.root / "sweeps/empty/report.html").as_uri())
    expect(tab.locator("main")).to_have_text("No winner yet No trial has run yet.")
    project.sweep("minimize = 'loss'", "command = 'false'")
    project.run(expect=1)
    tab.goto((project.folder / "report.html").as_uri())
    expect(tab.locator("main h2")).to_have_text(["Failures", "Trials", "Compute"])


def test_a_prediction_is_drawn_with_the_winner_of_each_cell(tab, tmp_path):
    params = {"width": [16, 64, 256, 1024], "lr": besom.loguniform(1e-4, 1)}
    optimizer = besom.Optimizer(params, minimize="loss", search="quasirandom", samples=12)
    while job := optimizer.ask():
        optimizer.tell(job, loss=1 + math.log(job.params["lr"] * job.params["width"]) ** 2)
    show(tab, optimizer, tmp_path)
    plot = figure(tab, "prediction:lr:width")
    expect(plot.locator(".legend")).to_contain_text("80% range")
    plot.get_by_role("application").press("ArrowRight")
    expect(tab.get_by_role("tooltip")).to_contain_text("width1024")


@pytest.mark.filterwarnings("ignore:cost has no effect")
def test_bounds_and_cost_are_drawn_and_an_infeasible_trial_says_why(tab, tmp_path):
    optimizer = besom.Optimizer({"x": [1, 2, 3, 4]}, maximize="gain", require="size <= 25", cost="dollars")
    while job := optimizer.ask():
        optimizer.tell(job, gain=job.params["x"], size=10 * job.params["x"], dollars=1.5 * job.params["x"])
    show(tab, optimizer, tmp_path)
    expect(tab.locator(".facts")).to_contain_text("15 dollars spent")
    expect(figure(tab, "bound:0")).to_contain_text("2 of 4 selected configurations keep every bound")
    expect(figure(tab, "progress")).to_contain_text("total cost (dollars)")
    figure(tab, "cost")
    expect(column(tab, "x").first).to_have_text("2")
    tab.get_by_label("Filter").fill("not feasible and x > 3")
    expect(column(tab, "cost (dollars)")).to_have_text(["6"])
    tab.locator(".trials tbody tr").click()
    expect(tab.locator(".why")).to_have_text("Infeasible: it breaks size <= 25, so it cannot win")
