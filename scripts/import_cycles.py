"""Fail if besom's modules import one another in a cycle. Imports inside functions count too."""

from __future__ import annotations

import sys
from graphlib import CycleError, TopologicalSorter

import grimp


def main() -> None:
    """Name one cycle, if there is any."""
    graph = grimp.build_graph("besom", exclude_type_checking_imports=True, cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    try:
        TopologicalSorter(imports).prepare()
    except CycleError as error:
        sys.exit(f"Import cycle: {' -> '.join(reversed(error.args[1]))}")


if __name__ == "__main__":
    main()
