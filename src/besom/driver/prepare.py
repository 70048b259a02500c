"""From a sweep as written to one that is checked and ready to run. Nothing here touches its folder."""

from __future__ import annotations

import os
import pickle
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from importlib import import_module
from itertools import takewhile
from pathlib import Path

from besom.binding.shapes import Shape
from besom.common.errors import InputError, Problems, brief, reading, suggest
from besom.driver import pickling
from besom.driver.custom_searcher import load_custom_searcher
from besom.driver.script.capturing import capture
from besom.engine.preflight import PreflightResult, check_configurations
from besom.executors.local import LocalExecutor
from besom.executors.machine import DEVICES_VARIABLE, MOST_WORKERS, Slots, divide_into_slots
from besom.runner.channel import Loaded, Target
from besom.runner.loading import is_loading
from besom.spec.clusters import RayOptions, SlurmOptions, read_ray, read_slurm
from besom.spec.resolve import resolve
from besom.spec.settings import Settings, misplaced_key, read_settings
from besom.spec.source import Source
from besom.spec.sweep import Spec
from besom.spec.targets import Program, read_program
from besom.store.folder import SweepFolder

EXECUTORS = ("local", "slurm", "ray")
_LONGEST_VARIABLE = 128_000  # Linux allows 128 KiB, with the name


@dataclass
class Prepared:
    spec: Spec
    folder: SweepFolder
    findings: PreflightResult
    slots: Slots
    target: Target
    executor: LocalExecutor
    loaded: Loaded | None  # if the target is a function
    slurm: SlurmOptions
    ray: RayOptions


@contextmanager
def prepare(
    source: Source,
    dir: str | os.PathLike[str] | None,
    workers: int | None,
    on: str,
    to_run: bool = True,
    preload: Sequence[str] = (),
) -> Iterator[Prepared]:
    """Raises one InputError with every problem. It imports the modules in `preload` while it waits for the function."""
    if on not in EXECUTORS:
        raise InputError(f"unknown place {brief(on)}; {suggest(str(on), EXECUTORS)}", "--on")
    if workers is not None and not (isinstance(workers, int) and 1 <= workers <= MOST_WORKERS):
        raise InputError(f"it must be a whole number from 1 to {MOST_WORKERS}, not {workers!r}", "--workers")
    if is_loading():
        raise InputError("a besom.Sweep is run while its own function is being imported")
    with ExitStack() as stack:
        with reading(source.label):
            prepared = _prepare(source, dir, workers, on, to_run, preload, stack)
        yield prepared


def _prepare(
    source: Source,
    dir: str | os.PathLike[str] | None,
    workers: int | None,
    on: str,
    to_run: bool,
    preload: Sequence[str],
    stack: ExitStack,
) -> Prepared:
    problems = Problems()
    settings, dropped = read_settings(source.table, problems)
    folder = SweepFolder(source.folder() if dir is None else dir) if "name" not in dropped else SweepFolder(".")
    settings = source.wandb.complete(settings, source.default_name) if source.wandb else settings
    program, target = Program(), Target()
    doubts: list[str] = []
    if dropped.isdisjoint({"function", "command"}):
        with problems.at():
            program = _program(source, settings, to_run, doubts)
            target = _target(source, settings, program, stack, doubts)
    slots = _slots(settings, workers, to_run, problems) if on == "local" else Slots([None], 1, [])
    workdir = str(source.workdir or source.root)
    _check_variables(settings.env)
    executor = stack.enter_context(closing(LocalExecutor(target, slots, workdir, str(folder.root), settings.env)))
    template, loaded = executor.first_fork_server(), None
    slurm = read_slurm(settings.slurm if on == "slurm" else {}, problems, misplaced_key)
    ray = read_ray(settings.ray if on == "ray" else {}, problems, misplaced_key)
    if target.is_function:
        for module in takewhile(lambda _: not template.has_answered(), preload):
            import_module(module)
        with problems.at():
            loaded = template.loaded()
            doubts += loaded.warnings
    spec = resolve(source, settings, dropped, program, loaded.shape if loaded else Shape(), problems)
    spec.warnings += doubts + slots.notes
    if settings.track:
        from besom.driver.tracker_processes import check_trackers

        check_trackers(spec, to_run, problems)
    load_custom_searcher(spec, problems)
    with problems.at():
        findings = check_configurations(spec, folder, template.refusals if loaded else None, problems)
    problems.raise_any()
    executor.may_start_ahead = spec.is_fixed and settings.resources.ranks == 1
    return Prepared(spec, folder, findings, slots, target, executor, loaded, slurm, ray)


def _check_variables(variables: Mapping[str, str]) -> None:
    for name, value in variables.items():
        if not name or "=" in name or "\0" in name:
            raise InputError(f"{brief(name)} cannot name a variable; leave out any = or NUL", "env")
        if "\0" in value or len(value.encode(errors="replace")) > _LONGEST_VARIABLE:
            raise InputError("a variable cannot hold a NUL, or over 128 kB; put the value in a file", f"env.{name}")


def _program(source: Source, settings: Settings, to_run: bool, warnings: list[str]) -> Program:
    if source.wandb:
        from besom.wandb_compat.target import read_wandb_program

        return read_wandb_program(source, settings, to_run, warnings)
    return read_program(source, settings)


def _target(source: Source, settings: Settings, program: Program, stack: ExitStack, warnings: list[str]) -> Target:
    if program.command or not program.identity:
        return Target()
    pickled = pickling.dumps((source.function, source.signature, source.objects), source.function)
    script = capture(source.function, pickled, program.reference)
    warnings += script.warnings
    has_payload = source.function or source.objects or script.set_up.steps
    paths = pickling.import_paths() if has_payload else []
    if program.reference:
        paths = [str(source.root), *([str(Path.cwd())] if not program.files else []), *paths]
    target = Target(program.reference, None, paths, settings.reuse_workers and settings.resources.ranks == 1)
    if has_payload:
        file = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115 - the stack closes it
        file.write(pickle.dumps(script.set_up) + pickled)
        file.flush()
        target.payload = file.fileno()
    return target


def _slots(settings: Settings, workers: int | None, to_run: bool, problems: Problems) -> Slots:
    resources = settings.resources
    listed = settings.env.get(DEVICES_VARIABLE, os.environ.get(DEVICES_VARIABLE))
    try:
        return divide_into_slots(workers, resources.cpus, resources.gpus, resources.memory, listed, resources.ranks)
    except InputError as error:
        if to_run:
            problems.add(*error.problems[0])
        return Slots([None], 1, [str(error)])
