"""The described keys of a parameter's table are those that its reader takes."""

from itertools import chain

from besom.space import parameters
from besom.space.parameter_keys import ParameterKeys


def test_the_model_has_the_keys_that_are_read():
    read = {
        "quantum",
        *parameters.MARKERS,
        *chain(*parameters._KEYS_OF_FORM.values(), *parameters._KEYS_OF_DIST.values()),
    }
    assert set(ParameterKeys.model_fields) == read
    assert all(field.description for field in ParameterKeys.model_fields.values())


def test_the_model_has_the_distributions_that_are_read():
    assert ParameterKeys.model_json_schema()["properties"]["dist"]["anyOf"][0]["enum"] == list(parameters._KEYS_OF_DIST)
