"""A hash of what a trial depends on beside its parameters, so that another Trainer never gets this one's results."""

from __future__ import annotations

import dataclasses
from pathlib import Path
from typing import Any

import torch
from transformers import Trainer, set_seed
from transformers.trainer_utils import has_length

from besom.engine.sources.fingerprint import hash_value

_NOT_OF_THE_EXPERIMENT = ("output_dir", "logging_dir", "run_name", "hub_token", "report_to", "disable_tqdm")
_FUNCTIONS = (
    *("model_init", "compute_metrics", "compute_loss_func", "preprocess_logits_for_metrics"),
    "optimizer_cls_and_kwargs",
)
_MOST_EXAMPLES = 2000  # of a data set, since reading one may mean decoding an image


def trainer_digest(trainer: Trainer, *functions: Any) -> str:
    """Return the hash of a Trainer's arguments, code and data, and of the search's own functions."""
    arguments = {
        field.name: getattr(trainer.args, field.name)
        for field in dataclasses.fields(trainer.args)
        if field.init and field.name not in _NOT_OF_THE_EXPERIMENT
    }
    evaluation = trainer.eval_dataset
    datasets = [trainer.train_dataset, *(evaluation.values() if isinstance(evaluation, dict) else [evaluation])]
    parts = [
        arguments,
        type(trainer),
        *functions,
        *(getattr(trainer, name, None) for name in _FUNCTIONS),
        _settings_of(trainer.data_collator),
        getattr(trainer.processing_class, "name_or_path", None),
        [_callback_settings(callback) for callback in trainer.callback_handler.callbacks],
        *(_dataset_digest(dataset, trainer.args.seed) for dataset in datasets),
    ]
    return _hash(list(map(_hash, parts)))  # one by one, since each hash reads only so many values


def _hash(value: Any) -> str:
    return hash_value(value, Path.cwd())


def _settings_of(collator: Any) -> Any:
    """A library's collator holds a tokenizer, whose state changes with use."""
    if not dataclasses.is_dataclass(collator):
        return collator
    return [type(collator), {name: value for name, value in vars(collator).items() if name != "tokenizer"}]


def _callback_settings(callback: Any) -> Any:
    """Return a callback's class, and the arguments that it says it was built with. Its other state changes with use."""
    state = callback.state() if hasattr(callback, "state") and callable(callback.state) else {}
    return [type(callback), state.get("args")]


def _dataset_digest(dataset: Any, seed: int) -> str:
    if isinstance(dataset, torch.utils.data.IterableDataset) or not has_length(dataset):
        return _hash(dataset)
    count = len(dataset)
    taken = min(count, _MOST_EXAMPLES)
    set_seed(seed)  # as the Trainer does; an example may be augmented at random
    examples = (dataset[index * count // taken] for index in range(taken))
    hashes = "".join(_hash(dict(each) if hasattr(each, "keys") else each) for each in examples)
    return _hash([count, getattr(dataset, "_fingerprint", None), hashes])
