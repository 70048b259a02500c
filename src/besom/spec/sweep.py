"""A sweep that has been read and checked, and what it makes of each configuration."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from besom.binding.coercion import bind
from besom.binding.config_files import NATIVE_KINDS
from besom.binding.original_values import OriginalValues
from besom.binding.script_options import ScriptOptions
from besom.binding.shapes import Shape
from besom.binding.tags import TYPE_KEY, decode, leaves
from besom.binding.templates import Template, as_text
from besom.common.errors import InputError, brief
from besom.common.hashing import canonical, canonical_of_text, digest, exact_text
from besom.common.trees import MISSING, Tree, is_number, is_within, lookup, nest, with_value
from besom.common.units import parse_seconds
from besom.schedule.options import ScheduleOptions
from besom.search.options import SearchOptions
from besom.space.cell import Cell, present
from besom.space.distributions import Numeric
from besom.space.expressions import Expression
from besom.spec.bounds import read_bounds
from besom.spec.program import Program
from besom.spec.settings import Settings
from besom.spec.source import Source
from besom.state.attempts import Objective
from besom.state.events import Bound, Definition, Imported, Range

_LONGEST_DEFAULT_NAME = 80
_LONGEST_VALUE_IN_A_NAME = 24


@dataclass
class Spec:
    """A sweep that has been read and checked.

    Attributes:
        source: The sweep as it was written.
        settings: Its keys.
        program: What it runs.
        shape: The type of the target's config.
        base: The config that the parameters override.
        cells: The things that it compares.
        search: Its search options, with "auto" resolved.
        searched_paths: The searched parameters of all cells, which therefore get the same points.
        seed_path: The parameter that receives a trial's seed.
        keys: For each path that the sweep sets, the key of the file that does so.
        partial: Whether some of it could not be read, so that it is good only for finding more problems.
        custom_searcher: The class of a searcher that is the user's own.
        warnings: What is probably a mistake in it.
        given: Its values with the types that the user gave.
        earlier: The results that `learn_from` names, once the driver has read them.
    """

    source: Source
    settings: Settings
    program: Program
    shape: Shape
    base: Tree
    cells: list[Cell]
    search: SearchOptions
    searched_paths: list[str]
    seed_path: str | None
    keys: dict[str, str]
    partial: bool = False
    custom_searcher: Callable[..., Any] | None = None
    warnings: list[str] = field(default_factory=list)
    given: OriginalValues | None = None
    earlier: Sequence[Imported] = ()

    @property
    def name(self) -> str:
        """The sweep's name, which is also that of its folder."""
        return self.settings.name or self.source.default_name

    @property
    def workdir(self) -> Path:
        """The folder in which trials start."""
        return self.source.workdir or self.source.root

    @property
    def script_options(self) -> ScriptOptions:
        """How the command's script declares its options."""
        return self.program.script_options

    @property
    def is_hydra_multirun(self) -> bool:
        """Whether besom's Hydra sweeper wrote the command."""
        return self.program.command is not None and "hydra/sweeper=besom" in self.program.command.words

    @cached_property
    def passes_overrides(self) -> bool:
        """Whether the command takes the parameters as Hydra's overrides."""
        return self.program.command is not None and "overrides" in self.program.command.paths

    @cached_property
    def objectives(self) -> list[Objective]:
        """The metrics to optimize: first those to minimize, then those to maximize."""
        window = self.settings.score_window
        minimized = [Objective(name, maximize=False, window=window) for name in self.settings.minimize]
        return minimized + [Objective(name, maximize=True, window=window) for name in self.settings.maximize]

    @cached_property
    def bounds(self) -> list[Bound]:
        """The limits that a configuration has to keep in order to win."""
        return read_bounds(self.settings.require)

    @cached_property
    def measured_metrics(self) -> list[str]:
        """The metrics that the bounds and the cost read."""
        names = [*(bound.metric for bound in self.bounds), self.settings.cost]
        return list(dict.fromkeys(filter(None, names)))

    @cached_property
    def objectives_as_written(self) -> list[str]:
        """The names of the objectives, in the order in which the sweep gives them."""
        keys = (key for key in self.source.table if key in ("minimize", "maximize"))
        return [name for key in keys for name in getattr(self.settings, key)]

    @cached_property
    def save_seconds(self) -> float | None:
        """The time between checkpoints, unless they are saved every so many steps."""
        every = self.settings.checkpoints.every
        return None if is_number(every) else parse_seconds(every)

    @cached_property
    def varying(self) -> list[str]:
        """The paths that tell configurations apart: those of lists and axes, then the searched ones."""
        first = self.cells[0].label
        differing: dict[str, None] = {}
        for cell in self.cells:
            for path in (*first, *cell.label):
                if path not in differing and not _same(first.get(path, MISSING), cell.label.get(path, MISSING)):
                    differing[path] = None
        in_written_order = {path: None for cell in self.cells[:1000] for path in cell.label if path in differing}
        listed = list(in_written_order | differing)
        searched = {path for cell in self.cells for path in cell.dimensions}
        return [*listed, *(path for path in self.keys if path in searched and path not in differing)]

    @property
    def learns(self) -> bool:
        """Whether a searcher chooses points from results."""
        return self.search.learns and bool(self.searched_paths)

    @cached_property
    def adapts(self) -> bool:
        """Whether results decide which trials there are, or how far they go."""
        return self.learns or self.settings.schedule is not None

    @cached_property
    def is_fixed(self) -> bool:
        """Whether every trial is known before any has run, and nothing can end the sweep early."""
        settings = self.settings
        if self.source.format.may_be_endless and self.planned_trials() is None:
            return False
        may_end_early = settings.budget or settings.fail_fast or settings.stop_at is not None
        return not (self.adapts or settings.confirm or may_end_early)

    def samples_in(self, cell: Cell) -> int | None:
        """Return the most configurations that a cell is to have, or None if only a budget limits them."""
        if not cell.dimensions:
            return 1
        return self.search.limit_samples(self.settings.samples)

    @cached_property
    def max_step_expression(self) -> Expression | None:
        """What gives each cell its `max_step`, if the schedule has an expression for that."""
        source = self.settings.schedule.max_step_expression if self.settings.schedule else None
        return Expression(source) if source else None

    def schedule_in(self, cell: Cell) -> ScheduleOptions | None:
        """Return the schedule with the cell's own `max_step`. Cells that have the same get the same object."""
        schedule = self.settings.schedule
        if schedule is None or self.max_step_expression is None:
            return schedule
        max_step = cell.scope.evaluate(self.max_step_expression, cell.fixed, "schedule.max_step")
        if canonical(max_step) not in self._schedules:
            self._schedules[canonical(max_step)] = schedule.with_max_step(max_step)
        return self._schedules[canonical(max_step)]

    @cached_property
    def _schedules(self) -> dict[str, ScheduleOptions]:
        return {}

    def max_step_in(self, cell: Cell) -> float | None:
        """Return the step at which a full training ends in a cell, if the schedule names one."""
        schedule = self.schedule_in(cell)
        return schedule.max_step if schedule else None

    def max_step_for(self, params: Tree) -> float | None:
        """Return the step at which a full training with these parameters ends, if the schedule names one."""
        schedule = self.settings.schedule
        if schedule is None or self.max_step_expression is None:
            return schedule.max_step if schedule else None
        max_step = self.max_step_expression.evaluate(lambda name: lookup(params, name, None))
        if not is_number(max_step) or not max_step > 0:
            raise InputError(f"it comes to {brief(max_step)}; make it a number above 0", "schedule.max_step")
        return float(max_step)

    def reps_in(self, cell: Cell) -> int:
        """Return the number of seeds for each configuration of a cell."""
        return len(cell.seeds) if cell.seeds and len(cell.seeds) > 1 else self.settings.reps

    def rep_numbers(self, cell: Cell) -> Sequence[int]:
        """Return the numbers of a cell's reps. A rerun keeps the original's, since a program may pick a fold by it."""
        pinned = self.source.pinned
        if pinned and len(pinned.seeds) == self.reps_in(cell):
            return list(pinned.seeds)
        return range(self.reps_in(cell))

    def listed_seed(self, cell: Cell, rep: int) -> int | None:
        """Return a rep's seed, if the sweep lists the seeds itself."""
        if self.source.pinned and rep in (numbers := self.rep_numbers(cell)):
            rep = numbers.index(rep)
        return cell.seeds[rep % len(cell.seeds)] if cell.seeds else None

    def derived_seed(self, key: str, rep: int) -> int:
        """Return the seed that besom gives to a rep of the configuration whose identity is `key`."""
        if self.settings.paired_seeds:
            return _seed(self.settings.seed, rep)
        return _seed(self.settings.seed, rep, canonical_of_text(key))

    def bind(self, values: Tree) -> Tree:
        """Lay values by dotted path over the base and the defaults, and check their types. The seed is left out."""
        nested = _nest_beside_groups if self.passes_overrides else self.source.format.nest
        if self.source.interpolations:
            values = self._with_interpolations(values)
        if self.seed_path is None:
            return bind(self.shape, self.base, nested(values), self.partial)
        tree = bind(self.shape, self.base, nested(values | {self.seed_path: 0}), self.partial)
        return with_value(tree, self.seed_path, MISSING)

    def seeded(self, params: Tree, seed: int) -> Tree:
        """Return a configuration's parameters with a trial's seed in them."""
        if self.seed_path is None:
            return params
        params = with_value(params, self.seed_path, seed)
        for interpolations in self.source.interpolations:
            swept = {path: lookup(params, path) for path in (*self.keys, self.seed_path)}
            changes = interpolations.changes(present(swept), self._interpolates(interpolations.prefix))
            for path, value in changes.items():
                if value != lookup(params, path):
                    params = with_value(params, path, value)
        return params

    def _with_interpolations(self, values: Tree) -> Tree:
        """With the values of the base that follow these. Those that follow the seed do so in `seeded`."""
        seeded = values
        if self.seed_path and type(lookup(self.base, self.seed_path)) is not int:
            seeded = values | {self.seed_path: 0}
        changes: Tree = {}
        for interpolations in self.source.interpolations:
            changes |= interpolations.changes(seeded, self._interpolates(interpolations.prefix))
        return {path: value for path, value in values.items() if not any(is_within(path, c) for c in changes)} | changes

    def _interpolates(self, path: str) -> bool:
        """Return whether the target reads the values under a path through OmegaConf again."""
        shape = self.shape
        for name in filter(None, path.split(".")):
            if field := shape.field_named(name):
                shape = shape.fields[field].shape
        return self.passes_overrides or any(each.name == "DictConfig" for each in (shape, *shape.parts))

    def identity(self, params: Tree) -> str:
        """Return text that is equal for configurations which are the same experiment."""
        for path in self.settings.ignore:
            params = _without(params, path)
        return exact_text(_without(params, self.seed_path) if self.seed_path else params)

    def delivered(self, params: Tree) -> Tree:
        """Return plain values with Python objects in place of their labels."""
        return decode(params, self.source.objects)  # type: ignore[no-any-return]

    def tagged(self, params: Tree) -> Tree:
        """Return parameters with the types that the user gave. It is the same dict if JSON holds them all."""
        return self.given.tagged(params) if self.given else params

    def flat_values(self, params: Tree) -> Tree:
        """Return parameters by dotted path, each as the user gave it."""
        flat = leaves(self.tagged(params))
        return {path: decode(value, self.source.objects) for path, value in flat.items() if not path.endswith(TYPE_KEY)}

    @property
    def config_suffix(self) -> str:
        """The suffix of the file that {config} names."""
        base = self.settings.base
        suffix = Path(base).suffix.lower() if isinstance(base, str) else ""
        return suffix if suffix in NATIVE_KINDS else ".json"  # a base of another kind is refused, but checks go on

    @cached_property
    def name_template(self) -> Template | None:
        """The template of the trials' names, if the sweep has one."""
        return None if self.settings.trial_name is None else Template(self.settings.trial_name)

    def trial_name(self, cell: Cell, params: Tree, trial: str, rep: int, seed: int, added: Collection[str] = ()) -> str:
        """Return a trial's name: from the template, or else from the values that vary and those that were `added`."""
        special = {"trial.id": trial, "trial.rep": rep, "trial.seed": seed}
        template = self.name_template
        seeded = self.seeded(params, seed)
        if template is None:
            name = self._default_name(cell, params, added)
        else:
            name = template.render(lambda path: special[path] if path in special else lookup(seeded, path, None))
        tells_reps_apart = template is not None and not {*special, self.seed_path}.isdisjoint(template.paths)
        return name if self.reps_in(cell) == 1 or tells_reps_apart else f"{name}_r{rep}"

    @cached_property
    def _short_names(self) -> dict[str, str]:
        ends = {path: path.removesuffix("." + TYPE_KEY).rpartition(".")[2] for path in self.varying}
        uses = Counter(ends.values())
        return {path: end if uses[end] == 1 else path for path, end in ends.items()}

    def _default_name(self, cell: Cell, params: Tree, added: Collection[str]) -> str:
        parts = []
        others = {path: path.rpartition(".")[2] for path in added if path not in self._short_names}
        for path, short in (self._short_names | others).items():
            if path not in cell.label and path not in cell.dimensions and path not in added:
                continue
            value = lookup(params, path, cell.label.get(path, MISSING))
            if value is MISSING:
                continue
            text = f"{value:.3g}" if isinstance(value, float) else re.sub(r"[^\w.+]+", "-", as_text(value))
            separator = "" if type(value) in (int, float) else "-"
            parts.append(short + separator + text.strip("-")[:_LONGEST_VALUE_IN_A_NAME].rstrip("-"))
        return "_".join(parts)[:_LONGEST_DEFAULT_NAME] or self.name

    def planned_trials(self) -> int | None:
        """Return the number of trials, or None if only a budget or the user ends the search."""
        total = 0
        for cell in self.cells:
            samples = self.samples_in(cell)
            if samples is None:
                return None
            total += samples * self.reps_in(cell)
        return total

    def definition(self) -> Definition:
        """Return the sweep as the journal records it."""
        settings = self.settings
        written = {"params": settings.params, "axes": settings.axes, "where": settings.where}
        written["parameters"] = self.source.format.written
        return Definition(
            name=self.name,
            target=self.program.identity,
            version=settings.version,
            seed=settings.seed,
            tags=list(dict.fromkeys([self.name, *settings.tags])),
            objectives=self.objectives,
            score=settings.score_rule,
            aggregate=settings.aggregate,
            cells=len(self.cells),
            planned=self.planned_trials(),
            varying=self.varying,
            seed_param=self.seed_path,
            columns=settings.columns,
            search=self.search.model_dump(exclude_defaults=True) if self.searched_paths else {},
            schedule=settings.schedule.model_dump(exclude_none=True) if settings.schedule else {},
            space={key: value for key, value in (written | {"overrides": self.source.overrides}).items() if value},
            ranges=self._ranges(),
            require=self.bounds,
            cost=settings.cost or "",
            cost_budget=settings.cost_budget,
        )

    def _ranges(self) -> dict[str, Range]:
        """The span of each searched number, over all cells."""
        ranges: dict[str, Range] = {}
        distinct = dict.fromkeys(item for cell in self.cells for item in cell.dimensions.items())
        for path, distribution in distinct:
            if not isinstance(distribution, Numeric) or not distribution.bounds:
                continue
            own = Range(*distribution.bounds)
            other = ranges.get(path) or own
            ranges[path] = Range(
                low=min(own.low, other.low),
                high=max(own.high, other.high),
                log=own.log and other.log,
                stepped=own.stepped and other.stepped,
            )
        return ranges


def _nest_beside_groups(values: Tree) -> Tree:
    """Nest values by dotted path. Hydra takes `db=mysql` with `db.user=me`, so the second stays beside the first."""
    groups = [path for path, value in values.items() if isinstance(value, str)]
    members = {path: value for path, value in values.items() if any(path.startswith(f"{group}.") for group in groups)}
    return nest({path: value for path, value in values.items() if path not in members}) | members


@lru_cache(maxsize=1024)
def _seed(*parts: int | str) -> int:
    return digest("seed", *parts) >> 33


def _same(one: Any, other: Any) -> bool:
    return one is other or (one == other and exact_text(one) == exact_text(other))  # to Python, True is 1


def _without(tree: Tree, path: str) -> Tree:
    """Without a path, and without the groups that only it filled."""
    while path:
        tree = with_value(tree, path, MISSING)
        path = path.rpartition(".")[0]
        if lookup(tree, path) != {}:
            break
    return tree
