"""besom works outside the checkout, with only the dependencies that it declares."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import besom
from support import REPOSITORY

PYTHONS = os.environ.get("PYTHONS", "3.11 3.12 3.13").split()
SPAWNING = {"on request": {"BESOM_SPAWN": "1"}, "as on macOS": {"PYTHONPATH": str(REPOSITORY / "tests/tools/as-macos")}}


def call(*command, **keys):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **keys)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.fixture(autouse=True)
def _outside_the_checkout(monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from an sdist, in dist/ of a git repository."""
    source = tmp_path_factory.mktemp("source")
    shutil.copytree(REPOSITORY / "src", source / "src")
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(REPOSITORY / name, source)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init"], ["add", "."], [*identity, "commit", "-m", "source"]):
        call("git", *arguments, cwd=source)
    call(sys.executable, "-m", "build", source)
    return next(source.glob("dist/*.whl"))


def new_environment(python, folder):
    """Its scripts, and a pip for it."""
    call(python, "-m", "venv", "--without-pip", folder)
    return folder / "bin", [sys.executable, "-m", "pip", "--python", folder / "bin" / "python"]


@pytest.mark.timeout(900)
@pytest.mark.newest
@pytest.mark.slow
def test_from_a_wheel_and_from_a_git_url(project, wheel):
    with zipfile.ZipFile(wheel) as archive:
        about = f"besom-{besom.__version__}.dist-info"
        assert {"besom/py.typed", "besom/besom.schema.json", f"{about}/licenses/LICENSE"} <= set(archive.namelist())
        assert b"License-Expression: MIT" in archive.read(f"{about}/METADATA")

    scripts, pip = new_environment(sys.executable, project.root / "venv")
    project.code("def train(config): return {'loss': config['lr'], 'home': besom.__file__}")
    for name, origin in [("wheel", wheel), ("git", f"git+{wheel.parent.parent.as_uri()}")]:
        call(*pip, "install", "--no-compile", origin)
        assert call(scripts / "besom", "--version") == f"besom {besom.__version__}\n"
        call(scripts / "besom", "init", "train.py:train", f"{name}.toml")
        call(scripts / "besom", "run", f"{name}.toml", "--samples", 10)
        homes = [trial.metrics["home"] for trial in besom.load(f"{name}.toml").trials]
        assert len(homes) == 10 and homes[0].startswith(str(scripts.parent))
        call(*pip, "uninstall", "--yes", "besom")


def find_python(version):
    """Among pyenv's, whose stand-ins on PATH may not start, or else on PATH."""
    pyenv = Path(os.environ.get("PYENV_ROOT", "~/.pyenv")).expanduser()
    found = next(pyenv.glob(f"versions/{version}.*/bin/python"), None) or shutil.which(f"python{version}")
    assert found, f"there is no python{version}; install it, or name those that you have, as in PYTHONS='3.12 3.13'"
    return found


@pytest.mark.wheels
@pytest.mark.timeout(900)
@pytest.mark.parametrize("version", PYTHONS)
def test_the_demo_runs_from_the_wheel_and_spawned_trials_score_as_forked_ones(project, wheel, version):
    scripts, pip = new_environment(find_python(version), project.root / "venv")
    call(*pip, "install", "--no-compile", f"{wheel}[demo]")
    shutil.copytree(REPOSITORY / "examples/digits", "digits", ignore=shutil.ignore_patterns("sweeps"))
    run = [scripts / "besom", "run", "digits/sweep.toml", "--workers", 2, "--dir"]

    assert "Warning" not in call(*run, "forked")
    forked = {trial.id: trial for trial in besom.load("forked").trials}
    assert [trial.state for trial in forked.values()] == ["done"] * 96 and Path("forked/report.html").exists()
    assert all(trial.versions["python"].startswith(version) for trial in forked.values())

    for way, variables in SPAWNING.items():
        said = call(*run, way, "--samples", 1, "--reps", 1, env=os.environ | variables)
        assert ("imports anew" in said) == (way == "as on macOS"), said
        spawned = besom.load(way).trials
        assert [trial.score for trial in spawned] == pytest.approx([forked[trial.id].score for trial in spawned])
        assert len(spawned) == 4
