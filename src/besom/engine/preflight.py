"""Trying a sweep's configurations against the target before anything runs."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice

from besom.binding.templates import as_text
from besom.common.errors import InputError, Problems, brief, suggest
from besom.common.late import filled
from besom.common.trees import MISSING, Tree, flatten, is_within, lookup
from besom.common.units import counted
from besom.engine.candidate_sampler import MAX_MISSES, Candidate, CandidateSampler, start_values
from besom.engine.jobs import make_job
from besom.engine.start_points import unused_start_points
from besom.search.sequences import PointSequence
from besom.space.cell import Cell
from besom.spec.sweep import Spec
from besom.state.trials import Configuration, Trial
from besom.store.folder import SweepFolder

PREVIEWED = 100
MAX_DRAWN = 200_000  # over all cells; beyond that, later points of a search are checked as they are drawn
_PROBES = 32  # for each cell whose points depend on results
_BATCH = 1000
_MAX_REJECTED = 50_000  # points that `where` rejects, over all cells
_MAX_ERRORS_PER_CELL = 200

#: Given configurations, what the target's own classes have against them: (index, path, message).
TargetValidator = Callable[[list[Tree]], list[tuple[int, str, str]]]


@dataclass
class PreflightResult:
    """What the check learnt of the sweep, beside its problems."""

    #: The params and command of the first trials that can be known before any has run.
    preview: list[tuple[Tree, list[str] | None]] = field(default_factory=list)
    repeats: int = 0  # trials of cells that turn out to be the same as others


class _TooManyErrors(Exception):
    """Ends the check of a cell."""


def check_configurations(
    spec: Spec, folder: SweepFolder, validate: TargetValidator | None, problems: Problems
) -> PreflightResult:
    """Draw the sweep's configurations, or a sample of them, and find those that could not run.

    Args:
        spec: The sweep. Warnings are added to it.
        folder: The sweep's folder, which commands may name. It is not touched.
        validate: Builds the target's own config classes from configurations, if the target has any.
        problems: Collects what is wrong.
    """
    checker = _Checker(spec, folder, validate, problems)
    checker.check_start_points()
    if not (problems or spec.partial):
        spec.warnings += unused_start_points(spec)
    checker.check_cells()
    return checker.result


class _Checker:
    def __init__(self, spec: Spec, folder: SweepFolder, validate: TargetValidator | None, problems: Problems) -> None:
        self.result = PreflightResult()
        self._spec = spec
        self._folder = folder
        self._validate = validate
        self._problems = problems
        self._batch: list[Tree] = []
        self._problem_counts: dict[tuple[str, str], int] = {}
        self._errors = 0
        self._all_enumerated = True  # whether each cell that fell short is known to hold no more
        self._taken: set[int] = set()

    def check_start_points(self) -> None:
        spec = self._spec
        if not spec.cells or spec.partial:
            return
        for index, start_point in enumerate(spec.search.start):
            for path in flatten(start_point):
                if not any(is_within(path, own) for own in spec.keys):
                    self._problems.add(
                        f"search.start[{index}]", f"unknown parameter {path!r}; {suggest(path, spec.keys)}"
                    )
            for path in spec.searched_paths:
                ranges = [cell.dimensions[path] for cell in spec.cells if path in cell.dimensions]
                value = lookup(start_point, path)
                if value is not MISSING and ranges and all(each.unit(value) is None for each in ranges):
                    message = f"{path} = {brief(value)} is not in its range ({ranges[0].describe()}); change either"
                    self._problems.add(f"search.start[{index}]", message)

    def check_cells(self) -> None:
        spec = self._spec
        short = []
        empty = 0
        points = spec.search.points(spec.searched_paths, spec.settings.seed)
        known: list[list[tuple[Cell, Candidate]]] = []  # each cell's first candidate, then each one's second, and so on
        for cell in spec.cells:
            self._errors = 0
            try:
                found, wanted = self._check_cell(cell, points, known)
            except _TooManyErrors:
                continue
            if cell.dimensions and not (found or self._errors):
                empty += 1
            has_other_limit = spec.settings.budget or spec.source.format.may_be_endless
            open_ended = spec.samples_in(cell) is None and not has_other_limit
            if found < wanted and not (self._errors or open_ended):
                short.append((cell, found))
        self._validate_batch()
        if empty == len(spec.cells) > 0:
            tried = "of the search" if self._all_enumerated else "that a search for one could find"
            remedy = "loosen it"
            if not self._all_enumerated and "==" in (spec.settings.where or ""):
                remedy += (
                    '. Ranges never meet an == exactly, so derive one value instead, as in c = { expr = "1 - a - b" }'
                )
            self._problems.add("where", f"it rejects every point {tried}, so nothing would run; {remedy}")
        self._warn_of_shortfall(short)
        rounds = ((cell, candidate) for row in known for cell, candidate in row)
        trials = ((cell, candidate, rep) for cell, candidate in rounds for rep in range(spec.reps_in(cell)))
        self.result.preview = [self._render(*trial) for trial in islice(trials, PREVIEWED)]
        if not spec.source.format.is_native:
            shown = self.result.preview
            self.result.preview = [(params, words and filled(words, spec.settings.env)) for params, words in shown]

    def _check_cell(
        self, cell: Cell, points: PointSequence, known: list[list[tuple[Cell, Candidate]]]
    ) -> tuple[int, int]:
        """Check a cell's candidates, add the first to `known`, and return how many were found and were wanted."""
        spec = self._spec
        samples = self._spec.samples_in(cell)
        sampler = CandidateSampler(spec=spec, cell=cell, points=points, taken=self._taken, on_error=self._on_error)
        fixed_order = not (spec.search.learns and cell.dimensions)
        thorough = fixed_order and not self._takes_any_point(cell)
        limit = max(MAX_DRAWN // len(spec.cells), _PROBES) if thorough and samples else _PROBES
        wanted = min(samples or PREVIEWED, max(limit, PREVIEWED if fixed_order else 0))
        found = 0
        start_points = start_values(spec, cell)
        if spec.search.plugin.builds_own_space:
            start_points = [cell.decode([0.5] * len(cell.dimensions))]
        certain = list(filter(None, map(sampler.admit, start_points)))
        for candidate in islice(_candidates(certain, sampler), wanted):
            self._taken.add(candidate.fingerprint)
            self._check(cell, candidate)
            if found < (PREVIEWED if fixed_order else len(certain)):
                if found == len(known):
                    known.append([])
                if len(known[found]) < PREVIEWED:
                    known[found].append((cell, candidate))
            found += 1
            if sampler.rejected > _MAX_REJECTED / len(spec.cells) + MAX_MISSES * 2:
                wanted = found  # the rest are checked as they are drawn
                break
        self._all_enumerated &= found == wanted or sampler.enumerated or not cell.dimensions
        if not thorough:
            for candidate in filter(None, map(sampler.admit, _extremes(cell))):
                self._check(cell, candidate)
        return found, wanted

    def _takes_any_point(self, cell: Cell) -> bool:
        """Whether its space has no end, and no type, template or expression could object to a point of it."""
        spec = self._spec
        if cell.size is not None or spec.shape.kind != "any" or spec.program.command or spec.settings.trial_name:
            return False
        return not (cell.scope.where or any(setting.expression or setting.when for setting in cell.varying.values()))

    def _on_error(self, error: InputError) -> None:
        for path, message in error.problems:
            self._add_problem(self._key_of(path), message)
        self._errors += 1
        if self._errors > _MAX_ERRORS_PER_CELL:
            raise _TooManyErrors

    def _add_problem(self, key: str, message: str) -> None:
        """A range that is wrong is wrong at every point; a few of them make that plain."""
        kind = (key, message[:20])
        before = len(self._problems)
        if self._problem_counts.get(kind, 0) < 3:
            self._problems.add(key, message)
            self._problem_counts[kind] = self._problem_counts.get(kind, 0) + len(self._problems) - before

    def _key_of(self, path: str) -> str:
        """Return the key of the sweep file that sets the parameter at this path."""
        keys = self._spec.keys
        if path in keys:
            return keys[path]
        if inner := next((own for own in keys if is_within(own, path)), None):
            return keys[inner]
        outer = next((own for own in keys if is_within(path, own)), None)
        return keys[outer] + path[len(outer) :] if outer else path

    def _check(self, cell: Cell, candidate: Candidate) -> None:
        spec = self._spec
        if spec.program.command or spec.settings.trial_name:
            self._render(cell, candidate, 0)
        if self._validate and spec.shape.is_built and not spec.partial:
            self._batch.append(spec.seeded(candidate.params, self._seed(cell, candidate, 0)))
            if len(self._batch) >= _BATCH:
                self._validate_batch()

    def _seed(self, cell: Cell, candidate: Candidate, rep: int) -> int:
        listed = self._spec.listed_seed(cell, rep)
        return self._spec.derived_seed(candidate.key, rep) if listed is None else listed

    def _render(self, cell: Cell, candidate: Candidate, rep: int) -> tuple[Tree, list[str] | None]:
        """Return a trial's parameters and command. A name or a command that cannot be written is a problem."""
        spec = self._spec
        seed = self._seed(cell, candidate, rep)
        key = "trial_name"
        params = spec.seeded(candidate.params, seed)
        try:
            name = spec.trial_name(cell, candidate.params, "ID", rep, seed)
            key = "command"
            configuration = Configuration(
                number=0, cell=cell.label, params=params, searched={}, version="", sweep_seed=0
            )
            trial = Trial(number=0, id="ID", name=name, configuration=configuration, rep=rep, seed=seed, launches=1)
            return params, make_job(spec, self._folder, trial, params, checkpoint=None).command
        except InputError as error:
            self._add_problem(key, error.problems[0][1])
            return params, None

    def _validate_batch(self) -> None:
        batch = self._batch
        self._batch = []
        if not (batch and self._validate):
            return
        for index, path, message in self._validate([self._spec.tagged(params) for params in batch]):
            values = ((own, lookup(batch[index], own)) for own in self._spec.varying or self._spec.keys)
            shown = " ".join(f"{own}={as_text(value)}" for own, value in values if value is not MISSING)[:200]
            remedy = "change the values, or leave them out with `where`"
            self._add_problem(
                self._key_of(path) if path else "params", f"{message} (the target refuses {shown}); {remedy}"
            )

    def _warn_of_shortfall(self, short: list[tuple[Cell, int]]) -> None:
        spec = self._spec
        same = [cell for cell, _ in short if not cell.dimensions]
        if same:
            self.result.repeats = sum(map(spec.reps_in, same))
            spec.warnings.append(f"{counted(len(same), 'cell')} would repeat another's configuration, and will not run")
        small = [found for cell, found in short if cell.dimensions]
        if small and not spec.search.plugin.builds_own_space:
            cells = counted(len(small), "cell")
            held = counted(min(small), "configuration")
            if self._all_enumerated:
                spec.warnings.append(f"the search space of {cells} will be exhausted early: it holds only {held}")
            else:
                spec.warnings.append(f"the search space of {cells} seems to be exhausted early: only {held} came up")


def _candidates(first: list[Candidate], sampler: CandidateSampler) -> Iterator[Candidate]:
    yield from {candidate.key: candidate for candidate in first}.values()
    yield from iter(sampler.next, None)


def _extremes(cell: Cell) -> Iterator[Tree]:
    """Each option and each end of each range, with the other parameters in the middle."""
    for column, distribution in enumerate(cell.dimensions.values()):
        for unit in (0.0, 1.0) if distribution.ordered else [each.centre for each in distribution.bins()]:
            yield cell.decode([unit if other == column else 0.5 for other in range(len(cell.dimensions))])
