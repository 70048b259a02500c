"""examples/pbge, briefly."""

import gzip
import runpy
import shutil
import socket
import sys

import numpy as np
import pytest

import besom
from support import REPOSITORY

EXAMPLE = REPOSITORY / "examples" / "pbge"
load = runpy.run_path(EXAMPLE / "mnist.py")["load"]


@pytest.fixture
def example(project):
    shutil.copytree(EXAMPLE, project.root, dirs_exist_ok=True, ignore=shutil.ignore_patterns("sweeps"))

    def run(file, *arguments):
        project.besom("run", file, "--workers", 2, *arguments)
        return besom.load(file).trials

    return run


def idx(array):
    return bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.astype(np.uint8).tobytes()


def write_set(folder, name="{}-{}-idx{}-ubyte", pack=bytes):
    """An image of class c is dark but for row c."""
    for part, count in (("train", 30), ("t10k", 10)):
        labels = np.arange(count) % 10
        images = 255 * np.eye(28)[labels][:, :, None] * np.ones(28)
        for kind, array in (("images", images), ("labels", labels)):
            path = folder / name.format(part, kind, array.ndim)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(pack(idx(array)))


@pytest.mark.parametrize(
    ("file", "compression", "floor"),
    [("sweep.toml", 0.988, 0.8), ("feedback.toml", 0.997, 0.6), ("federated.toml", 0.988, 0.75)],
)
def test_every_encoding_learns_the_digits(example, file, compression, floor):
    trials = {trial.params["encoding"]: trial for trial in example(file, "rounds=200", "--reps", 1)}
    assert list(trials) == ["backprop", "rank", "projection"]
    assert trials["backprop"].metrics["test_accuracy"] > 0.88
    for encoding, trial in trials.items():
        metrics = trial.metrics
        assert trial.step == 200 and metrics["test_accuracy"] > floor
        assert max(metrics["train_loss"], metrics["test_loss"]) < 1.5
        assert round(metrics["compression"], 3) == (0 if encoding == "backprop" else compression)
        if file == "federated.toml":
            assert metrics["disagreement"] == 0 and metrics["largest_client"] > 1.2 * metrics["smallest_client"]


def test_a_named_folder_is_trained_on(example, project):
    write_set(project.root / "fashion")
    (trial,) = example("sweep.toml", "data=fashion", "encoding=backprop", "rounds=100", "--reps", 1)
    assert trial.metrics["test_accuracy"] == 1


@pytest.mark.clusters
@pytest.mark.newest
def test_the_jax_script_under_its_wandb_sweep(example, project):
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "start wandb only under tests/tools/loopback-only"
    trials = example("jax.yaml", "rounds=60", "--samples", 2)
    assert len({trial.params["sigma"] for trial in trials}) == 2
    for trial in trials:
        assert trial.state == "done" and trial.metrics["test_accuracy"] > 0.25
        sent = trial.params["parts"] * trial.params["population"]
        assert trial.metrics["compression"] == pytest.approx(1 - sent / 12_730)


@pytest.mark.parametrize(
    ("name", "pack"),
    [
        ("{}-{}-idx{}-ubyte", bytes),
        ("{}-{}.idx{}-ubyte", bytes),
        ("{}-{}-idx{}-ubyte.gz", gzip.compress),
        ("{}-{}-idx{}-ubyte.gz", bytes),
        ("{}-{}.idx{}-ubyte", gzip.compress),
        ("FashionMNIST/raw/{}-{}-idx{}-ubyte", bytes),
        ("{0}-{1}-idx{2}-ubyte/{0}-{1}.idx{2}-ubyte", bytes),
    ],
)
def test_folders_as_people_have_them(tmp_path, name, pack):
    write_set(tmp_path, name, pack)
    train, test = load(str(tmp_path), 0)
    assert (train.images.shape, train.images.dtype, test.labels.tolist()) == ((30, 784), np.float32, list(range(10)))
    assert np.allclose(test.images[3].reshape(28, 28)[:10, 5], np.eye(10)[3] - 0.1)


def test_torchvisions_root_is_read_unless_it_holds_two_sets(tmp_path):
    write_set(tmp_path / "MNIST" / "raw")
    write_set(tmp_path / "MNIST" / "raw", "{}-{}-idx{}-ubyte.gz", gzip.compress)
    assert len(load(str(tmp_path), 0)[0].labels) == 30
    write_set(tmp_path / "FashionMNIST" / "raw")
    with pytest.raises(ValueError, match=r"several data sets; name one of .*FashionMNIST/raw, .*MNIST/raw"):
        load(str(tmp_path), 0)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t10k-labels-idx1-ubyte", None, r"has no t10k-labels-idx1-ubyte or t10k-labels\.idx1-ubyte"),
        ("train-images-idx3-ubyte", b"<!DOCTYPE html><title>403</title>", "not an IDX file of images"),
        ("train-images-idx3-ubyte", idx(np.ones((30, 28, 28)))[:-1], "should hold 23520 values, but has 23519"),
        ("train-images-idx3-ubyte", gzip.compress(idx(np.ones((30, 28, 28))))[:-12], "is damaged"),
        ("train-images-idx3-ubyte", idx(np.ones((30, 8, 8))), "28 × 28"),
        ("train-labels-idx1-ubyte", idx(np.ones(29)), "has 30 images, but .* has 29 labels"),
        ("train-labels-idx1-ubyte", idx(np.arange(30)), "classes must be 0 to 9"),
    ],
    ids=["missing", "html", "cut", "cut gzip", "size", "count", "classes"],
)
def test_broken_folders(tmp_path, name, content, message):
    write_set(tmp_path)
    (tmp_path / name).unlink()
    if content:
        (tmp_path / name).write_bytes(content)
    with pytest.raises((FileNotFoundError, ValueError), match=message):
        load(str(tmp_path), 0)


def test_no_folder_and_no_mlxtend(tmp_path, monkeypatch):
    with pytest.raises(FileNotFoundError, match="is not a folder"):
        load(str(tmp_path / "absent"), 0)
    monkeypatch.setitem(sys.modules, "mlxtend", None)
    with pytest.raises(ModuleNotFoundError, match="pip install mlxtend"):
        load(None, 0)
