"""Calling a sweep's function with no sweep around it: `python -m besom.runner.alone FUNCTION [IMPORT_PATH ...]`.

`besom rerun --print` writes such commands, and users keep them, so the module's name and arguments must stay.
"""

from __future__ import annotations

import json
import os
import sys

from besom.runner.channel import Target
from besom.runner.context import PARAMS_VARIABLE
from besom.runner.loading import load_function


def main(reference: str, *paths: str) -> None:
    """Call the function with the parameters in the environment, and print what it returns."""
    sys.argv = [reference.rpartition(":")[0]]  # a module that parses arguments finds none, as in a sweep
    function = load_function(Target(reference=reference, paths=list(paths)))
    result = function(json.loads(os.environ[PARAMS_VARIABLE]))
    if result is not None:
        print(result)


if __name__ == "__main__":
    main(*sys.argv[1:])
