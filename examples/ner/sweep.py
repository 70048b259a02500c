"""Tune a pretrained encoder for named entities, and export the best model."""

import argparse
import hashlib
import math
import sys
from pathlib import Path

import conll

import besom

HERE = Path(__file__).resolve().parent
METHODS = {
    "asha": {"search": "tpe", "schedule": {"method": "asha", "eta": 2}},
    "bohb": {"schedule": {"method": "bohb", "eta": 2}},
    "pbt": {"schedule": {"method": "pbt", "interval": 0.5}},
}
# F1 falls to zero before it rises, since a model first learns that most words are O. A schedule that judged
# trials before they had seen about this many sentences would keep the slowest learners.
SENTENCES_TO_LEARN = 900


def first_rung(sentences: int, epochs: int) -> float:
    """Steps are epochs, and train.py evaluates four times in each. At least half of the training comes after."""
    quarters = math.ceil(4 * SENTENCES_TO_LEARN / sentences)
    return min(quarters / 4, epochs / 2)


def make_sweep(options: argparse.Namespace) -> besom.Sweep:
    files = {name: path.resolve() for name in ("data", "eval_data") if (path := getattr(options, name))}
    sentences = [conll.read(path) for path in files.values()]  # a bad file is refused before any model loads
    print("Tags:", *sorted({tag for file in sentences for sentence in file for tag in sentence.tags}))
    method = METHODS[options.schedule]
    training = len(sentences[0]) if options.eval_data else math.ceil(0.8 * len(sentences[0]))
    return besom.Sweep(
        f"{HERE / 'train.py'}:tune",
        name=f"ner-{options.schedule}",
        params={
            "model": options.model,
            **{name: str(path) for name, path in files.items()},
            "num_train_epochs": options.epochs,
            "learning_rate": besom.loguniform(2e-5, 2e-4),
            "weight_decay": besom.uniform(0.0, 0.3),
            "warmup_ratio": besom.uniform(0.0, 0.2),
            "hidden_dropout": besom.uniform(0.0, 0.3),
            "attention_dropout": besom.uniform(0.0, 0.3),
            "per_device_train_batch_size": {"choice": [8, 16, 32], "ordered": True},
        },
        maximize="eval_f1",
        samples=options.samples,
        search=method.get("search", "auto"),
        schedule={**method["schedule"], "min_step": first_rung(training, options.epochs), "max_step": options.epochs},
        checkpoints={"keep": 1},
        version=hashlib.sha256(repr(sentences).encode()).hexdigest()[:12],  # other data sets old results aside
        trial_name="lr{learning_rate:.1e}-batch{per_device_train_batch_size}",
        columns={
            "learning_rate": "lr",
            "weight_decay": "decay",
            "warmup_ratio": "warmup",
            "hidden_dropout": "drop",
            "attention_dropout": "att_drop",
            "per_device_train_batch_size": "batch",
            "eval_f1": "f1",
        },
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--schedule", choices=METHODS, default="asha", help="asha searches with TPE")
    parser.add_argument("--data", type=Path, default=HERE / "sample.conll", help="a CoNLL file")
    parser.add_argument("--eval-data", type=Path, help="another, to score on; without it, a fifth of --data")
    parser.add_argument("--model", default="distilbert/distilbert-base-uncased", help="a name on the Hub, or a folder")
    parser.add_argument("--samples", type=int, default=8, help="configurations to try; for pbt, the population")
    parser.add_argument("--epochs", type=int, default=4, help="the length of a full training")
    parser.add_argument("--workers", type=int, default=1, help="trials at a time")
    parser.add_argument("--export", type=Path, default="best-model", help="the folder for the best model")
    options = parser.parse_args()
    try:
        results = make_sweep(options).run(workers=options.workers)
        if results.best is None:
            return 1
        folder = results.export(options.export)
    except (conll.ConllError, besom.BesomError) as error:
        print(error, file=sys.stderr)
        return 2
    print(f"The best model, with an F1 of {results.best.score:.3f}, is in {folder}")
    return int(any(trial.state == "failed" for trial in results.trials))


if __name__ == "__main__":
    sys.exit(main())
