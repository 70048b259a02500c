"""Running attempts on a cluster's node: a template and one keeper, for the process that the cluster started there."""

from __future__ import annotations

import select
from collections.abc import Iterable, Mapping
from functools import partial

from besom.executors.fork_server import Template
from besom.runner.channel import Channel, Free, Look, Run, Target
from besom.state.attempts import Job


class Attendant:
    def __init__(self, target: Target, cwd: str, environment: Mapping[str, str]) -> None:
        self._start = partial(Template, target, cwd, environment)
        self._template = self._start()
        self._keeper: Channel | None = None

    def begin(self, job: Job) -> None:
        if self._keeper is None:
            if not self._template.is_alive():
                self._template.close()
                self._template = self._start()
            self._keeper = self._template.new_keeper()
        self._keeper.send(Run(job))

    def nudge(self) -> None:
        """Have the keeper read the attempt's orders now."""
        if keeper := self._keeper:
            keeper.send(Look())

    def wait(self, seconds: float, others: Iterable[int] = ()) -> Free | None:
        """Until the keeper stirs, or one of the other descriptors. A keeper that died is free, and may have run."""
        assert self._keeper
        if self._keeper.fileno() not in select.select([self._keeper.fileno(), *others], [], [], seconds)[0]:
            return None
        freed = next((message for message in self._keeper.drain() if isinstance(message, Free)), None)
        if not self._keeper.open:
            self._keeper.close()
            self._keeper = None
        return freed or (None if self._keeper else Free())

    @property
    def lost_keeper(self) -> bool:
        return self._keeper is None

    def last_words(self) -> str:
        return self._template.last_words()

    def close(self) -> None:
        if self._keeper:
            self._keeper.close()
        self._template.close()
