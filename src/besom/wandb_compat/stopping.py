"""W&B's `early_terminate`."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from besom.common.errors import InputError, brief
from besom.schedule.options import ScheduleOptions
from besom.schedule.rungs import Rungs
from besom.wandb_compat.keys import Warn, as_table, check_keys, count, number

if TYPE_CHECKING:
    from besom.schedule.protocol import Schedule, ScheduleContext

_MAX_BANDS = 100
_FURTHEST_BAND = 1e15


class BandOptions(ScheduleOptions):
    """A schedule that no [schedule] table can name. It has no max_step, since W&B never ends a good run."""

    bands: list[int]
    strict: bool

    @property
    def judges_as_logged(self) -> bool:
        """True, since W&B compares the values as they were logged."""
        return True

    @property
    def rungs(self) -> Rungs:
        """The bands, as rungs of a training without an end."""
        return Rungs(tuple(self.bands), math.inf)

    def describe(self) -> list[str]:
        """Return lines for `besom plan` that say what the schedule does."""
        shown = ", ".join(map(str, self.bands[:8]))
        if len(self.bands) > 8:
            shown += ", ..."
        judged = "its value there" if self.strict else "its best so far"
        return [
            f"W&B's hyperband: rungs {shown}, counted in logged values of the metric",
            f"at each rung a trial stops if {judged} is worse than the one 1/{self.eta:g} of the way down",
        ]

    def build(self, context: ScheduleContext) -> Schedule:
        """Return a new schedule for one population."""
        from besom.wandb_compat.bands import Bands

        return Bands(context, self.rungs, self.eta, self.strict)


def read_bands(written: Any, warn: Warn) -> BandOptions:
    """Return the schedule that an `early_terminate` table describes.

    Args:
        written: The table, as it is in the file.
        warn: Takes a warning about a key that is ignored.

    Raises:
        InputError: The table is not valid, or sets no bands.
    """
    table = as_table(written, "type: hyperband")
    check_keys(
        table=table, known=("type", "min_iter", "max_iter", "s", "eta", "strict"), place="early_terminate", warn=warn
    )
    if table.get("type") != "hyperband":
        raise InputError(f"its type is {brief(table.get('type'))}; write type: hyperband, the only one")
    eta = number(table, "eta", 3, above=1)
    strict = table.get("strict", True)
    if not isinstance(strict, bool):
        raise InputError(f"strict must be true or false, not {brief(strict)}")
    if "max_iter" in table and "s" in table:
        bands = _bands(count(table, "max_iter") / eta, eta, min(count(table, "s"), _MAX_BANDS), rising=False)
        if not bands:
            raise InputError("max_iter is below eta, so there is no band; raise max_iter, or lower eta")
        ignored = "min_iter"
        reason = f"max_iter and s set the bands, at {', '.join(map(str, bands))}"
    elif "min_iter" in table:
        bands = _bands(count(table, "min_iter"), eta, _MAX_BANDS, rising=True)
        ignored = "max_iter" if "max_iter" in table else "s"
        reason = "max_iter and s count only together; min_iter sets the bands"
    else:
        raise InputError("it sets no bands; give min_iter, or both max_iter and s")
    if ignored in table:
        warn(f"early_terminate.{ignored} is ignored, because {reason}")
    return BandOptions.model_construct(method="wandb", eta=float(eta), bands=bands, strict=strict)


def _bands(band: float, eta: float, limit: int, rising: bool) -> list[int]:
    """Return up to `limit` bands from the first on. They are found by repeated steps, so as to round as W&B's do."""
    bands = set()
    for _ in range(limit):
        if 1 <= band <= _FURTHEST_BAND:
            bands.add(int(band))
        band = band * eta if rising else band / eta
    return sorted(bands)
