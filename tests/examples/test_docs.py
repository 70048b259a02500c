"""The manual names every key and flag, and its links lead somewhere."""

import re

import pytest

import besom.wandb
from besom.cli.commands import app
from besom.spec.settings import Budget, Checkpoints, Resources, Settings
from besom.trackers.options import MlflowTrack, TensorboardTrack, WandbTrack
from besom.wandb_compat.arguments import MACROS
from examples.manual import PAGES, page


def test_every_key_and_flag_is_documented():
    tables = {"": Settings, "budget.": Budget, "checkpoints.": Checkpoints, "resources.": Resources}
    trackers = {"wandb": WandbTrack, "tensorboard": TensorboardTrack, "mlflow": MlflowTrack}
    commands = app.commands.values()
    expected = {
        "sweep-file": [prefix + key for prefix, table in tables.items() for key in table.model_fields],
        "tracking": [f"track.{name}.{key}" for name, table in trackers.items() for key in table.model_fields],
        "wandb": [*besom.wandb.__all__, *(f"${{{macro}}}" for macro in MACROS)],
        "commands": [p.opts[0] for command in commands for p in command.params if p.opts[0].startswith("-")],
    }
    assert [word for name, words in expected.items() for word in words if f"`{word}" not in page(name)] == []


@pytest.mark.parametrize("file", PAGES, ids=lambda file: file.name)
def test_links_lead_somewhere(file):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", file.read_text()):
        linked = file.parent / (target or file.name)
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
