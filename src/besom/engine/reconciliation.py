"""Fitting the work in a folder to the sweep as it is now written."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

from msgspec import structs

from besom.binding.coercion import rebind
from besom.common.errors import InputError
from besom.common.hashing import canonical, canonical_of_text, exact_text
from besom.common.trees import Tree, flatten, is_number, is_within, lookup, overlaps
from besom.engine.additions import Addition, make_addition
from besom.engine.candidate_sampler import Candidate, Unchanged, make_candidate, searched_values
from besom.space.cell import Cell, present
from besom.spec.sweep import Spec
from besom.state.events import Placement, TrialPlacement
from besom.state.sweep_state import SweepState
from besom.state.trials import Configuration, Trial


@dataclass(frozen=True, slots=True)
class _Aside:
    """Why a configuration has no place: in words, and the parameter whose value an edit has changed, if one has."""

    reason: str
    changed_param: str = ""


#: Where a configuration belongs and what the sweep makes of it, or why it has no place. It belongs to the cell with
#: that index, or else the user has added it.
_Place = tuple[int | Addition, Candidate | Unchanged] | _Aside


@dataclass
class Reconciliation:
    """What becomes of the folder's configurations and trials under the sweep as it is now written.

    Attributes:
        members: The configurations that are kept, each with the index of its cell and what that cell makes of it.
        additions: Those of the user's that are kept.
        placements: The configurations that move, are set aside or come back.
        trial_placements: The trials that do.
        kept: The trials that still count.
        aside: The number of trials that are set aside, by reason.
        respelt: The configurations that are kept, although a 1 of theirs is now 1.0, or the reverse.
    """

    members: list[tuple[Configuration, int, Candidate | Unchanged]] = field(default_factory=list)
    additions: dict[Configuration, Addition] = field(default_factory=dict)
    placements: list[Placement] = field(default_factory=list)
    trial_placements: list[TrialPlacement] = field(default_factory=list)
    kept: list[Trial] = field(default_factory=list)
    aside: Counter[str] = field(default_factory=Counter)
    respelt: set[Configuration] = field(default_factory=set)

    def candidates(self) -> Iterator[tuple[Configuration, Candidate | Unchanged]]:
        """Yield each configuration that is kept, the members first, with what the sweep makes of it."""
        for configuration, _, candidate in self.members:
            yield configuration, candidate
        for configuration, addition in self.additions.items():
            yield configuration, addition.candidate


def target_changed(spec: Spec, state: SweepState) -> bool:
    """Return whether this `version` last ran with another function or command."""
    earlier = state.targets.get(spec.settings.version, spec.program.identity)
    if earlier.startswith("detaching:"):  # release 0.1.0 put this in place of a detached script's name
        return earlier.partition(":")[2] != spec.program.identity.partition(":")[2]
    return earlier != spec.program.identity


def refuse_changed_target(spec: Spec, state: SweepState) -> None:
    """Raise InputError if the target has changed and has results, which would pass for the new target's."""
    version = spec.settings.version
    if not target_changed(spec, state):
        return
    trials = (trial for trial in state.trials.values() if trial.configuration.version == version)
    if any(trial.status in ("done", "stopped", "running") or trial.checkpoints for trial in trials):
        raise InputError(
            f"it was {state.targets[version]!r} when this sweep's trials ran, and is now {spec.program.identity!r}. "
            "Change `version` to set their results aside, or pass --keep-results if they still hold",
            "command" if spec.program.command else "optuna" if spec.settings.optuna else "function",
        )


def reconcile(spec: Spec, state: SweepState) -> Reconciliation:
    """Find each earlier configuration's cell in the sweep, or the reason why it has none. Nothing is changed."""
    result = Reconciliation()
    if not state.configurations:
        return result
    locator = _Locator(spec)
    places = {
        configuration: locator.locate(configuration)
        for configuration in state.configurations
        if not configuration.confirms
    }
    result.respelt = locator.respelt
    _set_duplicates_aside(places, result.respelt)
    for configuration, place in places.items():
        if isinstance(place, _Aside):
            result.aside[place.reason] += len(configuration.trials)
            if _Aside(configuration.aside, configuration.changed_param) != place:
                result.placements.append(
                    Placement(configuration.number, configuration.cell, place.reason, changed_param=place.changed_param)
                )
        else:
            home, candidate = place
            _keep(spec, configuration, home, candidate, result)
    moves = {placement.configuration: placement for placement in result.placements}
    for confirmation in state.configurations:  # a confirmation goes where its original does
        original = confirmation.confirms
        if original is None:
            continue
        if move := moves.get(original.number):
            result.placements.append(structs.replace(move, configuration=confirmation.number))
        place = places[original]
        if isinstance(place, _Aside):
            result.aside[place.reason] += len(confirmation.trials)
        else:
            result.kept += confirmation.trials
    return result


