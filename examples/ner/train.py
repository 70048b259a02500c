"""One trial: fine-tune an encoder to tag named entities."""

import random
from functools import partial
from typing import Any

import conll
from transformers import (
    AutoConfig,
    AutoModelForTokenClassification,
    AutoTokenizer,
    DataCollatorForTokenClassification,
    Trainer,
)

from besom.integrations.transformers import route, train

UNSCORED = -100  # the label that the loss ignores
# What BERT and its kin, DistilBERT and ModernBERT call the two dropouts.
DROPOUTS = {
    "hidden_dropout": ("hidden_dropout_prob", "dropout", "mlp_dropout"),
    "attention_dropout": ("attention_probs_dropout_prob",),
}


def tune(params: dict[str, Any]) -> None:
    train(build_trainer(**params), evals_per_epoch=4)


def build_trainer(model: str, data: str, eval_data: str | None = None, **params: Any) -> Trainer:
    training, held_out = split(data, eval_data)
    labels = sorted({tag for sentence in training + held_out for tag in sentence.tags})
    config = AutoConfig.from_pretrained(model)
    config.id2label, config.label2id = dict(enumerate(labels)), {label: index for index, label in enumerate(labels)}
    names = {ours: theirs for ours, known in DROPOUTS.items() for theirs in known[::-1] if hasattr(config, theirs)}
    params = {names.get(name, name): value for name, value in params.items()}
    args, config = route(params, config, per_device_eval_batch_size=64, disable_tqdm=True, report_to="none")

    tokenizer = AutoTokenizer.from_pretrained(model, add_prefix_space=True)  # RoBERTa's needs that for split words
    return Trainer(
        # A model that already tags other kinds of entities gets a new head.
        AutoModelForTokenClassification.from_pretrained(model, config=config, ignore_mismatched_sizes=True),
        args,
        data_collator=DataCollatorForTokenClassification(tokenizer),
        train_dataset=encode(training, tokenizer, config),
        eval_dataset=encode(held_out, tokenizer, config),
        processing_class=tokenizer,
        compute_metrics=partial(score, labels),
    )


def split(data: str, eval_data: str | None) -> tuple[list[conll.Sentence], list[conll.Sentence]]:
    """Without a file to evaluate on, every trial holds out the same fifth."""
    sentences = conll.read(data)
    if eval_data:
        return sentences, conll.read(eval_data)
    random.Random(0).shuffle(sentences)
    cut = max(len(sentences) // 5, 1)
    return sentences[cut:], sentences[:cut]


def encode(sentences: list[conll.Sentence], tokenizer: Any, config: Any) -> list[dict[str, list[int]]]:
    """The first piece of each word carries its tag. A sentence too long for the model becomes several examples."""
    encoded = tokenizer(
        [sentence.words for sentence in sentences],
        is_split_into_words=True,
        truncation=True,
        max_length=min(tokenizer.model_max_length, config.max_position_embeddings),
        return_overflowing_tokens=True,
    )
    examples, tagged = [], set()
    for row, number in enumerate(encoded["overflow_to_sample_mapping"]):
        labels = []
        for word in encoded.word_ids(row):
            is_first = word is not None and (number, word) not in tagged
            labels.append(config.label2id[sentences[number].tags[word]] if is_first else UNSCORED)
            tagged.add((number, word))
        examples.append({"input_ids": encoded["input_ids"][row], "labels": labels})
    return examples


def score(labels: list[str], prediction: Any) -> dict[str, float]:
    truth, guesses = [], []
    for wanted, found in zip(prediction.label_ids, prediction.predictions.argmax(-1), strict=True):
        truth.append([labels[index] for index in wanted[wanted != UNSCORED]])
        guesses.append([labels[index] for index in found[wanted != UNSCORED]])
    return {"f1": conll.f1(truth, guesses)}
