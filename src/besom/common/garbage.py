"""Sparing the garbage collector work that cannot find anything."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def uncollected() -> Iterator[None]:
    """Pause the garbage collector while building many objects that all live on. It would double the time."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if not gc.get_freeze_count():  # or someone else's objects would be thawed
            gc.freeze()
            gc.unfreeze()  # which moves all to the oldest generation without looking at them
        if collecting:
            gc.enable()
