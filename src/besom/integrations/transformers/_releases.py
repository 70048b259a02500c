"""What differs between the releases of transformers that besom supports."""

from __future__ import annotations

import math
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
import torch
import transformers

from besom.common.errors import InputError
from besom.common.releases import is_before


def _is_before(release: str) -> bool:
    return is_before(transformers.__version__, release)


def with_own_warmup(arguments: dict[str, Any]) -> dict[str, Any]:
    """Rename a ratio in `warmup_steps`, where transformers 5 takes it, for the releases that have `warmup_ratio`."""
    if _is_before("5") and 0 <= arguments.get("warmup_steps", 1) < 1:
        return {"warmup_ratio" if name == "warmup_steps" else name: value for name, value in arguments.items()}
    return arguments


def save_options() -> dict[str, Any]:
    """Return the keywords with which `save_pretrained` writes weights under the model's own names.

    By default transformers 5 goes back to the names that they were published under (BERT's LayerNorm.gamma). The
    Trainer resumes by the model's own names, and only warns of the weights that it then leaves untrained.
    """
    return {} if _is_before("5") else {"save_original_format": False}


def steps_per_epoch(batches: int, accumulation: int) -> int:
    """Return the optimiser's steps in an epoch of so many batches."""
    if _is_before("4.52") and batches % accumulation:
        raise InputError(
            f"{accumulation} does not divide an epoch's {batches} batches, and transformers {transformers.__version__} "
            "then miscounts epochs; choose a divisor, or run `pip install 'transformers>=4.52'`",
            "gradient_accumulation_steps",
        )
    return max(math.ceil(batches / accumulation), 1)


def loading_random_state() -> AbstractContextManager[Any]:
    """Let torch 2.6 and later load numpy's random state from a checkpoint, as newer Trainers do themselves."""
    if not _is_before("4.48") or is_before(torch.__version__, "2.6"):
        return nullcontext()
    reconstruct_array = np.empty(0).__reduce__()[0]
    allowed = [reconstruct_array, np.ndarray, np.dtype, type(np.dtype(np.uint32))]
    return torch.serialization.safe_globals(allowed)  # type: ignore[no-any-return]
