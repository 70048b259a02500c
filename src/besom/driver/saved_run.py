"""What a controller's job loads: a run as versioned JSON, in which only the user's own objects are pickled.

It holds the sweep as it was written, with what checking it has found out, and the job resolves that again. So the job
reads neither the sweep file, the base file nor the user's code, and the file names no class of besom. The values of
environment variables are left out, since the job inherits them.
"""

from __future__ import annotations

import dataclasses
import json
import pickle
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from besom.binding.commands import Command
from besom.binding.encoder import LiteralList
from besom.binding.interpolation import Interpolations
from besom.binding.shapes import Shape
from besom.common.errors import BesomError, Problems
from besom.common.trees import LiteralTable, Tree
from besom.driver import pickling
from besom.driver.prepare import store_payload
from besom.driver.workload import make_trial_setup, make_workload
from besom.executors.registry import BACKENDS
from besom.executors.workload import Workload
from besom.runner.channel import Target
from besom.spec.file_format import read_wandb
from besom.spec.program import Program
from besom.spec.resolve import resolve
from besom.spec.settings import read_settings
from besom.spec.source import Source
from besom.spec.sweep import Spec
from besom.state.events import CodeSeen, Imported

#: Raise it when a release could misread another's file, and go on reading the versions that may still be queued.
VERSION = 1

_TYPE = "\x01type"  # marks a value whose type JSON would lose
_SEQUENCE_TYPES: dict[str, type] = {"tuple": tuple, "literal_list": LiteralList}


@dataclasses.dataclass(frozen=True, kw_only=True)
class SavedRun:
    """All that a controller needs to carry on a run.

    Attributes:
        spec: The sweep.
        workload: What the backend is told of its trials.
        backend_state: What the backend's `dump_state` returned.
        code: The code that its trials run.
        since: The time from which a time budget counts.
        searched: The seconds of earlier searching that count against the search's share of that budget.
        fixed_keys: A hash of each key that an update may not change.
    """

    spec: Spec
    workload: Workload
    backend_state: dict[str, Any]
    code: CodeSeen
    since: float
    searched: float = 0.0
    fixed_keys: dict[str, int] = dataclasses.field(default_factory=dict)


class _SavedSource(Struct, kw_only=True):
    """The fields of a Source. Those of type Any have been through `_to_json`."""

    root: str
    workdir: str | None
    label: str
    default_name: str
    bare: bool
    table: Any
    wandb_table: Any
    overrides: Any
    tagged: Any
    base_file: Any
    objects: Any
    interpolations: Any


class _SavedProgram(Struct, kw_only=True):
    identity: str
    reference: str
    command: list[str] | None
    files: list[str]


class _RunFile(Struct, kw_only=True):
    version: int
    source: _SavedSource
    program: _SavedProgram
    shape: Shape
    custom_searcher: Any
    target: Target
    code_files: list[str]
    workers: int | None
    backend: dict[str, Any]
    code: CodeSeen
    since: float
    import_paths: list[str]
    objects: bytes  # a pickled list of the user's objects, to which values refer by index
    payload: bytes | None  # the target's pickles, which only trials load
    searched: float = 0.0
    fixed_keys: dict[str, int] = {}
    earlier: list[Imported] = []


def dump_run(run: SavedRun) -> bytes:
    """Return the contents of the file for a controller's job."""
    spec = run.spec
    program = spec.program
    objects: list[Any] = []
    source = _save_source(spec.source, objects)
    custom_searcher = _to_json(spec.custom_searcher, objects)
    content = _RunFile(
        version=VERSION,
        source=source,
        program=_SavedProgram(
            identity=program.identity,
            reference=program.reference,
            command=program.command.words if program.command else None,
            files=[str(file) for file in program.files],
        ),
        shape=spec.shape,
        custom_searcher=custom_searcher,
        target=run.workload.target,
        code_files=[str(file) for file in run.workload.code_files],
        workers=run.workload.workers,
        backend=run.backend_state,
        code=run.code,
        since=run.since,
        import_paths=pickling.import_paths(),
        objects=pickling.dumps(objects, spec.custom_searcher),
        payload=run.workload.read_payload(),
        searched=run.searched,
        fixed_keys=run.fixed_keys,
        earlier=list(spec.earlier),
    )
    # The standard library's JSON keeps NaN, infinity and file names that are not UTF-8.
    return json.dumps(msgspec.to_builtins(content)).encode()


def load_run(data: bytes, sweep_dir: Path, stack: ExitStack) -> SavedRun:
    """Rebuild a run, and give this process the import paths of the one that saved it.

    Args:
        data: What `dump_run` returned.
        sweep_dir: The sweep's folder.
        stack: Holds a temporary file for as long as the run is in use.

    Raises:
        BesomError: It is damaged or of an unknown version, or the user's objects cannot be unpickled.
    """
    content = _parse(data)
    sys.path[:] = content.import_paths
    try:
        objects = pickle.loads(content.objects)
    except (Exception, SystemExit) as error:  # it may import the user's modules, which can raise anything
        raise BesomError(f"the sweep's Python objects cannot be unpickled ({error!r})") from None

    spec = _resolve_again(_load_source(content.source, objects), content.program, content.shape)
    spec.custom_searcher = _from_json(content.custom_searcher, objects)
    spec.earlier = content.earlier
    target = content.target
    if content.payload is not None:
        target.payload = store_payload(content.payload, stack)
    setup = make_trial_setup(spec.source, spec.settings, target, sweep_dir, content.workers)
    workload = make_workload(spec, setup, [Path(file) for file in content.code_files])
    return SavedRun(
        spec=spec,
        workload=workload,
        backend_state=content.backend,
        code=content.code,
        since=content.since,
        searched=content.searched,
        fixed_keys=content.fixed_keys,
    )


