"""`besom ls`, `besom results DIR DIR`, and the disk that a sweep takes."""

import csv
import io
import subprocess

import pytest

import besom
from besom.store import disk_usage
from support import Project


@pytest.fixture(scope="module")
def sweeps(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("several"))
    project.code("def train(config): return {'loss': config['x'] + config['depth'], 'gain': config['x']}")
    project.sweep("minimize = 'loss'\nparams = { x = [1, 3], depth = 0, sweep = 'own' }")
    project.run("--dir", "a/old")
    project.run("--dir", "b/old", "depth=1")
    project.run("--dir", "b/other", "--maximize", "gain")
    project.write("b/broken/besom.json", "{")
    (project.root / "b/broken/journal").mkdir()
    (project.root / "b/loop").symlink_to(project.root)
    return project


def test_ls_lists_each_sweep_once_and_passes_over_a_damaged_one(sweeps):
    listed = sweeps.besom("ls", "--json").json()
    assert [(each["dir"].removeprefix(f"{sweeps.root}/"), each["state"], each["best"]) for each in listed] == [
        ("b/other", "finished", {"gain": 3}),
        ("b/old", "finished", {"loss": 2}),
        ("a/old", "finished", {"loss": 1}),
        ("b/broken", "unreadable", None),
    ]
    assert besom.ls(sweeps.root) == listed
    assert besom.ls(sweeps.root / "a/old") == listed[2:3]
    text = sweeps.besom("ls").text
    assert "a/old finished 2/2 loss=1" in text
    assert "is damaged" in text
    assert "no such folder" in sweeps.besom("ls", "nowhere", expect=2).err


def rows(output):
    return [line.split() for line in output.out.splitlines() if line.strip()[:1].isdigit() or line.startswith("#")]


def test_sweeps_with_one_objective_are_ranked_together(sweeps):
    assert rows(sweeps.besom("results", "a/old", "b/old")) == [
        ["#", "sweep", "loss", "x", "depth"],
        ["1", "a/old", "1", "1", "0"],
        ["2", "b/old", "2", "1", "1"],
        ["3", "a/old", "3", "3", "0"],
        ["4", "b/old", "4", "3", "1"],
    ]
    chosen = sweeps.besom("results", "a/old", "b/old", "--where", "x == 3", "--sort", "-score", "--columns", "gain")
    assert rows(chosen)[1:] == [["4", "b/old", "4", "3"], ["3", "a/old", "3", "3"]]


def test_sweeps_with_different_objectives_are_not(sweeps):
    output = sweeps.besom("results", "a/old", "b/other")
    assert "do not score alike" in output.text
    assert [row[:2] for row in rows(output)[1:]] == [["1", "old"], ["2", "old"], ["1", "other"], ["2", "other"]]
    assert "twice" in sweeps.besom("results", "a/old", "b/../a/old", expect=2).err


def test_exports_name_the_sweep_of_each_row(sweeps):
    def export(*arguments):
        return sweeps.besom("results", "a/old", "b/old", "--format", *arguments)

    table = list(csv.DictReader(io.StringIO(export("csv", "--sort", "loss").out)))
    assert [(row["sweep"], row["params.sweep"]) for row in table] == [("a/old", "own"), ("b/old", "own")] * 2
    assert list(besom.compare(sweeps.root / "a/old", sweeps.root / "b/old").columns) == list(table[0])
    assert [row["sweep"] for row in export("json", "--where", "depth == 1").json()] == ["b/old"] * 2
    assert [row["sweep"] for row in export("json", "--curves").json()] == ["a/old"] * 4 + ["b/old"] * 4


def test_the_disk_is_counted_as_du_does_or_estimated_from_a_sample(tmp_path, monkeypatch):
    for number in range(1300):
        trial = tmp_path / f"trials/{number // 100:03d}/{number}"
        trial.mkdir(parents=True)
        (trial / "model").write_bytes(b"1" * (5000 if number % 3 else 20_000))
    (tmp_path / "link").symlink_to("/usr")
    true_size = int(subprocess.check_output(["du", "-sk", tmp_path]).split()[0]) * 1024
    assert disk_usage.exact_size(tmp_path) == pytest.approx(true_size, abs=1024)

    looked_at = []
    monkeypatch.setattr(disk_usage, "_EXACT_SECONDS", -1)
    monkeypatch.setattr(
        disk_usage, "_look_at", lambda path, real=disk_usage._look_at: looked_at.append(path) or real(path)
    )
    usage = disk_usage.disk_usage(tmp_path)
    assert usage.size == pytest.approx(true_size, rel=0.15)
    assert str(usage).startswith("about ")
    assert len(looked_at) < 1000
