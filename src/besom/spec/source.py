"""A sweep as it was written, in a file or in Python, with what the command line changes."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from besom.binding.encoder import ValueEncoder
from besom.binding.interpolation import Interpolations, without_omegaconf
from besom.binding.shapes import Signature, signature_of
from besom.binding.tags import recorded
from besom.common.errors import InputError, Problems, brief, nearest, reading
from besom.common.paths import typed_path
from besom.common.trees import Tree
from besom.spec.file_format import NATIVE, FileFormat, is_wandb, read_wandb
from besom.spec.files import read_table
from besom.spec.key_changes import EXCLUSIVE_KEYS, change_keys
from besom.spec.pinning import Pinned
from besom.spec.settings import TARGET_KEYS

_KEYS_OF_A_WHOLE_FILE = (*TARGET_KEYS, "params")  # a file with none of them holds only parameters
_KEYS_WITH_VALUES = ("params", "axes", "base")


@dataclass(frozen=True)
class Source:
    """A sweep that has been read and not yet checked.

    Attributes:
        table: Plain values under the keys of a sweep file.
        root: The folder to which its paths are relative.
        label: Names it in messages.
        default_name: The sweep's name, unless it has the key `name`.
        function: The function, if it was given as an object.
        signature: The type of that function's config.
        objects: The Python objects among its values, by the labels and keys that stand for them.
        overrides: Values by dotted path. Text is yet to be parsed.
        workdir: The folder in which trials start, if that is not `root`.
        bare: Whether the file held only parameters.
        wandb: What `table` cannot hold of a W&B sweep.
        function_name: The function's name, taken in the caller's process, since a detached run has another __main__.
        tagged: The params, axes, base and overrides, with the types that the user gave.
        interpolations: Those of a base that is an OmegaConf config.
        wandb_table: The W&B sweep as it was written, from which `wandb` can be read again.
        base_object: The base, if it was given as a config object.
        base_file: The tagged contents of the base file, once `resolve` has read it. It is then not read again.
        pinned: The one recorded configuration that a rerun narrows it to.
        earlier_objects: The Results, Optuna studies and DataFrames of `learn_from`, by the names that stand for them.
    """

    table: Tree
    root: Path
    label: str = ""
    default_name: str = "sweep"
    function: Callable[..., Any] | None = None
    signature: Signature | None = None
    objects: dict[str, Any] = field(default_factory=dict)
    overrides: dict[str, Any] = field(default_factory=dict)
    workdir: Path | None = None
    bare: bool = False
    wandb: FileFormat | None = None
    function_name: str = ""
    tagged: Tree | None = None
    interpolations: tuple[Interpolations, ...] = ()
    wandb_table: Tree | None = None
    base_file: Any = None
    base_object: Any = None
    pinned: Pinned | None = None
    earlier_objects: Mapping[str, Any] | None = None

    @property
    def format(self) -> FileFormat:
        """The rules of the format that it is written in."""
        return self.wandb or NATIVE

    @classmethod
    def from_file(cls, path: str | os.PathLike[str], changes: Mapping[str, str] | None = None) -> Self:
        """Read a sweep file, a file of parameters alone, or a W&B sweep file.

        Args:
            path: The file.
            changes: What `--set` replaces in it, as text by dotted key.
        """
        changes = changes or {}
        file = typed_path(path)
        with reading(str(file)):
            written = read_table(file)
            if not written:
                raise InputError("it is empty; write a `function` or `command`, and [params]")
            empty = cls(table={}, root=file.absolute().parent, label=str(file), default_name=file.stem)
            if is_wandb(written):
                return empty.with_wandb(change_keys(read_table(file, yaml_1_1=True), changes, is_wandb=True))
            if written.keys().isdisjoint(_KEYS_OF_A_WHOLE_FILE):
                return replace(empty, bare=True).with_keys(change_keys({"params": written}, changes))
            return empty.with_keys(change_keys(written, changes))

    @classmethod
    def from_python(cls, target: Any, keys: Mapping[str, Any], namespace: Mapping[str, Any]) -> Self:
        """Take the arguments of `Sweep`. The caller's `namespace` resolves annotations that name local classes."""
        if target is not None:
            if any(keys.get(key) is not None for key in TARGET_KEYS):
                raise InputError("the target is given twice; keep one", "function")
            is_command = isinstance(target, list | tuple) or (isinstance(target, str) and not _is_reference(target))
            keys = {**keys, "command" if is_command else "function": target}
        source = cls(table={}, root=Path.cwd()).with_keys(keys, namespace)
        reference = source.function_name or source.table.get("function") or source.table.get("optuna")
        if not isinstance(reference, str):
            return source
        name = reference.rpartition(":")[2].rpartition(".")[2].strip("<>")
        return replace(source, default_name=name or "sweep")

    def with_wandb(self, written: Mapping[Any, Any]) -> Self:
        """Return a source in the same place that holds a W&B sweep."""
        encoder = ValueEncoder(text_keys=True)
        encoded = {str(key): encoder(value, str(key)) for key, value in written.items()}
        wandb, table = read_wandb(encoded)
        return replace(self, table=table, objects=encoder.labelled, wandb=wandb, wandb_table=encoded)

    def with_keys(self, keys: Mapping[Any, Any], namespace: Mapping[str, Any] | None = None) -> Self:
        """Return a copy with these keys in place of its own. None leaves a key as it is."""
        given = {str(key): value for key, value in keys.items() if value is not None}
        table = dict(self.table)
        for group in EXCLUSIVE_KEYS:
            if not given.keys().isdisjoint(group):
                table = {key: value for key, value in table.items() if key not in group}
        source = self
        if callable(given.get("optuna")):
            objective = given["optuna"]
            given["optuna"] = function_name(objective)
            source = replace(self, function=objective, signature=None, function_name=given["optuna"])
        elif not given.keys().isdisjoint(TARGET_KEYS):
            function = given.pop("function") if callable(given.get("function")) else None
            source = source._with_function(function, namespace)
        if "base" in given:
            given["base"], interpolations = without_omegaconf(given["base"])
            is_object = not isinstance(given["base"], str | os.PathLike) and not hasattr(given["base"], "items")
            base_object = given["base"] if is_object else None
            source = replace(source, interpolations=tuple(interpolations), base_object=base_object)
        if "learn_from" in given:
            given["learn_from"], earlier_objects = _named_sources(given["learn_from"])
            source = replace(source, earlier_objects=earlier_objects)
        objects = dict(self.objects)
        tagged = dict(self.tagged or {})
        for key, value in given.items():
            if key in _KEYS_WITH_VALUES:
                # A base's objects are the same for every trial, so they need no lasting name.
                tagged[key] = ValueEncoder(lenient=key == "base", objects=objects).encode_table(value, key)
                table[key] = recorded(tagged[key])
            else:
                encoder = ValueEncoder()
                table[key] = encoder(value, key)
                objects |= encoder.labelled
        return replace(source, table=table, objects=objects, tagged=tagged)

    def with_flags(self, flags: Mapping[str, Any], overrides: Mapping[str, Any] | None = None) -> Self:
        """Return a copy with the flags and overrides of `plan` and `run`, whose paths are relative to the shell."""
        flags = dict(flags)
        if flags.get("confirm") in (True, False):
            # The switch turns confirmation on, and leaves the file's own numbers as they are.
            turns_on = flags["confirm"] and not self.table.get("confirm")
            flags["confirm"] = True if turns_on else None
        if isinstance(flags.get("function"), str):
            flags["function"] = _absolute_reference(flags["function"])
        source = self.with_keys(flags)
        encoder = ValueEncoder(objects=source.objects)
        changes = {
            path: given if isinstance(given, str) else encoder.encode(given, path)
            for path, given in (overrides or {}).items()
        }
        tagged = dict(source.tagged or {})
        tagged["overrides"] = tagged.get("overrides", {}) | changes
        workdir = Path.cwd() if flags.get("command") is not None else self.workdir
        return replace(source, overrides=self.overrides | recorded(changes), tagged=tagged, workdir=workdir)

    def folder(self) -> Path:
        """Return the sweep's folder, as it is without --dir."""
        name = self.table.get("name", self.default_name)
        return self.root / "sweeps" / str(name)

    def missing_target(self) -> InputError:
        """Return the error for a sweep that does not say what to run."""
        if self.bare:
            for key in self.table["params"]:
                meant = nearest(key, _KEYS_OF_A_WHOLE_FILE, cutoff=0.75)
                if meant:
                    message = f"unknown key; did you mean {meant!r}? If it is a parameter, pass --function"
                    return InputError(message, key)
        return InputError(
            'nothing says what to run; set function = "train.py:train" or command = "python train.py {args}", '
            "or pass --function or --command",
            "function",
        )

    def _with_function(self, function: Callable[..., Any] | None, namespace: Mapping[str, Any] | None) -> Self:
        if function is None:
            return replace(self, function=None, signature=None, function_name="")
        problems = Problems()
        with problems.at("function"):
            signature = signature_of(function, namespace)
        problems.raise_any()
        return replace(self, function=function, signature=signature, function_name=function_name(function))