def _set_duplicates_aside(places: dict[Configuration, _Place], respelt: set[Configuration]) -> None:
    """Of configurations that are now the same, as when `ignore` has grown, keep the one with the most results."""
    owners: dict[int, Configuration] = {}
    for configuration, place in places.items():
        if isinstance(place, _Aside) or configuration.parent is not None:
            continue
        _, candidate = place
        rival = owners.setdefault(candidate.fingerprint, configuration)
        if rival is not configuration:
            winner, loser = sorted((rival, configuration), key=lambda each: (each in respelt, -_done_count(each)))
            owners[candidate.fingerprint] = winner
            places[loser] = _Aside("another configuration is now the same")


def _done_count(configuration: Configuration) -> int:
    return sum(trial.status == "done" for trial in configuration.trials)


def _keep(
    spec: Spec,
    configuration: Configuration,
    home: int | Addition,
    candidate: Candidate | Unchanged,
    result: Reconciliation,
) -> None:
    if isinstance(home, Addition):
        cell = replace(home.cell, label=home.label)
        result.additions[configuration] = home
    else:
        cell = spec.cells[home]
        result.members.append((configuration, home, candidate))
    params = None  # unless the target has gained defaults
    if candidate.params != configuration.params:
        rebound = rebind(spec.shape, configuration.params)
        if rebound != configuration.params:
            params = rebound
    if configuration.aside or exact_text(configuration.cell) != exact_text(cell.label) or params is not None:
        result.placements.append(
            Placement(configuration=configuration.number, cell=cell.label, aside="", params=params)
        )
    free = dict.fromkeys(spec.rep_numbers(cell))
    for trial in configuration.trials:
        rep = _rep_of(spec, cell, trial, free)
        if rep is None:
            rep = trial.rep
            reason = "its rep or seed is no longer in the sweep"
            result.aside[reason] += 1
        else:
            reason = ""
            del free[rep]
            result.kept.append(trial)
        if (trial.rep_aside, trial.rep) != (reason, rep):
            result.trial_placements.append(TrialPlacement(trial.id, rep, reason))


def _rep_of(spec: Spec, cell: Cell, trial: Trial, free: dict[int, None]) -> int | None:
    """Return the free rep that a trial now is, if any. A listed seed is known by its value, not by its position."""
    if cell.seeds:
        return next((rep for rep in free if spec.listed_seed(cell, rep) == trial.seed), None)
    return trial.rep if trial.rep in free and not trial.listed_seed else None


