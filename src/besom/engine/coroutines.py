"""Planning that stops for slow work, such as fitting a model, so that its driver can choose the thread."""

from __future__ import annotations

from collections.abc import Callable, Generator
from typing import Any, TypeVar

T = TypeVar("T")
#: A generator that yields slow work, and is sent its result.
Coroutine = Generator[Callable[[], Any], Any, T]


def run_coroutine(coroutine: Coroutine[T]) -> T:
    """Run a coroutine to its end, doing its slow work in this thread, and return its result."""
    result = None
    try:
        while True:
            work = coroutine.send(result)
            result = work()
    except StopIteration as stop:
        return stop.value  # type: ignore[no-any-return]


def on_one_thread(work: Callable[..., T], *arguments: Any) -> Callable[[], T]:
    """Return slow work for a coroutine to yield, which leaves the other cores to the trials."""
    from besom.search.threads import one_blas_thread

    def limited() -> T:
        with one_blas_thread():
            return work(*arguments)

    return limited
