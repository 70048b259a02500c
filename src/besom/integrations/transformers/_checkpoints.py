"""Writing a Trainer's checkpoint into besom's folder, and presenting one to a Trainer with other settings."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from transformers import PreTrainedModel, Trainer

from besom.common.errors import InputError
from besom.integrations import _ranks
from besom.integrations._retuning import convert_step
from besom.integrations.transformers import _releases

_RECORD = "besom_state.json"
_STATE = "trainer_state.json"


@contextmanager
def overriding(owner: Any, **values: Any) -> Iterator[None]:
    """Set attributes of an instance for the length of the block."""
    own = vars(owner)
    before = {name: own[name] for name in values if name in own}
    own.update(values)
    try:
        yield
    finally:
        for name in values:
            del own[name]
        own.update(before)


def write(trainer: Trainer, record: dict[str, Any], folder: Path) -> None:
    """Save the Trainer, and besom's record. The model's files lie directly in the folder, for `from_pretrained`."""
    model = trainer.accelerator.unwrap_model(trainer.model, keep_torch_compile=False)
    saving = {}
    if isinstance(model, PreTrainedModel):
        saving["save_pretrained"] = partial(model.save_pretrained, **_releases.save_options())
    with (
        overriding(trainer.args, output_dir=str(folder), save_only_model=False, push_to_hub=False),
        overriding(model, **saving),
    ):
        trainer._save_checkpoint(trainer.model_wrapped, None)  # the public way only asks for a save, to come later
    _ranks.barrier()
    if _ranks.is_rank_zero():
        (written,) = folder.glob("checkpoint-*")
        for item in list(written.iterdir()):
            item.rename(folder / item.name)
        written.rmdir()
        (folder / _RECORD).write_text(json.dumps(record), encoding="utf-8")


def read_record(checkpoint: Path) -> dict[str, Any]:
    """Return the record that `write` saved. Raises InputError if the checkpoint has none."""
    try:
        return dict(json.loads((checkpoint / _RECORD).read_bytes()))
    except FileNotFoundError:
        raise InputError(
            f"{checkpoint} was not written by besom.integrations.transformers.train, so it cannot be resumed; "
            "change the sweep's `version` to start afresh"
        ) from None


@contextmanager
def adapted(checkpoint: Path, record: dict[str, Any], steps_per_epoch: int, batch_size: int) -> Iterator[str]:
    """A folder of links to the checkpoint, which must not change, with a trainer state that fits this trial.

    The Trainer finds its place in the data from the step count, so under another batch size that is converted.
    """
    state = json.loads((checkpoint / _STATE).read_bytes())
    step = convert_step(state["global_step"], record, steps_per_epoch)
    state.update(global_step=step, epoch=step / steps_per_epoch, train_batch_size=batch_size)
    with tempfile.TemporaryDirectory(prefix="besom-resume-") as folder:
        for item in checkpoint.iterdir():
            if item.name != _STATE:
                Path(folder, item.name).symlink_to(item)
        Path(folder, _STATE).write_text(json.dumps(state), encoding="utf-8")
        yield folder
