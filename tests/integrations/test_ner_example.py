import json
import subprocess
import sys
from pathlib import Path

import pytest

import besom

pytestmark = [pytest.mark.frameworks, pytest.mark.newest]  # its tokenizer is built as in transformers 5

EXAMPLE = Path(__file__).parents[2] / "examples" / "ner"
SAMPLE = str(EXAMPLE / "sample.conll")


@pytest.fixture(scope="module")
def example():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(EXAMPLE)
        patch.delitem(sys.modules, "train", raising=False)  # another test's
        import train

        yield train
        del sys.modules["train"], sys.modules["conll"]


@pytest.fixture(scope="module")
def encoder(example, tmp_path_factory):
    from transformers import BertConfig, BertTokenizer, set_seed

    set_seed(0)
    folder = tmp_path_factory.mktemp("encoder")
    words = sorted({word for sentence in example.conll.read(SAMPLE) for word in sentence.words})
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "##ship", *words]
    BertTokenizer({piece: index for index, piece in enumerate(pieces)}, do_lower_case=False).save_pretrained(folder)
    sizes = {"hidden_size": 96, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = BertConfig(vocab_size=len(pieces), max_position_embeddings=24, **sizes)
    example.AutoModelForTokenClassification.from_config(config).save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def pretrained(example, encoder, tmp_path_factory):
    """A tiny BERT that has begun to learn the task, so that its F1 responds to the example's small rates."""
    folder = tmp_path_factory.mktemp("pretrained")
    settings = {"learning_rate": 1e-3, "lr_scheduler_type": "constant", "max_steps": 30, "save_strategy": "no"}
    trainer = example.build_trainer(str(encoder), SAMPLE, output_dir=str(folder), **settings)
    trainer.train()
    trainer.save_model()
    return folder


def sweep(*arguments):
    return subprocess.run([sys.executable, EXAMPLE / "sweep.py", *arguments], capture_output=True, text=True)


@pytest.mark.parametrize("schedule", ["asha", "bohb", "pbt"])
def test_each_schedule_exports_the_model_that_earned_the_score(example, pretrained, schedule):
    sentences = Path(SAMPLE).read_text(encoding="utf-8").split("\n\n")
    Path("part.conll").write_text("\n\n".join(sentences[:320]), encoding="utf-8")
    ran = sweep("--schedule", schedule, "--model", pretrained, "--data", "part.conll", "--samples=4", "--epochs=2")
    assert ran.returncode == 0, ran.stdout + ran.stderr
    assert "att_drop" in ran.stdout + ran.stderr

    results = besom.load(f"sweeps/ner-{schedule}")
    assert {trial.state for trial in results.trials} == {"done", "stopped"}
    assert any(trial.parent for trial in results.trials) == (schedule == "pbt")
    assert max(len(list(trial.dir.rglob("model.safetensors"))) for trial in results.trials) == 1
    assert json.loads(Path("best-model/hyperparameters.json").read_text())["params"] == results.best.params

    model = example.AutoModelForTokenClassification.from_pretrained("best-model")
    assert model.config.hidden_dropout_prob == results.best.params["hidden_dropout"]
    assert model.config.attention_probs_dropout_prob == results.best.params["attention_dropout"]
    again = example.build_trainer("best-model", "part.conll").evaluate()
    winner = next(trial for trial in results.trials if trial.id == results.best.trials[0])
    assert (again["eval_f1"], again["eval_loss"]) == pytest.approx((results.best.score, winner.metrics["eval_loss"]))
    assert 0 < results.best.score < 1


def test_each_word_is_tagged_once_however_it_is_split(example, encoder):
    trainer = example.build_trainer(str(encoder), SAMPLE)
    config, tags = trainer.model.config, ["B-PER", "O", "B-LOC"] * 10
    sentence = example.conll.Sentence(["Adaship", "in", "Osakaship"] * 10, tags)
    rows = example.encode([sentence], trainer.processing_class, config)
    assert [len(row["input_ids"]) for row in rows] == [24, 24, 8]
    assert [config.id2label[label] for row in rows for label in row["labels"] if label >= 0] == tags


def test_a_bad_file_is_refused_before_anything_runs():
    Path("bad.conll").write_text("Ada B-PER\nwon\n")
    ran = sweep("--data", "bad.conll")
    assert (ran.returncode, Path("sweeps").exists()) == (2, False)
    assert "bad.conll, line 2" in ran.stderr
