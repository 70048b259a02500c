"""What a sweep found.

`besom.load` has to be quick, so the analysis is imported only by the attributes that need it.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from besom.analysis.listing import Listing, TrialResult, stored
from besom.common.errors import BesomError, InputError, brief
from besom.common.garbage import uncollected
from besom.common.paths import typed_path
from besom.common.trees import flatten
from besom.store.folder import SweepFolder
from besom.store.inbox import Inbox

if TYPE_CHECKING:
    from besom.analysis.findings import Findings, SweepAnalysis
    from besom.analysis.prediction import Prediction
    from besom.analysis.ranking import Ranked
    from besom.analysis.rows import ConfigurationResult
    from besom.state.sweep_state import SweepState

_SWEEP_FILE_SUFFIXES = (".toml", ".yaml", ".yml", ".json")


class Results:
    """A sweep's results at one moment. Get one from `Sweep.run`, `besom.load` or `Optimizer.results`.

    Args:
        state: Where besom reads them from. Programs do not build a Results themselves.
        dir: The sweep's folder.

    Attributes:
        dir: The sweep's folder; None for an Optimizer's results.
        reproduced: In the results of `Sweep.rerun`, whether they match the original's exactly. It is None in other
            results, and if the training was not the same, as with overrides or `resume`.

    Example:
        ```python
        results = besom.load("sweeps/digits")
        print(results.best.params, results.best.score)
        failed = [trial for trial in results.trials if trial.state == "failed"]
        ```
    """

    reproduced: bool | None = None

    def __init__(self, state: SweepState | CachedResults | Callable[[], SweepState], dir: Path | None) -> None:
        self._source = state
        self.dir = dir

    @cached_property
    def trials(self) -> list[TrialResult]:
        """Every trial of the sweep as it is now written, oldest first."""
        return [trial for trial in self._listing.trials if not trial.aside]

    @cached_property
    def set_aside(self) -> list[TrialResult]:
        """The trials that edits have left outside the sweep. They are kept, and are not ranked."""
        return [trial for trial in self._listing.trials if trial.aside]

    @cached_property
    def ranking(self) -> list[ConfigurationResult]:
        """Every configuration, best first."""
        return self._configuration_results(self._analysis.ranked)

    @cached_property
    def winners(self) -> list[ConfigurationResult]:
        """The best configuration of each cell, best first. With several objectives, each cell's Pareto front.

        A cell that has no result yet comes last, with a `score` of None and an `n` of 0. One whose results all break a
        bound of `require` is left out.
        """
        return self._configuration_results(self._analysis.winners)

    @property
    def best(self) -> ConfigurationResult | None:
        """The best configuration over all cells; None until there is a result, and a feasible one."""
        return self.winners[0] if self.winners and self.winners[0].n else None

    @property
    def findings(self) -> Findings:
        """Whether to believe the winner, which parameters mattered, and what to change."""
        return self._analysis.findings

    @cached_property
    def figures(self) -> dict[str, Any]:
        """The sweep's figures by name, as plotly figures."""
        from plotly.graph_objects import Figure

        from besom.dashboard.figures.catalogue import figures
        from besom.dashboard.figures.style import plain

        by_name = {}
        for figure in figures(self._analysis):
            title = {"text": plain(figure.title), "subtitle": {"text": plain(figure.note.strip(), width=200)}}
            by_name[figure.name] = Figure(figure.data, {"title": title, "template": "simple_white", **figure.layout})
        return by_name

    def predict(self, cell: Mapping[str, Any]) -> Prediction:
        """Predict the searched values to use in a cell that was not run, such as a larger model.

        Args:
            cell: That cell's parameters, by dotted path. Those that are not numbers choose the cells to learn from.

        Returns:
            The values as `params`, an 80% range for each number as `ranges`, and `notes` on them.

        Raises:
            InputError: A key is no cell parameter, or the cells are too few or show no trend. It gives the reason.

        Example:
            ```python
            lr = results.predict({"width": 4096}).params["lr"]
            ```
        """
        from besom.analysis.prediction import predict
        from besom.binding.encoder import ValueEncoder

        if not isinstance(cell, Mapping):
            raise InputError(f'predict takes the parameters of a cell, as in {{"width": 4096}}, not {brief(cell)}')
        return predict(self._analysis, flatten(ValueEncoder()(dict(cell))))

    def to_pandas(self, curves: bool = False) -> Any:
        """Return the trials as a table.

        Args:
            curves: Whether to give a row for each reported number, in place of one for each trial.

        Returns:
            A pandas DataFrame, with the columns of `besom results --format csv`.

        Raises:
            BesomError: pandas is not installed.
        """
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
        """Put the files of the best configuration's checkpoint in a folder, with hyperparameters.json.

        Args:
            folder: A new or empty folder, or that of an earlier export, which is replaced.

        Returns:
            The folder.

        Raises:
            InputError: There is no winner, its checkpoint is broken, or the folder holds something else.
        """
        from besom.analysis.export import export
        from besom.state.scoring import scored_checkpoint

        if self.best is None or self.dir is None:
            raise InputError("there is no winner to export; it takes an objective, and a finished, feasible trial")
        saved = scored_checkpoint(self._state.trials[self.best.trials[0]], self._state.definition)
        return export(self.best, self.dir, folder, saved)

    def clean(self, dry_run: bool = False) -> list[Path]:
        """Delete the checkpoints and files that no winner, unfinished trial or clone needs. It is `besom clean --yes`.

        It goes by the sweep as it is now, which may have run on since these results were read.

        Args:
            dry_run: Whether only to list them.

        Returns:
            The files and folders that were deleted, or would be.

        Raises:
            BesomError: Something cannot be deleted.
        """
        from besom.driver.clean import clean, plan_cleaning

        if self.dir is None:
            return []
        folder = find_folder(self.dir)
        if dry_run:
            return [path for removal in plan_cleaning(folder).removals for path in removal.paths]
        return clean(folder)

    def __repr__(self) -> str:
        counts = ", ".join(f"{count} {state}" for state, count in self._state.counts.items() if count)
        return f"<besom.Results {self._state.definition.name!r}: {counts or 'no trials'}>"

    def _repr_html_(self) -> str:
        from html import escape

        from besom.dashboard.page import notebook_table

        return f"<p>{escape(repr(self).strip('<>'))}</p>{notebook_table(self._analysis)}"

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
    def _analysis(self) -> SweepAnalysis:
        from besom.analysis.findings import SweepAnalysis

        return SweepAnalysis(self._state)

    def _configuration_results(self, ranking: list[Ranked]) -> list[ConfigurationResult]:
        from besom.analysis.rows import configuration_result

        best = self._analysis.best
        noise = self._analysis.noise
        return [configuration_result(each, best or each, noise, self._state.definition, self.dir) for each in ranking]


