"""Objects whose fields can be moved out of memory, while the objects stay in place and read as before.

A finished trial's fields take some 2 kB, and a controller may hold a million trials. So a `Trial` or a `Configuration`
is only a small proxy, which dicts and sets can go on holding. Behind it lies either a struct with the fields, or a
`Page`, which reads such a struct from a file. `store/pager.py` decides which are paged out.

Setting a field brings the fields back into memory. Changing a dict or a list in place does not, and the change would be
lost. So only `SweepState.apply` does that, and only to an object that it has paged in.
"""

from __future__ import annotations

from collections.abc import Callable
from operator import attrgetter
from typing import Any, TypeVar, cast

from msgspec import Struct

T = TypeVar("T")


class Page(int):
    """The place of some fields in a file. Each file has a subclass, which reads any attribute from there."""

    __slots__ = ()
    read: Callable[[Page], Any]  # returns a new struct each time


class _Proxy:
    __slots__ = ("_fields",)
    Fields: type[Struct]

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        self._fields: Any = self.Fields(*arguments, **keywords)

    def __getstate__(self) -> tuple[None, dict[str, Any]]:
        return None, {"_fields": fields_of(self)}

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self._fields.number}>"


def pageable(struct: type[T]) -> type[T]:
    """Replace a struct's class by that of its proxies, which have all its fields, properties and methods."""
    fields = cast(type[Struct], struct).__struct_fields__
    members = {name: property(attrgetter(f"_fields.{name}")) for name in vars(struct) if not name.startswith("_")}
    members |= {name: property(attrgetter(f"_fields.{name}"), _setter(name)) for name in fields}
    own = {"__slots__": (), "__doc__": struct.__doc__, "__module__": struct.__module__, "Fields": struct}
    struct.__qualname__ += ".Fields"  # by which pickle finds it
    return cast(type[T], type(struct.__name__, (_Proxy,), members | own))


def _setter(name: str) -> Callable[[Any, Any], None]:
    def set_field(proxy: Any, value: Any) -> None:
        setattr(page_in(proxy), name, value)

    return set_field


def struct_class(kind: type[Any]) -> type[Struct]:
    """Return the class of the struct behind a pageable class."""
    return cast(type[_Proxy], kind).Fields


def is_paged_out(proxy: Any) -> bool:
    """Return whether an object's fields are in a file."""
    return type(proxy._fields) is not proxy.Fields


def fields_of(proxy: Any) -> Any:
    """Return the struct behind an object, only to be read. If it is paged out, it stays so."""
    fields = proxy._fields
    return fields if type(fields) is proxy.Fields else type(fields).read(fields)


def page_in(proxy: T) -> T:
    """Keep an object's fields in memory from now on, and return their struct, which is quicker to use than the proxy.

    The struct must not be stored, or used as a key: only the proxy stands for the trial or the configuration.
    """
    holder: Any = proxy
    fields = holder._fields
    if type(fields) is not holder.Fields:
        fields = type(fields).read(fields)
        holder._fields = fields
    return fields  # type: ignore[no-any-return]


def keep_in_memory(target: Any) -> None:
    """Make it safe to change the dicts and lists of an object, or of the struct that `page_in` returned for it."""
    if isinstance(target, _Proxy):
        page_in(target)


def page_out(proxy: Any, page: Page) -> None:
    """Let go of an object's fields, which have been written to the page."""
    proxy._fields = page
