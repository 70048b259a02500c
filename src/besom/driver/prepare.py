"""From a sweep as written to one that is checked and ready to run. Nothing here touches its folder."""

from __future__ import annotations

import os
import pickle
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from besom.binding.shapes import Shape
from besom.common.errors import InputError, Problems, brief, reading
from besom.driver import pickling
from besom.driver.custom_searcher import load_custom_searcher
from besom.driver.script.capture import CapturedScript, capture_script
from besom.driver.workload import make_trial_setup, make_workload
from besom.engine.preflight import PreflightResult, check_configurations
from besom.executors.backend import Backend, Placement
from besom.executors.fork_server import ForkServer
from besom.executors.registry import BACKENDS, DEFAULT_BACKEND, find_backend
from besom.executors.workload import MOST_WORKERS, Workload
from besom.runner.channel import Loaded, Target
from besom.runner.loading import is_loading
from besom.spec.program import Program
from besom.spec.resolve import resolve
from besom.spec.settings import TARGET_KEYS, Settings, misplaced_key, read_settings
from besom.spec.source import Source
from besom.spec.sweep import Spec
from besom.spec.targets import read_program
from besom.store.folder import SweepFolder

if TYPE_CHECKING:
    from besom.driver.earlier.sources import SourceSummary
    from besom.engine.provenance import CodeTracker

_LONGEST_VARIABLE = 128_000  # Linux allows 128 KiB, with the name


@dataclass(kw_only=True)
class PreparedSweep:
    """A sweep that has been checked, with the backend that is to run it.

    Attributes:
        spec: The sweep.
        folder: Its folder, which may not exist yet.
        preflight: What trying its first configurations has shown.
        backend: Where its trials run.
        workload: What the backend is told of them.
        fork_server: The process on this machine that has imported the target.
        loaded: What that import has shown, if the target is a function.
        script: What the calling script has set up.
        sources: What can be used of each source that `learn_from` names.
    """

    spec: Spec
    folder: SweepFolder
    preflight: PreflightResult
    backend: Backend
    workload: Workload
    fork_server: ForkServer
    loaded: Loaded | None
    script: CapturedScript
    sources: Sequence[SourceSummary] = ()

    def check_backend(self) -> Placement:
        """Have the backend accept the run, or raise an InputError."""
        if not self.backend.reuses_fork_server:
            self.fork_server.close()
        with reading(self.spec.source.label):
            return self.backend.check(self.workload)

    def track_code(self, frozen: bool) -> CodeTracker:
        """Return a tracker of the code's revision. If it is `frozen`, trials run the code as it is now."""
        # These are slow to import, which would hold up the start of the fork server.
        from besom.engine.provenance import CodeTracker
        from besom.engine.sources.dependencies import find_dependencies
        from besom.engine.sources.fingerprint import fingerprint

        spec = self.spec
        files = self.workload.code_files
        versions = self.loaded.versions if self.loaded else {}
        function = fingerprint(spec.source.function, spec.workdir)
        find = partial(
            find_dependencies,
            spec=spec,
            targets=files,
            sweep_dir=self.folder.root,
            function=function,
            set_up_digest=self.script.digest,
            arguments=self.script.set_up.arguments,
        )
        return CodeTracker(spec.workdir, files, versions, frozen, find)


@contextmanager
def prepare(
    source: Source,
    dir: str | os.PathLike[str] | None,
    workers: int | None,
    on: str = DEFAULT_BACKEND,
    to_run: bool = True,
    preload: Sequence[str] = (),
) -> Iterator[PreparedSweep]:
    """Check a sweep against its target, and hold the backend and the import for the length of a `with` block.

    Args:
        source: The sweep as it was written.
        dir: Its folder, if that is not the usual one.
        workers: How many trials may run at once, if the user has said.
        on: The name of the backend.
        to_run: Whether the sweep is about to run, and is not only being planned.
        preload: Modules to import here while another process imports the function.

    Raises:
        InputError: With every problem that the sweep has.
    """
    find_backend(on)
    if workers is not None and not (isinstance(workers, int) and 1 <= workers <= MOST_WORKERS):
        raise InputError(f"it must be a whole number from 1 to {MOST_WORKERS}, not {workers!r}", "--workers")
    if is_loading():
        raise InputError("a besom.Sweep is run while its own function is being imported")
    with ExitStack() as stack:
        with reading(source.label):
            prepared = _prepare(source, dir=dir, workers=workers, on=on, to_run=to_run, preload=preload, stack=stack)
        yield prepared


