"""Moving the finished trials of a huge sweep out of the controller's memory, into a temporary file."""

from __future__ import annotations

import os
import tempfile
import weakref
from collections import deque
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import msgspec

from besom.state.paging import Page, page_out
from besom.state.sweep_state import SweepState
from besom.state.trials import UNFINISHED, Configuration
from besom.store.files import write_all
from besom.store.records import Records, StoredConfiguration, StoredTrial
from besom.store.snapshot.curves import MOST_INLINE, ShortCurve

_CACHED_PAGES = 1024  # code reads several fields of one trial, or of a batch of them, in a row
_BATCH = 256  # configurations for each write
_LENGTH_BITS = 32  # a page is its offset, and then its length

_decode_configuration = msgspec.msgpack.Decoder(StoredConfiguration).decode
_decode_trial = msgspec.msgpack.Decoder(StoredTrial).decode


class Pager:
    """Pages out the configurations that have finished and whose curves are short, with their trials.

    The file has no name, lies on the local disk, and lasts as long as any page of it. If it cannot be written, all
    stays in memory.

    Args:
        state: The sweep.
        kept: How many of the newest configurations stay in memory.
    """

    def __init__(self, state: SweepState, kept: int) -> None:
        self.state = state
        self._kept = kept
        self._records = Records(state, codes=[])
        self._seen = 0  # the configurations before this one have been considered
        self._unfinished: deque[Configuration] = deque()  # those of them that had not finished, to be tried again
        self._file: Any = None
        self._size = 0
        self._has_failed = False
        self._configuration_page = _page_class(self._read_configuration)
        self._trial_page = _page_class(self._read_trial)

    def trim(self) -> None:
        """Page out what has become old enough. Call it only between two events."""
        configurations = self.state.configurations
        while len(configurations) - self._seen > self._kept and not self._has_failed:
            batch = configurations[self._seen : self._seen + min(_BATCH, self._kept)]
            self._seen += len(batch)
            batch += [self._unfinished.popleft() for _ in range(min(len(batch), len(self._unfinished)))]
            finished = []
            for configuration in batch:
                trials = configuration.trials
                if not trials or any(trial.status in UNFINISHED for trial in trials):
                    self._unfinished.append(configuration)
                elif all(curve.length <= MOST_INLINE for trial in trials for curve in trial.curves.values()):
                    finished.append(configuration)
            try:
                self._page_out(finished)
            except OSError:
                self._has_failed = True

    def _page_out(self, configurations: list[Configuration]) -> None:
        records = self._records
        content = bytearray()
        pages = []

        def add(proxy: Any, page_class: type[Page], stored: Any) -> None:
            try:
                encoded = msgspec.msgpack.encode(stored)
            except (OverflowError, UnicodeError, TypeError):  # such as an integer beyond 64 bits
                return
            pages.append((proxy, page_class((self._size + len(content)) << _LENGTH_BITS | len(encoded))))
            content.extend(encoded)

        for configuration in configurations:
            add(configuration, self._configuration_page, records.store_configuration(configuration))
            for trial in configuration.trials:
                add(trial, self._trial_page, records.store_trial(trial, lambda _, curve: ShortCurve.of(curve)))
        if self._file is None:
            self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 - it is closed with the pager
            weakref.finalize(self, self._file.close)
        write_all(self._file.fileno(), bytes(content))
        self._size += len(content)
        for proxy, page in pages:
            page_out(proxy, page)

    def _read(self, page: Page) -> bytes:
        offset, length = divmod(page, 1 << _LENGTH_BITS)
        return os.pread(self._file.fileno(), length, offset)

    def _read_configuration(self, page: Page) -> Any:
        return self._records.load_configuration(_decode_configuration(self._read(page)))

    def _read_trial(self, page: Page) -> Any:
        return self._records.load_trial(_decode_trial(self._read(page)), lambda trial, metric, record: record.curve())


def _page_class(read_page: Callable[[Page], Any]) -> type[Page]:
    """Return a class of pages that know their file, so that each page can be a bare number."""
    cached = lru_cache(_CACHED_PAGES)(read_page)

    class FilePage(Page):
        __slots__ = ()
        read = staticmethod(read_page)

        def __getattribute__(self, name: str) -> Any:
            return getattr(cached(self), name)

    return FilePage
