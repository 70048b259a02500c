"""Reading the pickles of release 0.1.0, whose queued Slurm jobs name modules and classes that have moved since."""

from __future__ import annotations

import pickle
from typing import Any

_MODULES = {
    "besom.binding.plain": "besom.binding.encoder",
    "besom.binding.wandb": "besom.wandb_compat.arguments",
    "besom.model.attempts": "besom.state.attempts",
    "besom.model.events": "besom.state.events",
    "besom.space.rounding": "besom.wandb_compat.rounding",
    "besom.spec.clusters": "besom.executors.slurm.options",
    "besom.spec.wandb.stopping": "besom.wandb_compat.stopping",
    "besom.spec.wandb.sweep": "besom.wandb_compat.sweep",
}
#: By the module and the name that a pickle holds.
_NAMES = {
    ("besom.api.on_slurm", "SlurmRun"): ("types", "SimpleNamespace"),  # only its attributes are read
    ("besom.binding.plain", "Sealed"): ("besom.binding.encoder", "LiteralList"),
    ("besom.common.trees", "Whole"): ("besom.common.trees", "LiteralTable"),
    ("besom.space.distributions", "Law"): ("besom.space.distributions", "Transform"),
    ("besom.spec.settings", "Budget"): ("besom.spec.tables", "Budget"),
    ("besom.spec.settings", "Checkpoints"): ("besom.spec.tables", "Checkpoints"),
    ("besom.spec.settings", "Confirm"): ("besom.spec.tables", "Confirm"),
    ("besom.spec.settings", "Resources"): ("besom.spec.tables", "Resources"),
    ("besom.spec.targets", "Program"): ("besom.spec.program", "Program"),
}


class Unpickler(pickle.Unpickler):
    """Finds each class under its present name. Objects keep their attributes, so those must not be renamed."""

    def find_class(self, module: str, name: str) -> Any:
        """Return what a pickle means by a module and a name."""
        if (module, name) in _NAMES:
            return super().find_class(*_NAMES[module, name])
        return super().find_class(_MODULES.get(module, module), name)
