"""The JSON Schema of the sweep file, for editors. besom itself checks a file more closely, and without it."""

from __future__ import annotations

from importlib.resources import files

SCHEMA_FILE = "besom.schema.json"


def schema_text() -> str:
    """Return the schema, which `make generate` makes from the models of the keys."""
    return files("besom").joinpath(SCHEMA_FILE).read_text(encoding="utf-8")
