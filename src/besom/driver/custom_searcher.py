"""Finding the searcher class that a sweep names."""

from __future__ import annotations

import inspect

from besom.common.errors import InputError, Problems
from besom.runner.loading import find, one_line
from besom.spec.sweep import Spec
from besom.spec.targets import resolve_reference


def load_custom_searcher(spec: Spec, problems: Problems) -> None:
    """Set `spec.custom_searcher` if the sweep names a class of the user's, or add to `problems` why it cannot be."""
    if not spec.search.is_custom:
        return
    with problems.at("search.method"):
        found = spec.source.objects.get(spec.search.method)
        if found is None:
            reference, _ = resolve_reference(spec.search.method, spec.source.root, "search.method")
            try:
                found = find(reference)
            except InputError:
                raise
            except Exception as error:
                raise InputError(f"it cannot be imported: {one_line(error)}; correct that and run again") from None
        if not callable(found) or (isinstance(found, type) and not hasattr(found, "propose")):
            raise InputError("a searcher is a class with a method propose(history, rng); pass the class itself")
        try:
            inspect.signature(found).bind(None, **spec.search.options)
        except TypeError as error:
            raise InputError(
                f"it is built as Searcher(cube, **options), but {error}; match search.options to it"
            ) from None
        spec.custom_searcher = found
