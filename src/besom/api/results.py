"""What a sweep found."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from besom.analysis.listing import Listing, TrialResult, stored
from besom.common.errors import BesomError, InputError
from besom.common.garbage import uncollected
from besom.common.paths import typed_path
from besom.store.folder import SweepFolder

if TYPE_CHECKING:
    from besom.analysis.findings import Findings, SweepAnalysis
    from besom.analysis.ranking import Ranked
    from besom.analysis.rows import ConfigurationResult
    from besom.state.sweep_state import SweepState


class Results:
    """A sweep's results at one moment. Get one from `Sweep.run` or `besom.load`."""

    def __init__(self, state: SweepState | CachedResults | Callable[[], SweepState], dir: Path | None) -> None:
        self._source = state
        self.dir = dir

    @cached_property
    def trials(self) -> list[TrialResult]:
        """Every trial of the sweep as it is now written, oldest first."""
        return [trial for trial in self._listing.trials if not trial.aside]

    @cached_property
    def set_aside(self) -> list[TrialResult]:
        """The trials that edits have left outside the sweep."""
        return [trial for trial in self._listing.trials if trial.aside]

    @cached_property
    def ranking(self) -> list[ConfigurationResult]:
        """Every configuration, best first."""
        return self._results(self._study.ranked)

    @cached_property
    def winners(self) -> list[ConfigurationResult]:
        """The best configuration of each cell, best first. With several objectives, each cell's Pareto front."""
        return self._results(self._study.winners)

    @property
    def best(self) -> ConfigurationResult | None:
        """The best over all cells; None until there is a result."""
        return self.winners[0] if self.winners and self.winners[0].n else None

    @property
    def findings(self) -> Findings:
        """Whether to believe the winner, what mattered, and what to change."""
        return self._study.findings

    @cached_property
    def figures(self) -> dict[str, Any]:
        """The report's figures by name, as plotly figures."""
        from plotly.graph_objects import Figure

        from besom.dashboard.page import figures
        from besom.dashboard.style import plain

        return {
            each.name: Figure(
                each.data, {"title": {"text": plain(each.title)}, "template": "simple_white", **each.layout}
            )
            for section in figures(self._study).values()
            for each in section
        }

    def to_pandas(self, curves: bool = False) -> Any:
        """A row for each trial or, with `curves`, for each reported number."""
        from besom.analysis.rows import curve_rows
        from besom.analysis.tabular import flat_table

        try:
            import pandas
        except ImportError:
            raise BesomError("to_pandas needs pandas; run `pip install pandas`") from None
        if curves:
            rows = curve_rows(self._state.active_trials())
            return pandas.DataFrame(rows, columns=["id", "name", "metric", "step", "value"])
        header, table = flat_table(self.trials, self._listing.heading.seed_param)
        return pandas.DataFrame(table, columns=header)

    def export(self, folder: str | os.PathLike[str]) -> Path:
        """Put the best checkpoint's files in a folder, with hyperparameters.json."""
        from besom.analysis.export import export
        from besom.state.scoring import scored_checkpoint

        if self.best is None or self.dir is None:
            raise InputError("there is no winner to export; it takes a sweep with an objective and a finished trial")
        saved = scored_checkpoint(self._state.trials[self.best.trials[0]], self._state.definition)
        return export(self.best, self.dir, folder, saved)

    def __repr__(self) -> str:
        counts = ", ".join(f"{count} {state}" for state, count in self._state.counts.items() if count)
        return f"<besom.Results {self._state.definition.name!r}: {counts or 'no trials'}>"

    def _repr_html_(self) -> str:
        from html import escape

        from besom.dashboard.page import notebook_table

        return f"<p>{escape(repr(self).strip('<>'))}</p>{notebook_table(self._study)}"

    @cached_property
    def _state(self) -> SweepState:
        if isinstance(self._source, CachedResults):
            return self._source.state()
        return self._source() if callable(self._source) else self._source

    @cached_property
    def _listing(self) -> Listing:
        if isinstance(self._source, CachedResults):
            return self._source.listing
        from besom.analysis.rows import listing_of

        return listing_of(self._state, self.dir)

    @cached_property
    def _study(self) -> SweepAnalysis:
        from besom.analysis.findings import SweepAnalysis

        return SweepAnalysis(self._state)

    def _results(self, ranked: list[Ranked]) -> list[ConfigurationResult]:
        from besom.analysis.rows import configuration_result

        return [
            configuration_result(each, self._study.best or each, self._state.definition, self.dir) for each in ranked
        ]


class CachedResults:
    """A sweep that has not changed since a run ended. Its trials are known, and its journal is replayed if need be."""

    def __init__(self, folder: SweepFolder, segments: dict[Path, bytes], listing: Listing) -> None:
        self._folder, self._segments, self.listing = folder, segments, listing

    def state(self) -> SweepState:
        from besom.store.reading import replay

        return replay(self._folder, self._segments)[0]


def cached_results(folder: SweepFolder) -> CachedResults | None:
    if not folder.listing.is_file():
        return None
    segments = {segment: segment.read_bytes() for segment in folder.segments()}
    with uncollected():
        listing = stored(folder, segments)
    return CachedResults(folder, segments, listing) if listing else None


def find_folder(place: str | os.PathLike[str]) -> SweepFolder:
    """The folder itself, or that of a sweep file."""
    path = typed_path(place)
    if os.path.isfile(path) or (path.suffix in (".toml", ".yaml", ".yml", ".json") and not os.path.exists(path)):
        from besom.spec.source import Source

        path = Source.from_file(path).folder()
    folder = SweepFolder(path)
    folder.require()
    return folder


def load(dir: str | os.PathLike[str]) -> Results:
    """The results in a sweep's folder, or in that of a sweep file, while it runs or after."""
    folder = find_folder(dir)
    if found := cached_results(folder):
        return Results(found, folder.root)
    from besom.store.reading import read_state

    return Results(read_state(folder), folder.root)
