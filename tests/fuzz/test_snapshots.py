"""A damaged snapshot changes no answer. One that was forged together with its journal is read or refused."""

from hashlib import sha256
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import msgpack

from besom.store import writing
from besom.store.folder import SweepFolder
from besom.store.reading import replay_from_snapshot
from fuzz.caps import examples
from fuzz.mutations import changed_bytes, changed_trees
from fuzz.test_folders import WORDS, assert_read_or_refused, journal_line, read
from support import STEPPER, Project

STATE = "snapshot/state"
CURVES = "snapshot/000001.curves"
READINGS = ["results --format json", "results --curves", "best --json"]


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    """A finished sweep whose last event vouches for its snapshot. A stored one would be of an earlier release."""
    project = Project(tmp_path_factory.mktemp("sound"))
    project.code(STEPPER)
    project.sweep("minimize = 'loss'\nscore = 'best'\nparams.x = [1, 2]\nreps = 2")
    with patch.multiple(writing, SNAPSHOT_EVENTS=30, SNAPSHOT_EVENTS_PER_TRIAL=0, _NEGLIGIBLE_EVENTS=0):
        project.run()
        with writing.FolderWriter(SweepFolder(project.folder)) as writer:
            writer._write_snapshot()
    return project.folder


@pytest.fixture(scope="module")
def answers(capped, sound):
    return capped(read, {STATE: b""}, READINGS, sound)


def packed(tree):
    """MessagePack has no integer beyond 64 bits."""
    try:
        return msgpack.encode(tree)
    except OverflowError:
        return b""


def layers(folder):
    """Return a snapshot's file, its content and its state, each of which holds the next as bytes."""
    file = msgpack.decode((folder / STATE).read_bytes())
    content = msgpack.decode(file["content"])
    return file, content, msgpack.decode(content["state"])


def with_state(folder, state, is_vouched):
    """Return the files of a snapshot of this state, perhaps with a journal that has its hash."""
    file, content, _ = layers(folder)
    file["content"] = packed(content | {"state": packed(state)})
    files = {STATE: packed(file)}
    if is_vouched:
        segment = f"journal/{file['segment']}"
        number = int((folder / segment).read_bytes().split()[1])
        files[segment] = journal_line(number, {"type": "snapshot", "sha256": sha256(file["content"]).hexdigest()})
    return files


def test_the_sound_snapshot_is_believed_and_so_is_a_forgery_with_its_journal(capped, sound, answers):
    _, count, in_snapshot = replay_from_snapshot(SweepFolder(sound))
    assert in_snapshot == count - 1
    assert capped(read, {}, READINGS, sound) == answers
    renamed = msgpack.decode(packed(layers(sound)[2]).replace(b"\xa5sweep", b"\xa5other"))
    assert capped(read, with_state(sound, renamed, is_vouched=False), READINGS, sound) == answers
    assert capped(read, with_state(sound, renamed, is_vouched=True), READINGS, sound) != answers


@examples(20)
@given(st.data())
def test_a_damaged_snapshot_changes_no_answer(capped, sound, answers, data):
    file, _, state = layers(sound)
    damage = st.one_of(
        *(st.fixed_dictionaries({name: changed_bytes((sound / name).read_bytes())}) for name in (STATE, CURVES)),
        st.fixed_dictionaries({STATE: changed_trees(file, [*file, "000001.events"]).map(packed)}),
        changed_trees(state, WORDS).map(lambda changed: with_state(sound, changed, is_vouched=False)),
    )
    assert capped(read, data.draw(damage), READINGS, sound) == answers


@examples(30)
@given(st.data())
def test_a_senseless_snapshot_that_the_journal_vouches_for(capped, sound, data):
    state = data.draw(changed_trees(layers(sound)[2], WORDS))
    assert_read_or_refused(capped(read, with_state(sound, state, is_vouched=True), [*READINGS, "status"], sound))
