"""Each parameter of a trial, to the training arguments or the model's config."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Mapping
from typing import Any

from transformers import PretrainedConfig, TrainingArguments, set_seed

from besom.common.errors import InputError, Problems, brief, nearest
from besom.common.trees import flatten, is_number, nest
from besom.integrations.transformers import _releases
from besom.runner.context import trial

_RATIO = "warmup_ratio"


def route(
    params: Mapping[str, Any],
    config: PretrainedConfig | None = None,
    arguments_class: type[TrainingArguments] = TrainingArguments,
    /,
    **defaults: Any,
) -> tuple[TrainingArguments, PretrainedConfig | None]:
    """Set each parameter on the training arguments or on the model's config, whichever has its name.

    It also seeds the random generators, so that a model built afterwards starts from the trial's seed.

    Args:
        params: The trial's parameters. A dotted path leads into a sub-config or a dictionary.
        config: The model's config, which is not changed.
        arguments_class: `TrainingArguments`, or a subclass such as `Seq2SeqTrainingArguments`.
        **defaults: Training arguments, which the parameters override.

    Returns:
        The training arguments, and a copy of the config or None if none was given.

    Raises:
        InputError: A parameter or a default has a name that fits neither.
        TypeError: `params` is not a mapping.

    Example:
        ```python
        arguments, config = route(params, AutoConfig.from_pretrained(name), num_train_epochs=3)
        model = AutoModelForSequenceClassification.from_pretrained(name, config=config)
        ```
    """
    if not isinstance(params, Mapping):
        raise TypeError(f"params must be a mapping, not {brief(params)}; for a dataclass, pass dataclasses.asdict(it)")
    fields = {field.name for field in dataclasses.fields(arguments_class) if field.init} | {_RATIO}
    config = copy.deepcopy(config)
    problems = Problems()
    chosen = {}
    for name in sorted(defaults.keys() - fields):
        problems.add(name, f"{arguments_class.__name__} has no such field{_hint(name, fields)}")
    for path, value in flatten(params).items():
        is_argument = path.partition(".")[0] in fields
        if is_argument:
            chosen[path] = value
        if not _set_on_config(config, path, value) and not is_argument:
            problems.add(path, _unknown_parameter_message(path, fields, arguments_class, config))
    problems.raise_any()

    current = trial()
    from_trial = {"output_dir": str(current.dir / "trainer"), "seed": current.seed} if current.id else {}
    given = with_ratio_as_steps(defaults) | from_trial | with_ratio_as_steps(chosen)
    arguments = arguments_class(**nest(_releases.with_own_warmup(given)))
    set_seed(arguments.seed)
    return arguments, config


def with_ratio_as_steps(arguments: dict[str, Any]) -> dict[str, Any]:
    """transformers 5 dropped warmup_ratio, and reads a warmup_steps below 1 as the ratio."""
    if _RATIO not in arguments:
        return arguments
    if "warmup_steps" in arguments:
        raise InputError("warmup_steps sets the warm-up too; remove one of them", _RATIO)
    ratio = arguments[_RATIO]
    if not is_number(ratio) or not 0 <= ratio < 1:
        raise InputError(f"it must be at least 0 and below 1, not {brief(ratio)}", _RATIO)
    return {"warmup_steps" if name == _RATIO else name: value for name, value in arguments.items()}


def _names(config: PretrainedConfig | None) -> set[str]:
    """Its settings, which `hasattr` would not tell from its methods."""
    if config is None:
        return set()
    return {name for name in (*vars(config), *config.attribute_map, "num_labels") if not name.startswith("_")}


def _set_on_config(config: PretrainedConfig | None, path: str, value: Any) -> bool:
    """False if it has no such setting. A dotted path leads into a sub-config or a dictionary."""
    name, dot, rest = path.partition(".")
    if name not in _names(config):
        return False
    inner = getattr(config, name)
    if not dot:
        setattr(config, name, value)
    elif isinstance(inner, PretrainedConfig):
        return _set_on_config(inner, rest, value)
    elif isinstance(inner, dict) and rest in inner:
        inner[rest] = value
    else:
        return False
    return True


def _paths(config: PretrainedConfig | None) -> set[str]:
    paths = set()
    for name in _names(config):
        inner = vars(config).get(name)
        paths |= {f"{name}.{path}" for path in _paths(inner)} if isinstance(inner, PretrainedConfig) else {name}
    return paths


def _unknown_parameter_message(
    path: str, fields: set[str], arguments_class: type, config: PretrainedConfig | None
) -> str:
    known = fields | _paths(config)
    owner = "a model's config (none was given)" if config is None else type(config).__name__
    hint = _hint(path, known)
    # Each family of models has its own names for these, and the nearest in spelling is often another dropout.
    dropouts = sorted(name for name in _paths(config) if "drop" in name)
    if "drop" in path and dropouts:
        hint = f"; this model's dropouts are {', '.join(dropouts)}"
    hint = hint or "; if your own code reads it, take it out of the parameters that you pass to route"
    return f"it is a setting of neither {arguments_class.__name__} nor {owner}{hint}"


def _hint(name: str, known: set[str]) -> str:
    usual = {"lr": "learning_rate", "batch_size": "per_device_train_batch_size", "epochs": "num_train_epochs"}
    match = usual.get(name) or nearest(name, sorted(known), cutoff=0.75)
    return f"; did you mean {match!r}?" if match else ""