def _parse(data: bytes) -> _RunFile:
    try:
        fields = json.loads(data)
        if fields["version"] != VERSION:
            raise BesomError(f"it is of version {fields['version']!r}, and this besom reads only version {VERSION}")
        return msgspec.convert(fields, _RunFile)
    except (ValueError, KeyError, TypeError, msgspec.ValidationError) as error:
        raise BesomError(f"it is damaged ({type(error).__name__}: {error})") from None


def _save_source(source: Source, objects: list[Any]) -> _SavedSource:
    interpolations = [[each.prefix, each.config, each.paths] for each in source.interpolations]
    return _SavedSource(
        root=str(source.root),
        workdir=str(source.workdir) if source.workdir else None,
        label=source.label,
        default_name=source.default_name,
        bare=source.bare,
        table=_to_json(_without_variables(source.table), objects),
        wandb_table=_to_json(_without_variables(source.wandb_table), objects) if source.wandb_table else None,
        overrides=_to_json(source.overrides, objects),
        tagged=_to_json(source.tagged, objects),
        base_file=_to_json(source.base_file, objects),
        objects={label: _refer_to(value, objects) for label, value in source.objects.items()},
        interpolations=_to_json(interpolations, objects),
    )


def _load_source(saved: _SavedSource, objects: list[Any]) -> Source:
    wandb_table = _from_json(saved.wandb_table, objects)
    return Source(
        root=Path(saved.root),
        workdir=Path(saved.workdir) if saved.workdir else None,
        label=saved.label,
        default_name=saved.default_name,
        bare=saved.bare,
        table=_from_json(saved.table, objects),
        wandb=read_wandb(wandb_table)[0] if wandb_table else None,
        overrides=_from_json(saved.overrides, objects),
        tagged=_from_json(saved.tagged, objects),
        base_file=_from_json(saved.base_file, objects),
        objects=_from_json(saved.objects, objects),
        interpolations=tuple(Interpolations(*fields) for fields in _from_json(saved.interpolations, objects)),
    )


def _without_variables(table: Tree) -> Tree:
    """A backend's table may hold variables too. The backend saves the rest of it itself."""
    return {key: value for key, value in table.items() if key != "env" and key not in BACKENDS}


def _resolve_again(source: Source, saved: _SavedProgram, shape: Shape) -> Spec:
    problems = Problems()
    settings, dropped = read_settings(source.table, problems)
    settings = source.format.complete(settings, source.default_name).model_copy(update={"env": {}})
    command = None
    if saved.command:
        in_own_syntax = source.format.read_program(settings, source.workdir or source.root, False, [])
        command = in_own_syntax.command if in_own_syntax else Command(saved.command)
    # The files come in only afterwards, since resolving would read them in search of likely mistakes.
    program = Program(identity=saved.identity, reference=saved.reference, command=command)
    spec = resolve(source, settings, dropped, program, shape, problems)
    problems.raise_any()
    spec.program = dataclasses.replace(program, files=tuple(Path(file) for file in saved.files))
    return spec


def _to_json(value: Any, objects: list[Any]) -> Any:
    """Return a value as JSON that keeps its types. What JSON cannot hold is the user's, and is added to `objects`."""
    kind = type(value)
    if value is None or kind in (bool, int, float, str):
        return value
    if kind is list:
        return [_to_json(item, objects) for item in value]
    for name, sequence_type in _SEQUENCE_TYPES.items():
        if kind is sequence_type:
            return {_TYPE: name, "value": _to_json(list(value), objects)}
    if kind is LiteralTable:
        return {_TYPE: "literal_table", "value": _to_json(dict(value), objects)}
    if kind is dict and all(type(key) is str and key != _TYPE for key in value):
        return {key: _to_json(item, objects) for key, item in value.items()}
    return _refer_to(value, objects)


def _refer_to(value: Any, objects: list[Any]) -> dict[str, Any]:
    objects.append(value)
    return {_TYPE: "object", "value": len(objects) - 1}


def _from_json(value: Any, objects: list[Any]) -> Any:
    if isinstance(value, list):
        return [_from_json(item, objects) for item in value]
    if not isinstance(value, dict):
        return value
    if _TYPE not in value:
        return {key: _from_json(item, objects) for key, item in value.items()}
    inner = _from_json(value["value"], objects)
    if value[_TYPE] == "object":
        return objects[inner]
    if value[_TYPE] == "literal_table":
        return LiteralTable(inner)
    return _SEQUENCE_TYPES[value[_TYPE]](inner)
