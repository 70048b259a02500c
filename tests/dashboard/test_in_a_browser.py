"""The report in real headless Chromium."""

import re
import shutil

import pytest

from support import STEPPER, wait_until

pytestmark = [pytest.mark.frameworks, pytest.mark.newest]
QUIET = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
QUIET += ["--disable-component-update", "--disable-sync"]
MARKUP = "</script><img src=x onerror=alert(1)><b>%{x}"


@pytest.fixture
def tab():
    """Every request but for the page itself, every console error and every alert fails the test."""
    from playwright.sync_api import sync_playwright

    assert shutil.which("chromium"), "install Chromium"
    faults = []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET).new_page()
        page.set_default_timeout(120_000)
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on(
            "request",
            lambda request: request.is_navigation_request() or request.url == page.url or faults.append(request.url),
        )
        yield page
    assert faults == []


def drawn(tab):
    tab.wait_for_function("() => [...document.querySelectorAll('.plot')].every(plot => plot.querySelector('.trace'))")
    return [figure.get_attribute("data-name") for figure in tab.locator("figure").all()]


def column(tab, number):
    return tab.locator(f"#trials tbody td:nth-child({number})").all_text_contents()


def test_figures_draw_and_the_table_sorts_filters_and_opens_with_text_as_text(project, tab):
    project.code("""
        def train(config):
            print("log of", config["kind"])
            for step in (1, 2):
                besom.report(step=step, loss=abs(config["lr"] - 8) / step + len(config["kind"]) / 100)
    """)
    project.sweep(
        f"minimize = 'loss'\nparams = {{ lr = [1, 2, 4, 8, 16, 32], kind = ['plain', '{MARKUP}'], fixed = 7 }}"
    )
    project.run()
    tab.goto((project.folder / "report.html").as_uri())
    assert drawn(tab) == [
        "progress",
        "curves:loss",
        "parallel",
        "parameter:lr",
        "parameter:kind",
        "importance",
        "dependence",
        "timeline",
    ]
    assert tab.locator("main img, main b").count() == 0 and MARKUP in tab.locator(".leaders").text_content()
    assert any(MARKUP in text for text in tab.locator("[data-name='parameter:lr'] .legendtext").all_text_contents())

    assert column(tab, 4)[:2] == ["8", "8"]
    tab.get_by_role("button", name="lr", exact=True).click()
    assert column(tab, 4)[::2] == ["1", "2", "4", "8", "16", "32"]
    tab.get_by_role("button", name="lr").click()
    tab.get_by_label("Filter").fill("lr < 10 onerror")
    assert column(tab, 4) == ["8", "4", "2", "1"]
    tab.locator("#trials tbody tr").first.click()
    assert tab.locator("dialog pre").text_content() == f"log of {MARKUP}"
    assert tab.locator("dialog dd").all_text_contents() == ["8", MARKUP, "7"]

    tab.emulate_media(color_scheme="dark")
    tab.wait_for_function("() => document.querySelector('.plot').layout.paper_bgcolor == '#181c23'")


@pytest.mark.parametrize(
    ("code", "keys", "wanted"),
    [
        (STEPPER, "schedule = { method = 'pbt', max_step = 10, interval = 5 }", {"lineage", "schedule:x"}),
        ("def train(c): return {'loss': c['x'], 'size': c['x'] ** 2}", "maximize = 'size'", {"pareto:size"}),
    ],
    ids=["pbt", "pareto"],
)
def test_sections_for_particular_sweeps(project, tab, code, keys, wanted):
    project.code(code)
    project.sweep(f"minimize = 'loss'\nsamples = 4\nsearch = 'random'\n{keys}\nparams.x = {{ min = 0.0, max = 1.0 }}")
    project.run()
    tab.goto((project.folder / "report.html").as_uri())
    assert wanted <= set(drawn(tab)) == set(project.results().figures)


def test_the_live_page_updates_and_keeps_its_filter(project, tab):
    project.code(STEPPER)
    project.sweep("minimize = 'loss'\nparams = { wait = 5, x = [1, 2] }")
    run = project.start_run()
    wait_until(lambda: len(project.calls()) == 10)
    server = project.start("report", "sweep.toml", "--serve")
    tab.goto(re.search(r"http\S+", server.stdout.readline())[0])
    assert "still running" in tab.locator("header").text_content()
    tab.get_by_label("Filter").fill("x=2")
    assert column(tab, 2) == ["running"]
    project.touch("go")
    assert run.wait() == 0
    tab.get_by_text("2 done").wait_for()
    assert column(tab, 2) == ["done"] and "parameter:x" in drawn(tab)
