"""The [search] table, and the searcher that it names."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from pydantic import ConfigDict, Field, create_model, model_validator

from besom.common.errors import InputError, brief, suggest
from besom.common.options import Table
from besom.search.method_options import SearcherOptions
from besom.search.registry import AUTO, CUSTOM, SEARCHERS, SearcherPlugin, searcher_plugin
from besom.search.sequences import PointSequence, RobertsPoints

if TYPE_CHECKING:
    from besom.search.protocol import Searcher
    from besom.space.cube import Cube

_REMEDY_FOR_METHOD = {
    "sobol": 'write { method = "quasirandom", sequence = "sobol" }',
    "grid": "lists in [params] make a grid by themselves, so remove it",
}


class SearchOptions(Table):
    """The [search] table: a method, and that method's keys. It may be written as just the method's name.

    The keys are checked by the method's own model, so a sweep imports no other method. Those that differ from their
    defaults are kept as extra fields, in the model's order. The journal holds their dump, and any change in it makes
    a resumed sweep forget its searcher's memos.
    """

    model_config = ConfigDict(extra="allow")

    method: str = Field(
        default="auto",
        description='This method chooses the points. "file.py:Class" names a searcher of your own.',
    )

    @model_validator(mode="before")
    @classmethod
    def _read_method_keys(cls, value: Any) -> Any:
        table = {"method": value} if isinstance(value, str) else value
        if not isinstance(table, dict):
            return table
        method = table.get("method", "auto")
        keys = {name: item for name, item in table.items() if name != "method"}
        if not _is_known(method) or not keys.keys() <= _model_of(method).model_fields.keys():
            raise _refusal(table)
        if not keys and _model_of(method) is AUTO.options_model():
            return table  # The usual case has nothing to check, and building a validator takes start-up time.
        return {"method": method} | _changed_keys(_model_of(method).model_validate(keys))

    def __setstate__(self, state: dict[Any, Any]) -> None:
        if state["__pydantic_extra__"] is None:  # Release 0.1.0 had a field for each key of every method.
            written = {name: state["__dict__"][name] for name in state["__pydantic_fields_set__"]}
            state = self.model_validate(written).__getstate__()
        super().__setstate__(state)

    @classmethod
    def known_keys(cls) -> list[str]:
        """Return the keys of all methods."""
        return list(all_keys_model().model_fields)

    @property
    def plugin(self) -> SearcherPlugin:
        """The method's entry in the registry, which has its traits."""
        return searcher_plugin(self.method)

    @property
    def method_options(self) -> SearcherOptions:
        """The method's keys with their defaults, as an instance of its own model."""
        return _model_of(self.method).model_construct(**self._keys)

    @property
    def is_custom(self) -> bool:
        """Whether the method is a searcher of the user's."""
        return _is_custom(self.method)

    @property
    def learns(self) -> bool:
        """Whether results decide the points."""
        return self.plugin.learns

    @property
    def start(self) -> list[dict[str, Any]]:
        """The configurations to try first."""
        return self._keys.get("start", [])  # type: ignore[no-any-return]

    @property
    def options(self) -> dict[str, Any]:
        """The keyword arguments of a custom searcher's class."""
        return self._keys.get("options", {})  # type: ignore[no-any-return]

    @property
    def _keys(self) -> dict[str, Any]:
        return self.__pydantic_extra__ or {}

    def limit_samples(self, samples: int | None) -> int | None:
        """Return the most configurations in a cell, given the sweep's `samples`. None means no limit."""
        limit = self.method_options.max_samples() if self.plugin.ends_by_itself else None
        if limit is None:
            return samples
        return min(samples or limit, limit)

    def points(self, paths: Sequence[str], seed: int) -> PointSequence:
        """Return the points of a search that ignores results, or those that any other falls back on."""
        if self.learns:
            return RobertsPoints(paths, seed)
        return self.plugin.load()(paths, seed, **self.method_options.arguments())  # type: ignore[no-any-return]

    def searcher(self, cube: Cube) -> Searcher:
        """Build one cell's searcher, for a registered method that learns."""
        return self.plugin.load()(cube, **self.method_options.arguments())  # type: ignore[no-any-return]


def keys_by_method() -> dict[str, list[str]]:
    """Return the keys of "auto" and of each registered method. This imports every method's options."""
    return {method: list(_model_of(method).model_fields) for method in ("auto", *SEARCHERS)}


def all_keys_model() -> type[Table]:
    """Return a model with `method` and the keys of all methods, for error messages and the JSON schema."""
    fields = dict(SearchOptions.model_fields)
    for plugin in (AUTO, *SEARCHERS.values(), CUSTOM):
        for name, field in plugin.options_model().model_fields.items():
            fields.setdefault(name, field)
    definitions: dict[str, Any] = {name: (field.annotation, field) for name, field in fields.items()}
    return create_model("SearchKeys", __base__=Table, **definitions)


def _is_custom(method: str) -> bool:
    """A custom searcher is named as "file.py:Class", or by a label such as "<Class>" if it was given in Python."""
    return ":" in method or method.startswith("<")


def _is_known(method: Any) -> bool:
    return isinstance(method, str) and (method == "auto" or method in SEARCHERS or _is_custom(method))


def _model_of(method: str) -> type[SearcherOptions]:
    return searcher_plugin(method).options_model()  # type: ignore[no-any-return]


def _changed_keys(options: SearcherOptions) -> dict[str, Any]:
    fields = type(options).model_fields
    return {name: value for name, value in options if value != fields[name].default}


def _refusal(table: dict[str, Any]) -> InputError:
    """Return the error for a table whose method is unknown, or does not take one of the keys.

    Raises:
        ValidationError: For bad values and keys that no method takes, which are reported first.
    """
    all_keys_model().model_validate(table)
    method = table.get("method", "auto")
    keys = keys_by_method()
    if not _is_known(method):
        remedy = _REMEDY_FOR_METHOD.get(method) or suggest(method, keys)
        return InputError(f"unknown method {brief(method)}; {remedy}")
    key = min(table.keys() - {"method", *_model_of(method).model_fields})
    owners = " or ".join(name for name in keys if key in keys[name]) or "a custom method"
    return InputError(f"{key} is an option of {owners}, not of {method}; remove it")