class _Locator:
    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        self._by_label = {canonical(cell.label): index for index, cell in enumerate(spec.cells)}
        self._searching = [index for index, cell in enumerate(spec.cells) if cell.dimensions]
        self._by_key: dict[str, tuple[int, Candidate]] = {}
        self.respelt: set[Configuration] = set()
        for index, cell in enumerate(spec.cells):
            if not cell.dimensions and (candidate := self._candidate(cell, {})):
                self._by_key.setdefault(candidate.key, (index, candidate))

    def locate(self, configuration: Configuration) -> _Place:
        """Return the configuration's place in the sweep as it is now written."""
        spec = self._spec
        if configuration.version != spec.settings.version:
            return _Aside("this rerun replaces an earlier one" if spec.source.pinned else "`version` has changed")
        if configuration.sweep_seed != spec.settings.seed:
            return self._aside(configuration, "`seed` has changed")
        if configuration.seed_param != spec.seed_path:
            return self._aside(configuration, "the parameter that receives its seed has changed")
        try:
            params = rebind(spec.shape, configuration.params)
        except InputError as error:
            return _Aside(f"the target no longer takes its {error.problems[0][0]}")
        key = spec.identity(params)
        if configuration.added is not None:
            return self._locate_addition(configuration, params, key)
        if key in self._by_key:
            return self._by_key[key]
        respelt_place = self._by_canonical_key.get(canonical_of_text(key))
        former_cell = self._by_label.get(canonical(configuration.cell))
        for index in self._searching if former_cell is None else (former_cell, *self._searching):
            cell = spec.cells[index]
            if _could_hold(cell, params, spec):
                candidate = self._candidate(cell, searched_values(cell, configuration.searched, params))
                if candidate and candidate.key == key:
                    return index, _without_copies(spec, candidate, configuration)
                if candidate and not respelt_place and canonical_of_text(candidate.key) == canonical_of_text(key):
                    respelt_place = index, candidate
        # Writing 1 as 1.0 seldom means another experiment, so results are kept. It may well be the cure for a failure.
        if respelt_place and any(trial.status in ("done", "stopped") for trial in configuration.trials):
            self.respelt.add(configuration)
            return respelt_place
        return self._reason_for_no_cell(configuration, params, former_cell)

    def _locate_addition(self, configuration: Configuration, params: Tree, key: str) -> _Place:
        """It stays whatever the ranges are, for as long as its values and the sweep's others still make it."""
        try:
            addition = make_addition(self._spec, {}, like=configuration)
        except InputError as error:
            return _Aside(f"the sweep no longer takes the values that were added ({error.problems[0][0] or '`where`'})")
        if canonical_of_text(addition.candidate.key) == canonical_of_text(key):
            return addition, addition.candidate
        paths = self._differing_paths(params, addition.candidate.params)
        return _changed(next(iter(paths), "cell"))

    def _differing_paths(self, old_params: Tree, new_params: Tree) -> list[str]:
        old = flatten(old_params)
        new = flatten(new_params)
        differing = [path for path in old | new if _text(old, path) != _text(new, path)]
        return [path for path in differing if not any(is_within(path, each) for each in self._spec.settings.ignore)]

    @cached_property
    def _by_canonical_key(self) -> dict[str, tuple[int, Candidate]]:
        return {canonical_of_text(key): place for key, place in self._by_key.items()}

    def _candidate(self, cell: Cell, searched: Tree) -> Candidate | None:
        try:
            return make_candidate(self._spec, cell, searched)
        except InputError:
            return None

    def _reason_for_no_cell(self, configuration: Configuration, params: Tree, former_cell: int | None) -> _Aside:
        if former_cell is None and configuration.cell.keys() == self._spec.cells[0].label.keys():
            return self._aside(configuration, "its cell is no longer in the sweep")
        cell = self._spec.cells[former_cell or 0]
        candidate = self._candidate(cell, searched_values(cell, configuration.searched, params))
        if candidate is None:
            return self._aside(configuration, "`where` now rejects it")
        differing = self._differing_paths(params, candidate.params)
        path = next((path for path in differing if path not in cell.label), next(iter(differing), "cell"))
        if path not in cell.dimensions:
            return _changed(path)
        return self._aside(configuration, f"its {path} is outside the range")

    def _aside(self, configuration: Configuration, reason: str) -> _Aside:
        """Set it aside for a reason other than a constant, though the same edit may have changed one of those too."""
        spec = self._spec
        former_cell = self._by_label.get(canonical(configuration.cell))
        cell = spec.cells[former_cell or 0]
        try:
            old = rebind(spec.shape, configuration.params)
            new = spec.bind(present(cell.resolve(searched_values(cell, configuration.searched, old))))
        except InputError:
            return _Aside(reason)
        not_constant = [*cell.label, *cell.varying, *configuration.cell, *flatten(configuration.searched)]
        not_constant += [*(configuration.added or ()), *filter(None, (spec.seed_path, configuration.seed_param))]
        if former_cell is None:
            not_constant += cell.scope.derived
        differing = self._differing_paths(old, new)
        constants = (path for path in differing if not any(overlaps(path, other) for other in not_constant))
        return _Aside(reason, changed_param=next(constants, ""))


def _changed(path: str) -> _Aside:
    return _Aside(f"{path} has changed", changed_param=path)


def _without_copies(spec: Spec, candidate: Candidate, configuration: Configuration) -> Candidate | Unchanged:
    has_equal_values = candidate.params == configuration.params and candidate.searched == configuration.searched
    if has_equal_values and candidate.key == spec.identity(configuration.params):  # 1 equals 1.0, but has another key
        return Unchanged(configuration, candidate.fingerprint)
    return candidate


def _text(flat: Tree, path: str) -> str | None:
    return exact_text(flat[path]) if path in flat else None


def _could_hold(cell: Cell, params: Tree, spec: Spec) -> bool:
    """A quick test on the cell's numbers, which spares most cells the full one."""
    numbers = ((path, value) for path, value in cell.label.items() if is_number(value))
    return all(lookup(params, path, value) == value or path in spec.settings.ignore for path, value in numbers)
