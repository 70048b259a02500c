"""Sparing the garbage collector work that cannot find anything."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_RARE_THRESHOLD = 50_000  # new objects between two collections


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


@contextmanager
def seldom_collected() -> Iterator[None]:
    """Look for garbage less often, while a long task builds objects of which nearly all live on."""
    thresholds = gc.get_threshold()
    if thresholds[0]:  # or the collector is off
        gc.set_threshold(max(thresholds[0], _RARE_THRESHOLD), *thresholds[1:])
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
