"""The pages of the manual, and the blocks of code in them."""

import re
from pathlib import Path
from typing import NamedTuple

from support import REPOSITORY

DOCS = REPOSITORY / "docs"
PAGES = [REPOSITORY / "README.md", REPOSITORY / "CONTRIBUTING.md", *sorted(DOCS.rglob("*.md"))]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


class Block(NamedTuple):
    """A fenced block of a page."""

    language: str
    text: str

    @property
    def file(self):
        """The path in a first line such as `# train.py`, or None."""
        found = re.match(r"# ([\w/-]+\.\w+)\n", self.text)
        return found[1] if found else None


def name_of(file: Path) -> str:
    """Return a page's short name, such as "how-to/slurm"."""
    return str(file.relative_to(REPOSITORY).with_suffix("")).removeprefix("docs/")


def page(name: str) -> str:
    """Return the text of a page of the reference."""
    return (DOCS / "reference" / f"{name}.md").read_text(encoding="utf-8")


def blocks(file: Path) -> list[Block]:
    """Return a page's blocks, in order."""
    return [Block(*found) for found in FENCED.findall(file.read_text(encoding="utf-8"))]
