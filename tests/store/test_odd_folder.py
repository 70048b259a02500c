"""A project in a folder whose name is not UTF-8."""

import os
import sys

import pytest

from support import STEPPER, Project


@pytest.mark.skipif(sys.platform == "darwin", reason="its file systems refuse such names")
@pytest.mark.parametrize("target", ["function = 'train.py:train'", "command = 'python train.py {config}'"])
def test_it_runs_and_every_command_reads_it(project, target):
    inner = Project(project.root / os.fsdecode(b"caf\xe9"))
    inner.code(STEPPER)
    inner.sweep("minimize = 'loss'\nparams.x = [1, 2]", target)
    assert "warning" not in inner.run().text
    inner.run()
    assert len(inner.calls()) == 20
    assert inner.plan()["finished"] == 2
    for command in ("status", "results", "best", "report"):
        inner.besom(command, "sweep.toml")
    inner.besom("logs", "sweep.toml", inner.results().trials[0].id)
    inner.besom("best", "sweep.toml", "--export", "model")
    assert (inner.root / "model" / "step").read_text() == "10"
    assert inner.results().trials[0].checkpoint.is_dir()
