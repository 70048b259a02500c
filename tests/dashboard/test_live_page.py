"""The page of `besom report --serve` in real Chromium, beside a real run."""

import re

import pytest

from dashboard_user import column, drag, expect, figure, middle, ticks
from support import wait_until

pytestmark = [pytest.mark.frameworks, pytest.mark.newest]
CODE = """
def train(config):
    print("the first line", *(["." * 99] * 1100), sep="\\n", flush=True)
    for step in range(1, 11):
        if step == 5:
            wait_for(f"go{config['x']}")
        print("step", step, flush=True)
        besom.report(step=step, loss=config["x"] + 1 / step)
"""


def serve(project, *arguments):
    server = project.start("report", "sweep.toml", "--serve", *arguments)
    return server, re.search(r"http\S+", server.stdout.readline())[0]


def test_the_view_stays_while_the_run_is_steered_killed_and_resumed(project, tab):
    project.code(CODE)
    project.sweep("minimize = 'loss'\nparams.x = [1, 2, 3]")
    run = project.start_run(workers=1)
    wait_until(lambda: list(project.folder.glob("attempts/*/*")))
    server, link = serve(project)
    plain = link.partition("?")[0]

    tab.goto(f"{plain}#sort=params.x")
    expect(tab.locator(".pill")).to_have_text("Live · still running · read-only")
    tab.locator(".trials tbody tr").first.click()
    sheet = tab.get_by_role("dialog")
    expect(sheet.locator(".cut")).to_contain_text("Whole logs need the link")
    expect(tab.get_by_role("button", name=re.compile("^(Set|Stop|Queue)"))).to_have_count(0)

    tab.goto(f"{link}#sort=params.x")
    tab.get_by_label("Workers", exact=True).fill("3")
    assert "token" not in tab.url
    tab.get_by_role("button", name="Set", exact=True).click()
    expect(tab.locator(".workers")).to_contain_text("It has 3 workers now")
    expect(column(tab, "step")).to_have_text(["4"] * 3)
    expect(figure(tab, "curves").locator(".legend li").last).to_have_text("running")

    tab.locator(".trials tbody tr").last.click()
    sheet.get_by_role("button", name="Stop…").click()
    sheet.get_by_role("button", name="Stop this trial").click()
    expect(sheet.locator(".why")).to_have_text("Why it stopped: it was cancelled")
    sheet.get_by_role("button", name="Queue a variant…").click()
    sheet.get_by_label("x", exact=True).fill("much")
    sheet.get_by_role("button", name="Queue", exact=True).click()
    expect(sheet.locator(".outcome")).to_contain_text("'much' is not one")
    sheet.get_by_label("x", exact=True).fill("0")
    sheet.get_by_role("button", name="Queue", exact=True).click()
    expect(sheet.locator(".outcome")).to_contain_text("Added x=0")
    tab.keyboard.press("Escape")
    expect(column(tab, "state")).to_have_text(["running", "running", "running", "stopped"])

    tab.get_by_label("Filter").fill("x < 2")
    curves = figure(tab, "curves")
    curves.get_by_label("Drag to zoom").click()
    x, y = middle(curves.locator("canvas"))
    drag(tab, (x - 80, y), (x + 80, y))
    expect(curves.get_by_role("button", name="Reset zoom")).to_be_visible()
    zoomed = ticks(curves, "x")
    tab.locator(".trials tbody tr").last.click()
    scrolled = tab.evaluate("scrollY")
    expect(sheet.locator("pre")).not_to_contain_text("the first line")
    sheet.get_by_role("button", name="Show the whole log").click()
    expect(sheet.locator("pre")).to_contain_text("the first line")

    run.kill()
    run.wait()
    expect(tab.locator(".pill")).to_have_text("Live · no run under way")
    run = project.start_run(workers=3)
    expect(tab.locator(".pill")).to_have_text("Live · still running")
    project.touch("go1")
    expect(sheet.locator(".state")).to_contain_text("done")
    expect(sheet.locator("pre")).to_contain_text(re.compile(r"^the first line.*step 4\sstep 5.*step 10$", re.DOTALL))
    expect(sheet.locator(".ticks.x")).to_contain_text("10")
    expect(column(tab, "state")).to_have_text(["running", "done"])
    tab.keyboard.press("Escape")
    expect(tab.locator(".trials")).to_be_in_viewport()
    assert scrolled > 0 and ticks(figure(tab, "curves"), "x") == zoomed

    server.kill()
    server.wait()
    expect(tab.get_by_role("alert")).to_contain_text("Connection lost")
    project.touch("go0")
    serve(project, "--port", re.search(r":(\d+)/", link)[1])
    expect(column(tab, "state")).to_have_text(["done", "done"])
    expect(tab.get_by_role("alert")).to_have_count(0)
    expect(tab.locator(".pill")).to_contain_text("read-only")  # the new server has another token


def test_long_curves_gain_their_points_as_fewer_are_drawn_and_a_variant_gains_a_parameter(project, tab):
    project.code("""
        def train(config):
            for step in range(1, 4101 if config["x"] == 1 else 3):
                besom.report(step=step, loss=100 if step == 2 and config["x"] == 1 else config["x"])
    """)
    project.sweep(f"""
        minimize = 'loss'
        reuse_workers = true
        params.x = {list(range(1, 12))}
        params.extra = {{ grid = [1, 2], when = 'x == 11' }}
    """)
    project.run()
    tab.goto(serve(project)[1] + "#curves.log-y=0")
    curves = figure(tab, "curves")
    expect(curves).to_contain_text("may hide a spike")
    tab.get_by_label("Filter").fill("x == 1")
    expect(curves.locator(".ticks.y text").last).to_have_text("100")
    expect(curves).not_to_contain_text("thinned")

    tab.locator(".trials tbody tr").click()
    sheet = tab.get_by_role("dialog")
    sheet.get_by_role("button", name="Queue a variant…").click()
    sheet.get_by_label("x", exact=True).fill("11")
    sheet.get_by_label("extra", exact=True).fill("3")
    sheet.get_by_role("button", name="Queue", exact=True).click()
    expect(sheet.locator(".outcome")).to_contain_text("waits for the next")
    project.run()
    assert {"x": 11, "extra": 3} in [each.params for each in project.results().trials]
