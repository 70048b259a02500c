"""Installs the wandb hook. Python imports this module as it starts, because its folder is on PYTHONPATH."""

import importlib
import os
import sys


def _start() -> None:
    hook = importlib.import_module("_besom_wandb")
    hook.install(hook.Relay())
    # The environment may have a sitecustomize of its own, which this one hides.
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [path for path in sys.path if os.path.abspath(path) != here]
    own = sys.modules.pop(__name__)
    try:
        importlib.import_module(__name__)
    except ImportError as error:
        sys.modules[__name__] = own
        if error.name != __name__:
            raise


if __name__ == "sitecustomize":
    _start()
