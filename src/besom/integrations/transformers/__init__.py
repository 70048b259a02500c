"""Sweeps of the Hugging Face Trainer. Needs the `transformers` extra."""

from besom.common.releases import require_release

# First, since the imports below would fail on an old release without saying why.
require_release("transformers")
require_release("accelerate")

from besom.integrations.transformers._routing import route  # noqa: E402
from besom.integrations.transformers._search import hyperparameter_search  # noqa: E402
from besom.integrations.transformers._training import train  # noqa: E402

__all__ = ["hyperparameter_search", "route", "train"]