@dataclass
class CachedResults:
    """A sweep that has not changed since a run ended, and so has its trials listed in results.cache.

    Attributes:
        folder: The sweep's folder.
        segments: The journal's files as they were read, which are replayed only if more than the trials is wanted.
        listing: The trials.
    """

    folder: SweepFolder
    segments: dict[Path, bytes]
    listing: Listing

    def state(self) -> SweepState:
        """Replay the journal."""
        from besom.store.reading import replay

        return replay(self.folder, self.segments)[0]


def cached_results(folder: SweepFolder) -> CachedResults | None:
    """Return what results.cache holds, unless it is missing or does not match the journal."""
    if not folder.listing.is_file() or folder.snapshot.exists():
        return None
    if Inbox(folder.root).unanswered():  # which may cancel trials
        return None
    segments = {segment: segment.read_bytes() for segment in folder.segments()}
    with uncollected():
        listing = stored(folder, segments)
    return CachedResults(folder, segments, listing) if listing else None


def find_folder(place: str | os.PathLike[str]) -> SweepFolder:
    """Return the sweep's folder at this path, or that of the sweep file at it."""
    path = typed_path(place)
    is_missing_file = path.suffix in _SWEEP_FILE_SUFFIXES and not os.path.exists(path)
    if os.path.isfile(path) or is_missing_file:
        from besom.spec.source import Source

        path = Source.from_file(path).folder()
    folder = SweepFolder(path)
    folder.require()
    return folder


def load(dir: str | os.PathLike[str]) -> Results:
    """Read a sweep's results, while it runs or afterwards. None of the sweep's code is run.

    Args:
        dir: The sweep's folder, or its sweep file.

    Returns:
        The results as they are now.

    Raises:
        InputError: There is no sweep there.
        BesomError: Its journal is damaged.

    Example:
        ```python
        table = besom.load("sweep.toml").to_pandas()
        ```
    """
    folder = find_folder(dir)
    cached = cached_results(folder)
    if cached:
        return Results(cached, folder.root)
    from besom.store.reading import read_state

    return Results(read_state(folder), folder.root)
