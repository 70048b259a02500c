"""HTML in which all text is escaped. A template engine would take longer to load than most reports take to make."""

from __future__ import annotations

from html import escape


class Html(str):
    """Text that is markup already."""


def joined(*parts: str) -> Html:
    """Join pieces into markup, escaping those that are plain text."""
    return Html("".join(part if isinstance(part, Html) else escape(part) for part in parts))


def tag(name: str, *children: str, **attributes: str) -> Html:
    """Return an element. In its attributes' names `_` stands for `-`, and `class_` for `class`."""
    pairs = "".join(f' {key.rstrip("_").replace("_", "-")}="{escape(value)}"' for key, value in attributes.items())
    return Html(f"<{name}{pairs}>{joined(*children)}</{name}>")
