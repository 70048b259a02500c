"""A sweep's state as bytes, and back. References between its objects become numbers."""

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
from besom.store.snapshot.curves import ChunkReader, ChunkWriter, LongCurve, ShortCurve

_VERSION = 1  # raise it when the same journal comes to give another state, so that stored snapshots are passed over
#: A snapshot is read only by code that gives the same.
RELEASE = " ".join(
    (__version__, str(_VERSION), sys.byteorder, *Configuration.__struct_fields__, *Trial.__struct_fields__)
)


def _stored_form(kind: type[Struct], **references: Any) -> Any:
    """Return a struct with the fields of `kind`, so that a new one is stored too, and other types for `references`."""
    fields = [(field.name, references.get(field.name, field.type)) for field in msgspec.structs.fields(kind)]
    return msgspec.defstruct(f"Stored{kind.__name__}", fields, array_like=True, gc=False)


_StoredConfiguration = _stored_form(Configuration, parent=int | None, confirms=int | None, trials=None)
_StoredTrial = _stored_form(
    Trial, configuration=int, code=int | None, made_by=tuple[int, ...], curves=dict[str, ShortCurve | LongCurve]
)


class _StoredState(Struct, array_like=True):
    """The attributes of a `SweepState`. Its codes, and its configurations, are referred to by their index."""

    definition: events.Definition
    definition_text: str
    changes: int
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
    configurations: list[_StoredConfiguration]  # type: ignore[valid-type]
    trials: list[_StoredTrial]  # type: ignore[valid-type]


def encode_state(state: SweepState, chunks: ChunkWriter) -> bytes:
    """Return a state as bytes, and have its long curves written.

    Raises:
        OverflowError: It holds an integer beyond 64 bits.
        UnicodeError: It holds text that is not Unicode, such as an undecodable file name.
    """
    codes: list[events.CodeSeen] = []
    indices: dict[int, int] = {}  # by identity: the trials of a run share one object

    def index_of(code: events.CodeSeen | None) -> int | None:
        if code is not None and id(code) not in indices:
            indices[id(code)] = len(codes)
            codes.append(code)
        return indices.get(id(code))

    configurations = []
    for configuration in state.configurations:
        stored = _StoredConfiguration(*astuple(configuration))
        stored.parent = configuration.parent.number if configuration.parent else None
        stored.confirms = configuration.confirms.number if configuration.confirms else None
        stored.trials = None
        configurations.append(stored)
    trials = []
    for trial in state.trials.values():
        stored = _StoredTrial(*astuple(trial))
        stored.configuration = trial.configuration.number
        stored.code = index_of(trial.code)
        stored.made_by = tuple(map(index_of, trial.made_by))
        stored.curves = {metric: chunks.record_of(metric, curve) for metric, curve in trial.curves.items()}
        trials.append(stored)
    whole = _StoredState(
        definition=state.definition,
        definition_text=state._definition_text,
        changes=state.changes,
        targets=state.targets,
        counts=dict(state.counts),
        halted=state.halted,
        memos=state.memos,
        latest_memo=state._latest_memo,
        began=state.began,
        additions=[configuration.number for configuration in state.additions],
        requests=state.requests,
        imported=state.imported,
        code=index_of(state.code),
        codes=codes,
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
    stored: Any
    for stored in whole.configurations:
        configuration = Configuration(*astuple(stored))
        configuration.parent = None if stored.parent is None else configurations[stored.parent]
        configuration.confirms = None if stored.confirms is None else configurations[stored.confirms]
        configuration.trials = []
        configurations.append(configuration)
    made_by: dict[tuple[int, ...], tuple[events.CodeSeen, ...]] = {}
    for stored in whole.trials:
        if not stored.id.isalnum():  # it becomes part of paths
            raise ValueError("a trial's id is not valid")
        if stored.made_by not in made_by:
            made_by[stored.made_by] = tuple(whole.codes[index] for index in stored.made_by)
        trial = Trial(*astuple(stored))
        trial.configuration = configurations[stored.configuration]
        trial.code = None if stored.code is None else whole.codes[stored.code]
        trial.made_by = made_by[stored.made_by]
        trial.curves = {metric: chunks.curve(trial.id, metric, record) for metric, record in stored.curves.items()}
        trial.configuration.trials.append(trial)
        state.trials[trial.id] = trial
    if whole.code is not None:
        state.apply(whole.codes[whole.code])
    state.definition = whole.definition
    state._definition_text = whole.definition_text
    state.changes = whole.changes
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
