"""For comparing two states of a sweep in full."""

import msgspec

from besom.state.curves import Curve
from besom.state.paging import fields_of
from besom.state.sweep_state import SweepState
from besom.state.trials import Configuration, Trial
from besom.store.journal import read_events


def plain(value, is_reference=False):
    """All that a state holds, as values that compare by content and by type."""
    if isinstance(value, Curve):
        return value.attempt, value.steps.tobytes(), value.values.tobytes(), value.seconds.tobytes()
    if isinstance(value, SweepState):
        owned = ("configurations", "trials")
        return {name: plain(each, name not in owned) for name, each in vars(value).items()}
    if isinstance(value, Configuration | Trial) and is_reference:
        return type(value), value.number
    if isinstance(value, Configuration | Trial):
        value = fields_of(value)
    if isinstance(value, msgspec.Struct):
        return {name: plain(each, True) for name, each in msgspec.structs.asdict(value).items()}
    if isinstance(value, dict):
        return [(key, plain(each, is_reference)) for key, each in value.items()]
    if isinstance(value, list | tuple):
        return [plain(each, is_reference) for each in value]
    return repr(value)


def from_the_journal_alone(folder):
    state = SweepState()
    for event in read_events(folder.journal):
        state.apply(event)
    return state
