"""The base of each schedule's options model."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated

from pydantic import Field

from besom.common.options import Positive, Table

MaxStep = Annotated[Positive, Field(le=1e15)]
MAX_STEP_DESCRIPTION = (
    "The step at which a full training ends, in the unit of report(step=...). "
    'With { expr = "epochs" } each cell has its own.'
)


class MethodOptions(Table):
    """The keys of [schedule] that one method takes. A subclass adds a described field for each of its own.

    Every method takes `max_step`, which the engine enforces. A method that needs it declares it without a default.
    """

    max_step: MaxStep | None = Field(default=None, description=MAX_STEP_DESCRIPTION)

    def check_fit(self, searched: Sequence[str], samples: int | None, reps: int) -> None:
        """Raise InputError if the method cannot work with the rest of the sweep. By default it always can.

        Args:
            searched: The paths of the searched parameters.
            samples: The number of configurations in each cell's search, or None if it is open-ended.
            reps: The most reps that any cell has.
        """

    def describe(self) -> list[str]:
        """Return lines for `besom plan`, of which the first follows the method's name. By default it lists the keys."""
        values = self.model_dump(exclude_none=True)
        return [", ".join(f"{key} = {value}" for key, value in values.items())]
