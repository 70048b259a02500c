"""The manual names every flag and method, and its links lead somewhere. The table of keys is generated."""

import dataclasses
import re

import pytest

import besom.wandb
from besom.cli.commands import app
from besom.wandb_compat.arguments import MACROS
from examples.manual import DOCS, FENCED, PAGES, blocks, name_of, page
from support import REPOSITORY


def test_every_flag_and_macro_is_documented():
    options = [param.opts[0] for command in app.commands.values() for param in command.params]
    expected = {
        "wandb": [*besom.wandb.__all__, *(f"${{{macro}}}" for macro in MACROS)],
        "commands": [option for option in options if option.startswith("-")],
    }
    assert [word for name, words in expected.items() for word in words if f"`{word}" not in page(name)] == []


def test_the_page_on_evolution_strategies_names_all_that_is_public():
    public = [getattr(besom.evo, name) for name in besom.evo.__all__]
    names = [name for each in public if isinstance(each, type) for name in dir(each) if not name.startswith("_")]
    names += [field.name for each in public if dataclasses.is_dataclass(each) for field in dataclasses.fields(each)]
    assert [name for name in {*besom.evo.__all__, *names} if not re.search(rf"[`.]{name}[`(]", page("evo"))] == []


def test_the_api_reference_draws_every_public_name():
    names = [f"{module.__name__}.{name}" for module in (besom, besom.evo, besom.wandb) for name in module.__all__]
    assert [name for name in names if f"::: {name}\n" not in page("api")] == []


def test_the_readme_shows_the_files_that_the_guides_start_from():
    files = [block for block in blocks(REPOSITORY / "README.md") if block.file]
    assert files == blocks(DOCS / "index.md")


@pytest.mark.parametrize("file", PAGES, ids=name_of)
def test_links_lead_somewhere(file):
    """As GitHub reads them. `make docs` checks those of the site."""
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", FENCED.sub("", file.read_text())):
        linked = file.parent / (target or file.name)
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", FENCED.sub("", linked.read_text()), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


@pytest.mark.parametrize("file", PAGES, ids=name_of)
def test_the_modules_that_a_page_names_exist(file):
    prose = FENCED.sub("", file.read_text())
    roots = (REPOSITORY, REPOSITORY / "src" / "besom")
    paths = re.findall(r"`((?:\w+/)+\w+\.py)`", prose)
    shown = {block.file for block in blocks(file)}
    assert [path for path in paths if path not in shown and not any((root / path).exists() for root in roots)] == []
