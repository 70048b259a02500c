"""A sweep's state as bytes, and back."""

from __future__ import annotations

import sys
from collections import Counter
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import astuple

from besom.common.version import __version__
from besom.state import events
from besom.state.sweep_state import SweepState
from besom.state.trials import Configuration, Trial
from besom.store.records import FIELD_NAMES, Records, StoredConfiguration, StoredTrial
from besom.store.snapshot.curves import ChunkReader, ChunkWriter

_VERSION = 4  # raise it when the same journal comes to give another state, so that stored snapshots are passed over
#: A snapshot is read only by code that gives the same.
RELEASE = " ".join((__version__, str(_VERSION), sys.byteorder, *FIELD_NAMES))


class _StoredState(Struct, array_like=True):
    """The attributes of a `SweepState`. Its codes, and its configurations, are referred to by their index."""

    definition: events.Definition
    definition_text: str
    changes: int
    changed_at: float
    targets: dict[str, str]
    counts: dict[str, int]
    halted: list[str]
    memos: dict[int, Any]
    latest_memo: dict[str, int]
    began: float
    additions: list[int]
    requests: dict[str, events.Event]
    imported: dict[str, events.Imported]
    code: int | None
    codes: list[events.CodeSeen]
    configurations: list[StoredConfiguration]
    trials: list[StoredTrial]


def encode_state(state: SweepState, chunks: ChunkWriter) -> bytes:
    """Return a state as bytes, and have its long curves written.

    Raises:
        OverflowError: It holds an integer beyond 64 bits.
        UnicodeError: It holds text that is not Unicode, such as an undecodable file name.
    """
    records = Records(state, codes=[])
    configurations = list(map(records.store_configuration, state.configurations))
    trials = [records.store_trial(trial, chunks.record_of) for trial in state.trials.values()]
    whole = _StoredState(
        definition=state.definition,
        definition_text=state._definition_text,
        changes=state.changes,
        changed_at=state.changed_at,
        targets=state.targets,
        counts=dict(state.counts),
        halted=state.halted,
        memos=state.memos,
        latest_memo=state._latest_memo,
        began=state.began,
        additions=[configuration.number for configuration in state.additions],
        requests=state.requests,
        imported=state.imported,
        code=records.index_of(state.code),
        codes=records.codes,
        configurations=configurations,
        trials=trials,
    )
    return msgspec.msgpack.encode(whole)


def decode_state(content: bytes, chunks: ChunkReader) -> SweepState:
    """Return the state that `encode_state` was given.

    Raises:
        ValueError: The content is no state, or one that replay would refuse.
        LookupError: It refers to something that it lacks.
    """
    whole = msgspec.msgpack.decode(content, type=_StoredState)
    state = SweepState()
    configurations = state.configurations
    records = Records(state, whole.codes)
    stored: Any
    for stored in whole.configurations:
        stored.trials = []  # they join it below
        configurations.append(Configuration(*astuple(records.load_configuration(stored))))
    for stored in whole.trials:
        if not stored.id.isalnum():  # it becomes part of paths
            raise ValueError("a trial's id is not valid")
        trial = Trial(*astuple(records.load_trial(stored, chunks.curve)))
        trial.configuration.trials.append(trial)
        state.trials[stored.id] = trial
    if whole.code is not None:
        state.apply(whole.codes[whole.code])
    state.definition = whole.definition
    state._definition_text = whole.definition_text
    state.changes = whole.changes
    state.changed_at = whole.changed_at
    state.targets = whole.targets
    state.counts = Counter(whole.counts)
    state.halted = whole.halted
    state.memos = whole.memos
    state._latest_memo = whole.latest_memo
    state.began = whole.began
    state.additions = [configurations[number] for number in whole.additions]
    state.requests = whole.requests
    state.imported = whole.imported
    return state