def _prepare(
    source: Source,
    dir: str | os.PathLike[str] | None,
    workers: int | None,
    on: str,
    to_run: bool,
    preload: Sequence[str],
    stack: ExitStack,
) -> PreparedSweep:
    problems = Problems()
    warnings: list[str] = []
    settings, dropped = read_settings(source.table, problems)
    folder = SweepFolder(".")
    if "name" not in dropped:
        folder = SweepFolder(source.folder() if dir is None else dir)
    settings = source.format.complete(settings, source.default_name)

    program = Program()
    target = Target()
    script = CapturedScript()
    if dropped.isdisjoint(TARGET_KEYS):
        with problems.at():
            program = read_program(source, settings, to_run, warnings)
            target, script = _make_target(source, settings, program, stack)
            warnings += script.warnings

    _check_variables(settings.env)
    backend = stack.enter_context(closing(_make_backend(on, settings, problems)))
    setup = make_trial_setup(source, settings, target, folder.root, workers)
    fork_server = backend.start_fork_server(setup, to_run, problems)
    loaded = None
    if target.is_function:
        _import_while_waiting(preload, fork_server)
        with problems.at():
            loaded = fork_server.loaded()
            warnings += loaded.warnings

    spec = resolve(source, settings, dropped, program, loaded.shape if loaded else Shape(), problems)
    spec.warnings += warnings + backend.warnings
    if settings.track:
        from besom.driver.tracker_processes import check_trackers

        check_trackers(spec, to_run, problems)
    load_custom_searcher(spec, problems)
    with problems.at():
        preflight = check_configurations(spec, folder, fork_server.refusals if loaded else None, problems)
    problems.raise_any()
    sources = []
    if spec.settings.learn_from and spec.searched_paths:
        from besom.driver.earlier.sources import read_earlier_results

        sources = read_earlier_results(spec, folder, problems)
        problems.raise_any()

    fork_hazard = loaded.fork_hazard if loaded else ""
    examples = [params for params, _ in preflight.preview]
    return PreparedSweep(
        spec=spec,
        folder=folder,
        preflight=preflight,
        backend=backend,
        workload=make_workload(spec, setup, _code_files(program, loaded), fork_hazard, examples),
        fork_server=fork_server,
        loaded=loaded,
        script=script,
        sources=sources,
    )


def _make_backend(name: str, settings: Settings, problems: Problems) -> Backend:
    """Only this backend's table is read, so that one sweep file serves everywhere."""
    entry = BACKENDS[name]
    options = entry.options_model().read(settings.backend_table(name), name, problems, misplaced_key)
    backend: Backend = entry.load()(options)
    return backend


def _import_while_waiting(modules: Sequence[str], fork_server: ForkServer) -> None:
    for module in modules:
        if fork_server.has_answered():
            return
        import_module(module)


def _code_files(program: Program, loaded: Loaded | None) -> list[Path]:
    """Those that the target is known to be in."""
    if program.files:
        return list(program.files)
    if loaded and os.path.isfile(loaded.file):
        return [Path(loaded.file)]
    return []


def _check_variables(variables: Mapping[str, str]) -> None:
    for name, value in variables.items():
        if not name or "=" in name or "\0" in name:
            raise InputError(f"{brief(name)} cannot name a variable; leave out any = or NUL", "env")
        if "\0" in value or len(value.encode(errors="replace")) > _LONGEST_VARIABLE:
            raise InputError("a variable cannot hold a NUL, or over 128 kB; put the value in a file", f"env.{name}")


def _make_target(
    source: Source, settings: Settings, program: Program, stack: ExitStack
) -> tuple[Target, CapturedScript]:
    """Say how another process finds the function. The stack holds the file of what has to be pickled for it."""
    if program.command or not program.identity:
        return Target(), CapturedScript()
    pickled = pickling.dumps((source.function, source.signature, source.objects), source.function)
    script = capture_script(source.function, pickled, program.reference)

    paths = []
    if program.reference:
        paths.append(str(source.root))
        if not program.files:
            paths.append(str(Path.cwd()))
    payload = None
    if source.function or source.objects or script.set_up.steps:
        paths += pickling.import_paths()
        payload = store_payload(pickle.dumps(script.set_up) + pickled, stack)
    reuse = settings.reuse_workers and settings.resources.ranks == 1
    is_optuna = settings.optuna is not None
    return Target(reference=program.reference, payload=payload, paths=paths, reuse=reuse, optuna=is_optuna), script


def store_payload(content: bytes, stack: ExitStack) -> int:
    """Return the descriptor of a temporary file with a target's pickles, which lasts until the stack is closed."""
    file = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115 - the stack closes it
    file.write(content)
    file.flush()
    return file.fileno()
