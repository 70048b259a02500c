"""What a person at a terminal sees, and --debug."""

import os
import pty
import re
import select
import termios
from contextlib import closing

import pyte
import pytest
from schedule.simulation import Training, simulate

from besom.api.results import Results
from besom.state.sweep_state import SweepState
from besom.terminal import live
from support import wait_until


class Terminal:
    """An 80-column terminal that a command runs in."""

    def __init__(self, project, *arguments):
        self.screen = pyte.Screen(80, 30)
        self._stream = pyte.ByteStream(self.screen)
        self._ours, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, (30, 80))
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], theirs)
        self.process = project.start(*arguments, **streams, env=os.environ | {"TERM": "xterm"})
        self._theirs = theirs

    def shows(self, pattern):
        while select.select([self._ours], [], [], 0)[0]:
            self._stream.feed(os.read(self._ours, 1 << 16))
        return re.search(pattern, "\n".join(line.rstrip() for line in self.screen.display))

    def type(self, text):
        os.write(self._ours, text.encode())


WAITING = """
def train(config):
    besom.report(step=1, loss=config["model"]["width"] / 100, accuracy=0.75)
    if config["model"]["width"] == 3:
        wait_for("go")
"""


def test_the_live_table_shows_progress_counts_and_only_what_varies(project):
    project.code(WAITING)
    project.sweep("minimize = 'loss'\n[params]\nmodel.width = [1, 2, 3]\nconstant = 7")
    terminal = Terminal(project, "run", "sweep.toml", "--workers", 1)
    wait_until(lambda: terminal.shows(r"2/3 .* left\n2 done  1 running\n\ntrial +state +step +loss +width\n.* 0.03 +3"))
    wait_until(lambda: terminal.shows(r"Best so far: lowest loss.*\n# +loss +width\n1 +0.01 +1\n2 +0.02 +2"))
    assert not terminal.shows("constant")
    project.touch("go")
    assert terminal.process.wait() == 0
    assert terminal.shows("sweep: 3 done") and not terminal.shows("running")


@pytest.mark.parametrize(
    "keys",
    [
        {"samples": 4, "confirm": {"top": 2, "reps": 2}},
        {"samples": 2, "confirm": {"top": 1, "reps": 1}, "params": {"x": {"min": 0.0, "max": 1.0}, "y": [1, 2]}},
    ],
    ids=["confirmed", "cells"],
)
def test_the_live_leader_is_always_the_one_that_besom_best_shows(monkeypatch, keys):
    def lucky_in_the_search(job, step):
        return job.params["x"] + 1 / step + (1 if "confirm" in job.name else 0)

    shown = []
    monkeypatch.setattr(live, "_REFRESH_SECONDS", 0)
    monkeypatch.setattr(live, "_SECONDS_PER_RANKING_SECOND", 0)
    monkeypatch.setattr(live, "ranking_table", lambda ranked, *_: shown.extend(ranked) or "")
    state = SweepState()
    with closing(live.LiveProgress(time_budget=None)) as display:
        for event in simulate(Training(lucky_in_the_search, last=3), workers=2, search="random", **keys).events:
            state.apply(event)
            shown.clear()
            display.update(state, [event])
            best = Results(state, None).best
            assert [each.score.values[0] for each in shown[:1]] == ([best.score] if best else [])
    assert shown


def test_columns_can_be_chosen_and_renamed(project):
    project.code(WAITING)
    project.sweep("minimize = 'loss'\ncolumns = { 'model.width' = 'w', accuracy = 'acc' }\nparams.model.width = [1, 2]")
    assert re.search(r"# +loss +w +acc\n1 +0.01 +1 +0.75", project.run().out)
    table = project.besom("results", "sweep.toml", "--columns", "accuracy=A").out
    assert re.search(r"# +loss +A\n", table)
    assert "did you mean 'accuracy'" in project.besom("results", "sweep.toml", "--columns", "acuracy", expect=2).err


def test_a_log_file_gets_plain_lines_that_fit_80_columns(project):
    project.code("def train(config): return 1 / 3")
    space = "".join(f"a_rather_long_name_{n} = {{ min = 0.0, max = 1.0 }}\n" for n in range(12))
    project.sweep(f"minimize = 'loss'\nsearch = 'random'\nsamples = 3\n[params]\n{space}")
    output = project.start_run().communicate()[0]
    assert re.search(r"\[3/3\] done \w+ loss=0.3333", output)
    assert "\x1b" not in output
    assert max(map(len, output.splitlines())) <= 80


def test_values_are_shown_as_text(project):
    project.code("def train(config): return 1")
    project.sweep("minimize = 'loss'\nparams.a = ['[bold]x[/]', \"\\u001b[2J\"]")
    text = project.run().text
    assert "[bold]x[/]" in text and "\x1b" not in text


@pytest.mark.parametrize("target", ['function = "train.py:train"', 'command = "python train.py"'])
def test_debug_stops_at_a_breakpoint_and_records_nothing(project, target):
    project.code("""
        def train(config):
            breakpoint()
            besom.report(loss=0.5)
        if __name__ == "__main__":
            train(besom.trial().params)
    """)
    project.sweep("params.a = [41, 1]", target)
    terminal = Terminal(project, "run", "sweep.toml", "--debug")
    wait_until(lambda: terminal.shows(r"\(Pdb\)"))
    terminal.type("p config['a'] + 1\n")
    wait_until(lambda: terminal.shows(r"\n42\n\(Pdb\)"))
    terminal.type("continue\n")
    assert terminal.process.wait() == 0
    assert terminal.shows("ended with loss=0.5")
    assert project.trials() == []


def test_debug_picks_the_trial_that_failed(project):
    project.code("def train(config): note(config['a']); assert config['a'] != 2")
    project.sweep("params.a = [1, 2, 3]")
    project.run(workers=1, expect=1)
    assert project.start_run("--debug").wait() == 1
    assert project.calls() == [1, 2, 3, 2]
