"""Reading the pickles of release 0.1.0, whose queued Slurm jobs name modules and classes that have moved since."""

from __future__ import annotations

import pickle
from typing import Any

_MODULES = {
    "besom.api.on_slurm": "besom.driver.on_slurm",
    "besom.binding.plain": "besom.binding.encoder",
    "besom.binding.wandb": "besom.wandb_compat.arguments",
    "besom.model.attempts": "besom.state.attempts",
    "besom.model.events": "besom.state.events",
    "besom.space.rounding": "besom.wandb_compat.rounding",
    "besom.spec.wandb.stopping": "besom.wandb_compat.stopping",
    "besom.spec.wandb.sweep": "besom.wandb_compat.sweep",
}
#: By the module and the name that a pickle holds.
_NAMES = {
    ("besom.binding.plain", "Sealed"): ("besom.binding.encoder", "LiteralList"),
    ("besom.common.trees", "Whole"): ("besom.common.trees", "LiteralTable"),
    ("besom.space.distributions", "Law"): ("besom.space.distributions", "Transform"),
}


class Unpickler(pickle.Unpickler):
    """Finds each class under its present name. Objects keep their attributes, so those must not be renamed."""

    def find_class(self, module: str, name: str) -> Any:
        module, name = _NAMES.get((module, name), (_MODULES.get(module, module), name))
        return super().find_class(module, name)
