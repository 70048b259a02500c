"""Answering the requests in a running sweep's inbox: to add a configuration, to cancel trials, to update the sweep."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from besom.common.errors import InputError
from besom.engine.planner import Planner
from besom.engine.replies import describe_added, describe_cancelled, repeat_reply
from besom.engine.steering import add_configuration, cancel_trials
from besom.executors.protocol import Executor
from besom.spec.sweep import Spec
from besom.state.requests import AddRequest, CancelRequest, Reply, Request, UpdateRequest
from besom.store.writing import FolderWriter


class Update(NamedTuple):
    """An update that has been checked, and for which the executor has been made ready.

    Attributes:
        spec: The sweep from now on.
        notes: What its sender should be told.
    """

    spec: Spec
    notes: list[str]


#: Takes the id of a request and the request. If it refuses with an InputError, it has changed nothing.
Updater = Callable[[str, UpdateRequest], Update]


@dataclass
class RequestHandler:
    """Applies each request once, and replies to its sender, on behalf of a controller.

    Attributes:
        writer: The sweep's folder, with its inbox.
        executor: Where the attempts run.
        planner: Returns the run's planner, which an update replaces.
        wants_work: Returns whether the run still starts trials.
        update: Applies an update, and returns what its sender should be told.
        commit: Writes the new events durably, and carries out what they decide.
        note: Shows a message to the user.
    """

    writer: FolderWriter
    executor: Executor
    planner: Callable[[], Planner]
    wants_work: Callable[[], bool]
    update: Callable[[str, UpdateRequest], list[str]]
    commit: Callable[[], None]
    note: Callable[[str], None]

    def answer(self, ids: list[str]) -> None:
        """Apply each request unless the journal has it already, and reply once that is on disk."""
        inbox = self.writer.inbox
        state = self.writer.state
        for id in ids:
            try:
                if id in state.requests:
                    reply = repeat_reply(state, id)
                elif request := inbox.read(id):
                    reply = self._apply(id, request)
                else:  # its sender has given up
                    continue
            except InputError as error:
                reply = Reply(refusal=str(error))
            self.commit()
            inbox.answer(id, reply)
            for line in [f"warning: a request was refused: {reply.refusal}"] if reply.refusal else reply.lines:
                self.note(line)

    def _apply(self, id: str, request: Request) -> Reply:
        match request:
            case AddRequest():
                return self._add(id, request)
            case CancelRequest():
                return describe_cancelled(cancel_trials(self.planner(), request.trials, id))
            case UpdateRequest():
                return Reply(lines=["The sweep has been updated", *self.update(id, request)])

    def _add(self, id: str, request: AddRequest) -> Reply:
        state = self.writer.state
        known = len(state.configurations)
        configuration = add_configuration(self.planner(), request.values, request.like, id)
        is_queued = any(trial.status == "queued" for trial in configuration.reps)
        return describe_added(
            state,
            configuration,
            is_new=configuration.number >= known,
            run_goes_on=self.wants_work(),
            goes_first=is_queued and self.executor.clear_queue(),
        )
