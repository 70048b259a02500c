"""A damaged results.cache changes nothing that is read."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import besom
from besom.analysis.listing import plain_row
from fuzz.caps import examples
from fuzz.mutations import changed_bytes
from support import STEPPER, Project


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    """A finished sweep's folder, the content of its cache, and its trials by the journal alone."""
    project = Project(tmp_path_factory.mktemp("cached"))
    project.code(STEPPER)
    project.sweep('minimize = "loss"\nparams.x = [1, 2.5]')
    project.run()
    cache = project.folder / "results.cache"
    content = cache.read_bytes()
    cache.unlink()
    return project.folder, content, rows(project.folder)


def rows(folder):
    return repr(list(map(plain_row, besom.load(folder).trials)))


@examples(100)
@given(st.data())
def test_damaged_bytes_are_passed_over(capped, sweep, data):
    folder, sound, replayed = sweep
    (folder / "results.cache").write_bytes(data.draw(changed_bytes(sound)))
    assert capped(rows, folder) == replayed
