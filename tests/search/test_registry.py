"""A new searcher needs its classes and one entry in the registry."""

import pickle

import pytest
from pydantic import Field
from search.driving import bowl, search, unit_params

import besom
from besom.search.method_options import SearcherOptions, StartOptions
from besom.search.options import SearchOptions, all_keys_model
from besom.search.registry import SEARCHERS, SearcherPlugin


class DiagonalOptions(StartOptions):
    spacing: float = Field(default=0.1, gt=0, description="The points lie this far apart.")


class Diagonal:
    def __init__(self, cube, spacing):
        self.size = len(cube)
        self.spacing = spacing

    def propose(self, history, rng):
        return besom.Proposal([[len(history.points) * self.spacing] * self.size])


@pytest.fixture
def diagonal(monkeypatch):
    entry = SearcherPlugin(
        summary="Walks along the diagonal.",
        implementation=f"{__name__}:Diagonal",
        options=f"{__name__}:DiagonalOptions",
    )
    monkeypatch.setitem(SEARCHERS, "diagonal", entry)


def test_a_registered_searcher_runs_with_its_own_option(diagonal):
    table = {"method": "diagonal", "spacing": 0.25, "start": {"x": 1.0, "y": 0.0}}
    asked = search(unit_params("xy"), bowl, 3, search=table)
    assert [(params["x"], params["y"]) for params in asked] == [(1.0, 0.0), (0.25, 0.25), (0.5, 0.5)]
    assert [params["x"] for params in search(unit_params("x"), bowl, 2, search="diagonal")] == [0.0, 0.1]
    assert "spacing" in all_keys_model().model_fields


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("diagonl", "did you mean 'diagonal'"),
        ({"method": "diagonal", "spacing": 0}, "search.spacing: it must be greater than 0"),
        ({"method": "diagonal", "spacng": 1}, "search.spacng: unknown key; did you mean 'spacing'"),
        ({"method": "tpe", "spacing": 1}, "spacing is an option of diagonal, not of tpe"),
        ({"method": "diagonal", "sigma": 0.5}, "sigma is an option of cmaes, not of diagonal"),
    ],
)
def test_its_name_and_keys_are_checked(diagonal, table, message):
    with pytest.raises(besom.InputError, match=message):
        besom.Optimizer(unit_params("x"), minimize="loss", search=table)


@pytest.mark.parametrize("method", SEARCHERS)
def test_every_entry_loads_and_describes_its_keys(method):
    model = SEARCHERS[method].options_model()
    assert callable(SEARCHERS[method].load())
    assert issubclass(model, SearcherOptions)
    assert all(field.description for field in model.model_fields.values())


def test_the_dump_leaves_out_defaults_and_keeps_the_models_order():
    options = SearchOptions.model_validate({"cap": 5, "factor": 2, "threshold": 1, "param": "lr", "method": "ladder"})
    for each in (options, pickle.loads(pickle.dumps(options))):
        dumped = each.model_dump(exclude_defaults=True)
        assert repr(dumped) == "{'method': 'ladder', 'param': 'lr', 'threshold': 1.0, 'cap': 5}"


def test_options_pickled_by_the_first_release_load():
    fields = {"method": "cmaes", "start": [], "sequence": "roberts", "population": 8, "sigma": 0.5, "param": None}
    fields |= {"factor": 2.0, "threshold": 0.1, "cap": 12, "options": {}}
    options = SearchOptions.__new__(SearchOptions)
    options.__setstate__(
        {
            "__dict__": fields,
            "__pydantic_extra__": None,
            "__pydantic_fields_set__": {"sigma", "method", "population"},
            "__pydantic_private__": None,
        }
    )
    assert repr(options.model_dump(exclude_defaults=True)) == "{'method': 'cmaes', 'population': 8, 'sigma': 0.5}"
    assert options.method_options.arguments() == {"population": 8, "sigma": 0.5}
