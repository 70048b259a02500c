"""Fitting the work in a folder to the sweep as it is now written."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property

from besom.binding.coercion import rebind
from besom.common.errors import InputError
from besom.common.hashing import canonical, canonical_of_text, exact_text
from besom.common.trees import Tree, flatten, is_number, lookup
from besom.engine.candidate_sampler import Candidate, make_candidate, searched_values
from besom.space.cell import Cell
from besom.spec.sweep import Spec
from besom.state.events import Placement, TrialPlacement
from besom.state.sweep_state import SweepState
from besom.state.trials import Configuration, Trial


@dataclass
class Reconciliation:
    members: list[tuple[Configuration, int, Candidate]] = field(default_factory=list)  # with the index of its cell
    placements: list[Placement] = field(default_factory=list)
    trial_placements: list[TrialPlacement] = field(default_factory=list)
    kept: list[Trial] = field(default_factory=list)
    aside: Counter[str] = field(default_factory=Counter)  # trials, by reason
    respelt: set[Configuration] = field(default_factory=set)  # kept, although a 1 of theirs is now 1.0, or the reverse


def target_changed(spec: Spec, state: SweepState) -> bool:
    earlier = state.targets.get(spec.settings.version, spec.program.identity)
    if earlier.startswith("detaching:"):  # release 0.1.0 put this in place of a detached script's name
        return earlier.partition(":")[2] != spec.program.identity.partition(":")[2]
    return earlier != spec.program.identity


def refuse_changed_target(spec: Spec, state: SweepState) -> None:
    """Results of one program must not pass for another's."""
    version = spec.settings.version
    results = (t for t in state.trials.values() if t.configuration.version == version)
    if target_changed(spec, state) and any(
        t.status in ("done", "stopped", "running") or t.checkpoints for t in results
    ):
        raise InputError(
            f"it was {state.targets[version]!r} when this sweep's trials ran, and is now {spec.program.identity!r}. "
            "Change `version` to set their results aside, or pass --keep-results if they still hold",
            "command" if spec.program.command else "function",
        )


def reconcile(spec: Spec, state: SweepState) -> Reconciliation:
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
    owners: dict[str, Configuration] = {}
    for configuration, place in places.items():
        if not isinstance(place, str) and configuration.parent is None:
            rival = owners.setdefault(place[1].key, configuration)
            if rival is not configuration:  # as when `ignore` has grown
                winner, loser = sorted((rival, configuration), key=lambda each: (each in result.respelt, -_done(each)))
                owners[place[1].key], places[loser] = winner, "another configuration is now the same"
    for configuration, place in places.items():
        if isinstance(place, str):
            result.aside[place] += len(configuration.trials)
            if configuration.aside != place:
                result.placements.append(Placement(configuration.number, configuration.cell, place))
        else:
            _keep(spec, configuration, *place, result)
    moves = {placement.configuration: placement for placement in result.placements}
    for repeat in state.configurations:  # a confirmation goes where its original does
        if original := repeat.confirms:
            if move := moves.get(original.number):
                result.placements.append(Placement(repeat.number, move.cell, move.aside, move.params))
            if isinstance(place := places[original], str):
                result.aside[place] += len(repeat.trials)
            else:
                result.kept += repeat.trials
    return result


def _done(configuration: Configuration) -> int:
    return sum(trial.status == "done" for trial in configuration.trials)


def _keep(spec: Spec, configuration: Configuration, index: int, candidate: Candidate, result: Reconciliation) -> None:
    cell = spec.cells[index]
    result.members.append((configuration, index, candidate))
    params = rebind(spec.shape, configuration.params) if candidate.params != configuration.params else None
    params = None if params == configuration.params else params
    if configuration.aside or exact_text(configuration.cell) != exact_text(cell.label) or params is not None:
        result.placements.append(Placement(configuration.number, cell.label, "", params))
    free = dict.fromkeys(range(spec.reps_in(cell)))
    for trial in configuration.trials:
        rep = _rep_of(spec, cell, trial, free)
        reason = "" if rep is not None else "its rep or seed is no longer in the sweep"
        if rep is None:
            result.aside[reason] += 1
        else:
            del free[rep]
            result.kept.append(trial)
        if (trial.rep_aside, trial.rep) != (reason, trial.rep if rep is None else rep):
            result.trial_placements.append(TrialPlacement(trial.id, trial.rep if rep is None else rep, reason))


def _rep_of(spec: Spec, cell: Cell, trial: Trial, free: dict[int, None]) -> int | None:
    """A listed seed is known by its value, wherever it stands in the list."""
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

    def locate(self, configuration: Configuration) -> tuple[int, Candidate] | str:
        """Its cell's index and what that cell makes of it, or why it has no cell."""
        spec = self._spec
        if configuration.version != spec.settings.version:
            return "`version` has changed"
        if configuration.sweep_seed != spec.settings.seed:
            return "`seed` has changed"
        if configuration.seed_param != spec.seed_path:
            return "the parameter that receives its seed has changed"
        try:
            params = rebind(spec.shape, configuration.params)
        except InputError as error:
            return f"the target no longer takes its {error.problems[0][0]}"
        key = spec.identity(params)
        if key in self._by_key:
            return self._by_key[key]
        near = self._by_canonical_key.get(canonical_of_text(key))
        former = self._by_label.get(canonical(configuration.cell))
        for index in self._searching if former is None else (former, *self._searching):
            cell = spec.cells[index]
            if _could_hold(cell, params, spec):
                candidate = self._candidate(cell, searched_values(cell, configuration.searched, params))
                if candidate and candidate.key == key:
                    return index, candidate
                if candidate and not near and canonical_of_text(candidate.key) == canonical_of_text(key):
                    near = index, candidate
        # Writing 1 as 1.0 seldom means another experiment, so results are kept. It may well be the cure for a failure.
        if near and any(trial.status in ("done", "stopped") for trial in configuration.trials):
            self.respelt.add(configuration)
            return near
        return self._reason(configuration, params, former)

    @cached_property
    def _by_canonical_key(self) -> dict[str, tuple[int, Candidate]]:
        return {canonical_of_text(key): place for key, place in self._by_key.items()}

    def _candidate(self, cell: Cell, searched: Tree) -> Candidate | None:
        try:
            return make_candidate(self._spec, cell, searched)
        except InputError:
            return None

    def _reason(self, configuration: Configuration, params: Tree, former: int | None) -> str:
        if former is None and configuration.cell.keys() == self._spec.cells[0].label.keys():
            return "its cell is no longer in the sweep"
        cell = self._spec.cells[former or 0]
        candidate = self._candidate(cell, searched_values(cell, configuration.searched, params))
        if candidate is None:
            return "`where` now rejects it"
        old, new = flatten(params), flatten(candidate.params)
        differing = [path for path in old | new if _text(old, path) != _text(new, path)]
        differing = [path for path in differing if path not in self._spec.settings.ignore]
        path = next((path for path in differing if path not in cell.label), next(iter(differing), "cell"))
        return f"its {path} is outside the range" if path in cell.dimensions else f"{path} has changed"


def _text(flat: Tree, path: str) -> str | None:
    return exact_text(flat[path]) if path in flat else None


def _could_hold(cell: Cell, params: Tree, spec: Spec) -> bool:
    """A quick test on the cell's numbers, which spares most cells the full one."""
    numbers = ((path, value) for path, value in cell.label.items() if is_number(value))
    return all(lookup(params, path, value) == value or path in spec.settings.ignore for path, value in numbers)
