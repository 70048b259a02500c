"""Trials and configurations in the form in which they are stored. References between objects become numbers or ids."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import msgspec
from msgspec.structs import astuple

from besom.state.curves import Curve
from besom.state.events import CodeSeen
from besom.state.paging import fields_of, struct_class
from besom.state.sweep_state import SweepState
from besom.state.trials import Configuration, Trial
from besom.store.snapshot.curves import LongCurve, ShortCurve

_Configuration: Any = struct_class(Configuration)
_Trial: Any = struct_class(Trial)
FIELD_NAMES = (*_Configuration.__struct_fields__, *_Trial.__struct_fields__)


def _stored_form(kind: Any, **references: Any) -> Any:
    """Return a struct with the fields of `kind`, so that a new one is stored too, and other types for `references`."""
    fields = [(field.name, references.get(field.name, field.type)) for field in msgspec.structs.fields(kind)]
    return msgspec.defstruct(f"Stored{kind.__name__}", fields, array_like=True, gc=False)


StoredConfiguration = _stored_form(_Configuration, parent=int | None, confirms=int | None, trials=list[str])
StoredTrial = _stored_form(
    _Trial, configuration=int, code=int | None, made_by=tuple[int, ...], curves=dict[str, ShortCurve | LongCurve]
)


class Records:
    """Converts the trials and configurations of one state to their stored form, and back to structs.

    Args:
        state: In which references are looked up.
        codes: The versions of the user's code, which stored trials refer to by index. Storing a trial may add one.
    """

    def __init__(self, state: SweepState, codes: list[CodeSeen]) -> None:
        self.codes = codes
        self._state = state
        self._indices: dict[int, int] = {}  # by identity: the trials of a run share one object
        self._made_by: dict[tuple[int, ...], tuple[CodeSeen, ...]] = {}

    def index_of(self, code: CodeSeen | None) -> int | None:
        """Return the place of a code in `codes`, to which it is added if need be."""
        if code is not None and id(code) not in self._indices:
            self._indices[id(code)] = len(self.codes)
            self.codes.append(code)
        return self._indices.get(id(code))

    def store_configuration(self, configuration: Configuration) -> Any:
        """Return a configuration's stored form."""
        stored = StoredConfiguration(*astuple(fields_of(configuration)))
        stored.parent = stored.parent and stored.parent.number
        stored.confirms = stored.confirms and stored.confirms.number
        stored.trials = [trial.id for trial in stored.trials]
        return stored

    def store_trial(self, trial: Trial, store_curve: Callable[[str, Curve], ShortCurve | LongCurve]) -> Any:
        """Return a trial's stored form. `store_curve` takes a metric's name and its curve."""
        stored = StoredTrial(*astuple(fields_of(trial)))
        stored.configuration = stored.configuration.number
        stored.code = self.index_of(stored.code)
        stored.made_by = tuple(map(self.index_of, stored.made_by))
        stored.curves = {metric: store_curve(metric, curve) for metric, curve in stored.curves.items()}
        return stored

    def load_configuration(self, stored: Any) -> Any:
        """Return the fields of a stored configuration, whose trials and parent the state has."""
        configurations = self._state.configurations
        fields = _Configuration(*astuple(stored))
        fields.parent = None if stored.parent is None else configurations[stored.parent]
        fields.confirms = None if stored.confirms is None else configurations[stored.confirms]
        fields.trials = [self._state.trials[id] for id in stored.trials]
        return fields

    def load_trial(self, stored: Any, load_curve: Callable[[str, str, Any], Curve]) -> Any:
        """Return the fields of a stored trial. `load_curve` takes its id, a metric's name and the curve's record."""
        if stored.made_by not in self._made_by:
            self._made_by[stored.made_by] = tuple(self.codes[index] for index in stored.made_by)
        fields = _Trial(*astuple(stored))
        fields.configuration = self._state.configurations[stored.configuration]
        fields.code = None if stored.code is None else self.codes[stored.code]
        fields.made_by = self._made_by[stored.made_by]
        fields.curves = {metric: load_curve(stored.id, metric, record) for metric, record in stored.curves.items()}
        return fields
