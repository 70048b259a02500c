"""Sending a Python function, which may be a closure or a notebook's, to another process."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Callable
from importlib import import_module
from importlib.machinery import PathFinder
from types import ModuleType
from typing import Any

from besom.common.errors import InputError


def import_paths() -> list[str]:
    """Return this process's sys.path, in a form that holds in any working directory."""
    return [os.path.abspath(path) for path in sys.path if isinstance(path, str)]


def _unimportable_module(function: Callable[..., Any] | None) -> ModuleType | None:
    """The function's module, if it was loaded from a file that its name would not lead another process to."""
    while hasattr(function, "func"):
        function = function.func  # type: ignore[union-attr]
    name = getattr(function, "__module__", None) or "__main__"
    module = sys.modules.get(name)
    if name == "__main__" or not getattr(module, "__file__", None):
        return None
    search: Any = None
    for part in name.split("."):
        spec = PathFinder.find_spec(part, search)
        if spec is None:
            return module
        search = spec.submodule_search_locations or []
    return None if spec and spec.origin == getattr(module, "__file__", None) else module


def dumps(value: Any, function: Callable[..., Any] | None) -> bytes:
    """Pickle a value. The module of `function` goes with it, if another process could not import that.

    Raises:
        InputError: It holds something that cannot be pickled.
    """
    import cloudpickle

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, obj: Any) -> Any:
            # cloudpickle refuses a module of another class, such as torch.backends.cudnn.
            if type(obj) is not ModuleType and isinstance(obj, ModuleType) and sys.modules.get(obj.__name__) is obj:
                return import_module, (obj.__name__,)
            return super().reducer_override(obj)

    module = _unimportable_module(function)
    by_value = module is not None and module.__name__ not in cloudpickle.list_registry_pickle_by_value()
    if by_value:
        cloudpickle.register_pickle_by_value(module)
    try:
        file = io.BytesIO()
        Pickler(file).dump(value)
        return file.getvalue()
    except Exception as error:
        raise InputError(
            f"it uses something that cannot be sent to a trial's process ({error}); create that inside the function",
            "function",
        ) from None
    finally:
        if by_value:
            cloudpickle.unregister_pickle_by_value(module)