def _named_sources(sources: Any) -> tuple[list[Any], dict[str, Any]]:
    """Return `learn_from` with a name in place of each Results, Optuna study and DataFrame, and those by name."""
    names = []
    objects = {}
    for place, source in enumerate(sources if isinstance(sources, list | tuple) else [sources], 1):
        if isinstance(source, os.PathLike):
            names.append(os.fspath(source))
        elif any(hasattr(type(source), mark) for mark in ("winners", "get_trials", "itertuples")):
            names.append(f"<{type(source).__name__} {place}>")
            objects[names[-1]] = source
        elif isinstance(source, str):
            names.append(source)
        else:
            raise InputError(
                f"{brief(source)} is no source; give a path, or in Python a Results, an Optuna study or a DataFrame",
                "learn_from",
            )
    return names, objects


def function_name(function: Callable[..., Any]) -> str:
    """Name a function as "module:name", which is what naming its file would give too."""
    while hasattr(function, "func"):  # a partial
        function = function.func
    named: Any = function if hasattr(function, "__name__") else type(function)
    module = named.__module__ or ""
    if module == "__main__":
        script = getattr(sys.modules["__main__"], "__file__", None)
        module = Path(script or "main").stem
    return f"{module}:{named.__name__}"


def _is_reference(text: str) -> bool:
    """Whether text names a function, and is no command."""
    place, _, name = text.rpartition(":")
    if place.endswith(".py"):
        return name.replace(".", "_").isidentifier()
    return all(part.isidentifier() for part in f"{place}.{name}".split("."))


def _absolute_reference(reference: str) -> str:
    """With the whole path of a file, or of a module, that is in the shell's folder."""
    place, colon, name = reference.rpartition(":")
    if place.endswith(".py"):
        return f"{typed_path(place).absolute()}{colon}{name}"
    module = Path(place.partition(".")[0])
    if place and module.with_suffix(".py").is_file():
        return f"{module.absolute()}.py{colon}{name}"
    return reference
