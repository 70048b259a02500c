"""The rule by which the controller and Slurm's jobs delete checkpoints."""

import pytest

from besom.state.attempts import Saved
from besom.state.retention import checkpoint_at, surplus_checkpoints

SAVED = [Saved(step, f"step-{step}") for step in (1, 2, 3, 4)]


@pytest.mark.parametrize(
    ("keep", "scored_step", "may_resume", "deleted"),
    [
        (1, None, False, [1, 2, 3]),
        (1, 2, False, [1, 3, 4]),
        (1, 2, True, [1, 3]),
        (3, 1, True, [2]),
        (2, 9, True, [1, 2]),
    ],
)
def test_the_scored_checkpoint_is_kept_first_and_the_newest_while_it_may_be_needed(
    keep, scored_step, may_resume, deleted
):
    surplus = surplus_checkpoints(SAVED, keep, checkpoint_at(SAVED, scored_step), may_resume)
    assert [saved.step for saved in surplus] == deleted
