"""A release that is too old is named, with the remedy."""

import runpy
import subprocess
import sys

import pytest

from besom.common import releases
from support import REPOSITORY


@pytest.fixture
def pretend_installed(project, monkeypatch):
    def install(name, release):
        metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {release}\n"
        project.write(f"site/{name.replace('-', '_')}-{release}.dist-info/METADATA", metadata)
        project.write(f"site/{name.replace('-', '_')}/__init__.py", "")
        monkeypatch.syspath_prepend(project.root / "site")
        monkeypatch.setenv("PYTHONPATH", str(project.root / "site"))

    return install


def test_the_floors_are_those_of_the_extras():
    floors = runpy.run_path(REPOSITORY / "scripts/oldest.py")["floors"]()
    floors["mlflow"] = floors["mlflow-skinny"]
    assert {name: floors[name] for name in releases.OLDEST} == releases.OLDEST


@pytest.mark.parametrize(
    ("release", "is_too_old"), [("2.9.3", True), ("2.39.0", True), ("2.40.0", False), ("3.0.0.dev0", False)]
)
def test_releases_compare_as_numbers(pretend_installed, release, is_too_old):
    pretend_installed("ray", release)
    assert bool(releases.too_old("ray")) == is_too_old


@pytest.mark.parametrize(
    ("name", "release", "keys", "flags"),
    [("ray", "2.9.3", "", ["--on", "ray"]), ("mlflow", "2.9.0", "track.mlflow = true", [])],
)
def test_a_run_refuses_an_old_release(project, pretend_installed, name, release, keys, flags):
    pretend_installed(name, release)
    project.sweep(keys, "command = 'true'")
    refusal = " ".join(project.refusal(*flags).split())
    assert f"{name} {release} is too old" in refusal
    assert f"pip install '{name}>={releases.OLDEST[name]}'" in refusal


def test_the_wandb_tracker_needs_a_later_release_than_a_wandb_sweep(project, pretend_installed):
    pretend_installed("wandb", "0.19.9")
    project.sweep("track.wandb = true", "command = 'true'")
    assert "pip install 'wandb>=0.19.10'" in " ".join(project.refusal().split())


@pytest.mark.frameworks
@pytest.mark.parametrize(
    ("name", "release", "code"),
    [
        ("transformers", "4.30.0", "import besom.integrations.transformers"),
        ("pytorch-lightning", "1.9.5", "import pytorch_lightning, besom.integrations.lightning"),
    ],
)
def test_an_integration_refuses_an_old_release(pretend_installed, name, release, code):
    pretend_installed(name, release)
    script = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert f"{name} {release} is too old" in script.stderr.splitlines()[-1]
