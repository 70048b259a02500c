"""Write the files that are made from the models of the keys. With --check, only name those that are stale."""

from __future__ import annotations

import argparse
import json
import sys
from pathlib import Path

from json_schema import sweep_file_schema
from keys_page import keys_page
from typed_keys import typed_keys

REPOSITORY = Path(__file__).resolve().parent.parent


def generated_files() -> dict[str, str]:
    """Return the text of each file, by its path in the repository."""
    schema = sweep_file_schema()
    return {
        "src/besom/besom.schema.json": json.dumps(schema, indent=2) + "\n",
        "src/besom/api/keys.py": typed_keys(schema),
        "docs/reference/keys.md": keys_page(schema),
    }


def main() -> None:
    """Write or check the files."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    only_check = parser.parse_args().check
    stale = []
    for name, text in generated_files().items():
        file = REPOSITORY / name
        if not only_check:
            file.write_text(text, encoding="utf-8")
        elif file.read_text(encoding="utf-8") != text:
            stale.append(name)
    if stale:
        sys.exit(f"Stale: {', '.join(stale)}. Run `make generate`.")


if __name__ == "__main__":
    main()
