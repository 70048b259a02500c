"""The base of each backend's table in a sweep file."""

from __future__ import annotations

from typing import Self

from besom.common.errors import Problems
from besom.common.options import KeyHint, Table, read_keys
from besom.common.trees import Tree


class BackendOptions(Table):
    """The keys that a backend takes. A backend that takes none uses this class as it is."""

    @classmethod
    def read(cls, table: Tree, name: str, problems: Problems, hint: KeyHint | None = None) -> Self:
        """Read the table, leaving out the keys that have problems.

        Args:
            table: Its keys, as they were written.
            name: The backend's name, which is also the table's.
            problems: Collects what is wrong.
            hint: Explains an unknown key.
        """
        options, _ = read_keys(cls, table, problems, name, hint)
        return options
